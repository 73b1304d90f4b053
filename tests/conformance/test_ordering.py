"""A program's accesses keep their order through any two pointers, and end at a failed assertion."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

pytestmark = pytest.mark.beyond_triton


def test_the_later_store_wins_after_a_fill(run):
    x, out = np.ones(1024, np.float32), np.zeros(1024, np.float32)
    run("ordering_kernels:fill_then_copy", x, out, 999, 1024)
    assert_array_equal(out, np.where(np.arange(1024) < 999, 1, -1))


def test_the_later_store_wins_through_another_argument(run):
    run("ordering_kernels:store_twice", out := np.zeros(1024, np.float32), out, 1024)
    assert_array_equal(out, 2)


def test_the_later_iteration_wins(run):
    run("ordering_kernels:sliding_stores", out := np.zeros(1024, np.int32), 5, 128, 512)
    assert_array_equal(out, np.minimum(np.arange(1024) // 128, 4))


def test_a_load_precedes_a_store_when_indices_repeat(run):
    run("ordering_kernels:bump", x := np.zeros(1, np.int32), np.zeros(512, np.int32), 512)
    assert x[0] == 1


@pytest.mark.parametrize("source, destination", [(0, 256), (256, 0)])
def test_a_copy_may_overlap_its_source(run, source, destination):
    x, expected = np.arange(1280, dtype=np.float32), np.arange(1280)
    run("ordering_kernels:copy", x[source:], x[destination:], 1024)
    expected[destination : destination + 1024] = np.arange(1024) + source
    assert_array_equal(x, expected)


def test_atomics_that_do_not_commute_keep_their_order(run):
    run("ordering_kernels:add_then_exchange", x := np.zeros(512, np.int32), 512)
    assert_array_equal(x, 7)


def test_order_survives_a_pointer_that_was_an_integer(run):
    run("ordering_kernels:through_integer", x := np.zeros((5, 256), np.float32), 4, 256)
    assert_array_equal(x[:, 0], np.arange(5))


def test_one_buffer_as_two_arguments_in_a_recurrence(run):
    run("ordering_kernels:recurrence", x := np.zeros((5, 256), np.float32), x, 4, 256)
    assert_array_equal(x[:, 0], np.arange(5))


def test_a_loop_of_products_sees_a_store_before_it(run):
    a, b, c = np.ones((64, 256), np.float16), np.ones((256, 64), np.float16), np.zeros((64, 64), np.float32)
    run("ordering_kernels:write_then_multiply", b, a, b, c, 256)
    assert_array_equal(c, 256 + 64)


@pytest.mark.parametrize("second, seen", [(0, 0), (32, 40), (64, 128)])
def test_stores_of_a_product_keep_their_order(run, second, seen):
    a, out = np.ones((256, 64), np.float16), np.zeros((129, 64), np.float32)
    run("ordering_kernels:multiply_then_write", a, a, out, out[second:], out[seen:], 256)
    expected = np.zeros_like(out)
    expected[:64], expected[second : second + 64], expected[seen] = 256, 257, 5
    assert_array_equal(out, expected)


def test_a_failed_assertion_stops_the_store_that_it_guards(run):
    out, index = np.zeros(256, np.float32), np.arange(128, dtype=np.int32)
    index[5] = 200
    with pytest.raises(Exception, match="index out of range"):
        run("ordering_kernels:checked_scatter", out, index, 128)
    assert not out.any()


def test_no_load_starts_before_the_assertion_that_guards_it(run):
    x, starts = np.ones(256, np.float32), np.int32([0, 0, 2**30, 0])
    with pytest.raises(Exception, match="start out of range"):
        run("ordering_kernels:checked_gather", x, starts, x.copy(), 4, 1)


def test_nobody_waits_for_ever_for_a_program_that_failed(run):
    with pytest.raises(Exception, match="too early"):
        run("ordering_kernels:fail_under_lock", np.zeros(1, np.int32), 1, grid=(8,))
