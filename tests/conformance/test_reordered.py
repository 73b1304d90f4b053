"""Loads, programs and sums that the scheduler moves. Products take small integers, so are exact."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal


def tiles(seed, *counts):
    return np.random.default_rng(seed).integers(-2, 3, (*counts, 64, 64)).astype(np.float16)


def products(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def zeros(*counts):
    return np.zeros((*counts, 64, 64), np.float32)


@pytest.mark.parametrize("n", [0, 1, 3])
def test_a_search_does_not_run_past_the_last_iteration(run, n):
    a, b, out = tiles(0, 4), tiles(1, 3), zeros()
    run("reordered_kernels:searched_blocks", a, b, out, np.array([12, 1, 8], np.int32), n)
    assert_array_equal(out, products(a[[2, 0, 3]], b)[:n].sum(0))


@pytest.mark.parametrize("n", [-2**31, 0, 2, 8])
def test_a_while_that_counts_down(run, n):
    a, b, out = tiles(0, 5), tiles(1, 5), zeros()
    run("reordered_kernels:counted_down", a, b, out, n)
    assert_array_equal(out, products(a, b)[1:max(n, 0) // 2 + 1].sum(0))


@pytest.mark.parametrize("writes", ["never", "before", "within", "after"])
def test_a_load_after_a_loop_sees_every_earlier_store(run, writes):
    a, b, bias, out = tiles(0, 3), tiles(1, 3), np.full(64, 100, np.float32), zeros()
    run("reordered_kernels:biased", a, b, bias, bias, out, 3, WRITES=writes)
    assert_array_equal(out, products(a, b).sum(0) + (100 if writes == "never" else np.arange(64)[:, None]))


def test_every_program_runs_once_whichever_axis_goes_first(run):
    a, b, out = tiles(0, 2, 3, 5), tiles(1, 2, 3, 2), zeros(2, 3, 5)
    run("reordered_kernels:shared_by_the_last_axis", a, b, out, 2, grid=(2, 3, 5))
    assert_array_equal(out, products(a, b.sum(2, keepdims=True)))


@pytest.mark.parametrize("first, last", [(0, 64), (-5, 70), (7, 41), (40, 9)])
def test_rows_between_two_bounds_are_added_atomically(run, first, last):
    a, b, out = tiles(0, 5), tiles(1, 5), zeros() + 1
    taken = (np.arange(64) >= first) & (np.arange(64) < last)
    want = 1 + products(a, b).sum(0) * taken[:, None]
    a[:, ~taken] = np.nan
    run("reordered_kernels:split_sum", a, b, out, first, last, 5, grid=(3,))
    assert_array_equal(out, want)


@pytest.mark.parametrize("scale", [0.25, 2.0**20])
def test_weights_from_a_stored_peak(run, scale):
    a, b, out = tiles(0), tiles(1, 2), zeros()
    scores = products(a, b) * scale / 2
    peaks = scores.max((0, 2))
    run("reordered_kernels:recomputed_weights", a, b, peaks.astype(np.float32), out, scale, 2)
    assert_allclose(out, np.exp2(scores - peaks[:, None]).sum(0), rtol=1e-5)


def test_rows_that_are_gathered_under_a_branch(run):
    a, b, out, flags = tiles(0, 4), tiles(1, 4), zeros(), np.array([1, 0, 1, 1], np.int32)
    rows = np.random.default_rng(2).integers(0, 256, (4, 64), np.int32)
    run("reordered_kernels:gathered_under_a_branch", a, b, out, rows, flags, 4)
    assert_array_equal(out, (products(a.reshape(256, 64)[rows], b) * flags[:, None, None] + b).sum(0))


def test_a_trip_count_that_is_replaced_after_the_loop(run):
    a, b, out, lengths = tiles(0, 2), tiles(1, 2), zeros(32), np.array([0, 2] * 16, np.int32)
    run("reordered_kernels:grows", a, b, out, np.zeros(5000, np.int32), 5000, lengths, lengths, grid=(32,))
    assert_array_equal(lengths, [1, 3] * 16)
    assert_array_equal(out, [zeros(), products(a, b).sum(0)] * 16)


def test_a_side_load_after_products_under_branches(run):
    a, b, out, bias = tiles(0, 7), tiles(1, 5), zeros(), tiles(2)[:3].astype(np.float32)
    run("reordered_kernels:bias_after_branches", a, b, out, bias, np.ones(5, np.int32), 3)
    want = sum(products(a[s], b[s]) + products(a[s:s + 5], b).sum(0) + bias[s] for s in range(3))
    assert_array_equal(out, want)


@pytest.mark.parametrize("parts", [0, 2])
def test_a_load_in_a_branch_is_made_only_if_the_branch_is_taken(run, parts):
    x, out = np.arange(320, dtype=np.float32).reshape(5, 64) ** 2, np.zeros((5, 64), np.float32)
    run("reordered_kernels:differences", x, out, 5, parts)
    steps = np.diff(x, axis=0, prepend=0)
    assert_array_equal(out, steps + x[np.arange(5) // parts, :1] if parts else steps * 2)


@pytest.mark.parametrize("scale", [0.3, -1.0, 2.0**20 + 1])
def test_a_softmax_of_a_product_with_a_bias_of_any_size(run, scale):
    a, b, out = tiles(0), tiles(1), zeros()
    bias = np.resize(np.float32([0, 200, -800, 1e4, 1e9, -1e9, 1e30]), 64)[:, None] + zeros()
    bias[:, 5] = np.copysign(np.inf, scale)
    scores = ((products(a, b).astype(np.float32) / 4 - bias) * np.float32(scale)).astype(np.float64)
    weights = np.exp(scores - scores.max(1, keepdims=True))
    run("reordered_kernels:biased_softmax", a, b, bias, out, scale)
    assert_allclose(out, weights / weights.sum(1, keepdims=True), rtol=1e-4, atol=1e-30)
