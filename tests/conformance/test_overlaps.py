"""Arguments that lie in one array, at distances on both sides of touching."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal


@pytest.mark.parametrize("spelling", ["indexed", "carried", "wrapped"])
@pytest.mark.parametrize("stride", [128, -128])
def test_a_load_sees_the_stores_of_earlier_steps_at_any_distance(run, spelling, stride):
    n, first = 8, 2048
    for distance in (0, 4, 128, -128, 380, -380, 896, -896, 1020, -1020, 1024, -1024):
        memory = np.random.default_rng(0).integers(0, 9, 4224).astype(np.int32)
        want, total = memory.copy(), 0
        for step in range(n):
            rows = (step % 5, min(step, 6)) if spelling == "wrapped" else (step, step)
            total = total + want[first + rows[0] * stride:][:128]
            want[first + distance + rows[1] * stride:][:128] = total
        run("overlap_kernels:running_sum", memory[first:], memory[first + distance:], n, stride, SPELLING=spelling)
        assert_array_equal(memory, want, f"at a distance of {distance}")


def test_a_check_covers_one_run_of_its_loop(run):
    memory = np.arange(4 * 640, dtype=np.int32)
    want = memory.reshape(4, 640).copy()
    for turn in range(3):
        want[turn + 1] = want[turn, ::-1] + 1
    run("overlap_kernels:in_rounds", memory, memory[640:], 5, 3)
    assert_array_equal(memory, want.ravel())


@pytest.mark.parametrize("distance", [1, 4, 5])
def test_operands_with_one_stage(run, distance):
    memory = np.random.default_rng(0).integers(-1, 2, (15, 64, 64)).astype(np.float16)
    want, state = memory.astype(np.float64), 0
    for step in range(5):
        state = state + want[step] @ want[5 + step]
        want[5 + distance + step] = state.clip(-2, 2)
    run("overlap_kernels:states", memory, memory[5:], memory[5 + distance:], 5, num_stages=1)
    assert_array_equal(memory, want)


def test_an_index_that_wraps_in_64_bits(run):
    memory = np.arange(32 * 128, dtype=np.int32)
    want = memory.reshape(32, 128).copy()
    for step in range(5):
        want[4 + step] = want[step * 0x9E3779B97F4A7C15 % 2**64 >> 61] + 1
    run("overlap_kernels:hashed", memory, memory[512:], 5)
    assert_array_equal(memory, want.ravel())


@pytest.mark.parametrize("by", ["place", "count"])
def test_a_load_that_only_steers_sees_the_last_round(run, by):
    a, b = np.random.default_rng(0).integers(-1, 2, (2, 5, 64, 64)).astype(np.float16)
    side, out = np.ones((5, 64, 64), np.float32), np.zeros((15, 64, 64), np.float32)
    table, chain = np.array([0, 5, 10], np.int32), np.array([0, -999, -999, -999], np.int32)
    run("overlap_kernels:steered", a, b, side, out, table, chain, chain[1:], 5, 3, BY=by)
    assert_array_equal(out, np.tile(a.astype(np.float64) @ b.astype(np.float64) + 1, (3, 1, 1)).cumsum(0))


@pytest.mark.parametrize("x_stride, out_stride", [(320, 320), (-320, -320), (304, 304), (0, 0), (320, 640), (640, 320)])
def test_rows_that_start_at_one_address(run, x_stride, out_stride):
    n, width, first = 6, 320, 2048
    memory = np.random.default_rng(0).integers(0, 9, 6144).astype(np.int32)
    want, total = memory.copy(), 0
    for row in range(n):
        total = total + want[first + row * x_stride:][:width]
        want[first + row * out_stride:][:width] = total
    run("overlap_kernels:rows_in_place", memory[first:], memory[first:], n, width, x_stride, out_stride)
    assert_array_equal(memory, want)


@pytest.mark.parametrize("rows, share, distance", [(1, 1, 20), (7, 3, 20), (17, 9, 20), (17, 9, 0), (9, 9, 1), (9, 9, 3)])
def test_rows_that_come_through_a_ring(run, rows, share, distance):
    width, programs = 496, -(-rows // share)
    memory = np.random.default_rng(rows).integers(-9, 10, (40, width)).astype(np.float32)
    gains, totals = np.resize(np.float32([1, -1, 2]), rows), np.ones((programs, 512), np.float32)
    want, sums = memory.copy(), np.zeros_like(totals)
    for row in range(rows):
        value = want[row] * gains[row]
        sums[row // share, :width] += value
        want[row + distance] = value.max(initial=0) - value
    run("overlap_kernels:centre_rows", memory, gains, memory[distance:], totals, rows, share, width, 512, True, grid=(programs,))
    assert_array_equal(memory, want)
    assert_array_equal(totals, sums)
