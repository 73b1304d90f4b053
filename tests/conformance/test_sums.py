"""A sum keeps its value wherever it waits between products: in registers or in tensor memory."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal


@pytest.fixture(autouse=True)
def only_where_products_are_asynchronous(backend):
    if backend.startswith("gfx") or backend == "sm_80":
        pytest.skip("sums stay in registers")


def operands(m, n, k, dtype=np.float16, count=6, seed=0):
    rng = np.random.default_rng([m, n, k, seed])
    return rng.integers(-2, 3, (count, m, k)).astype(dtype), rng.integers(-2, 3, (count, k, n)).astype(dtype)


def products(a, b, shift=0):
    return (a.astype(float) + shift) @ b.astype(float)


@pytest.mark.parametrize("shift", [0, 1])
@pytest.mark.parametrize("dtype, m, n, k, num_warps", [
    (np.float16, 128, 64, 32, 4), (ml_dtypes.bfloat16, 128, 32, 16, 8), (np.float16, 64, 64, 16, 8),
    (np.float16, 256, 16, 16, 4), (np.float16, 128, 64, 16, 16), (np.float16, 64, 512, 16, 8),
    (ml_dtypes.float8_e4m3fn, 128, 32, 64, 4), (ml_dtypes.float8_e5m2, 64, 16, 32, 4),
    (np.int8, 64, 128, 32, 4), (np.float32, 128, 16, 8, 4),
])
def test_loops_that_may_be_empty(run, dtype, m, n, k, num_warps, shift):
    a, b = operands(m, n, k, dtype)
    ends = np.array([[0, 0], [3, 0], [0, 2], [1, 1], [0, 0], [5, 1], [0, 0], [1, 0]] * 2, np.int32)
    sums = np.cumsum([np.zeros((m, n)), *products(a, b, shift)], 0)
    want = sums[ends[:, 0]] + sums[ends[:, 1]]
    out = np.ones(want.shape, np.int32 if dtype == np.int8 else np.float32)
    run("sum_kernels:ranges", a, b, ends, ends, out, grid=(len(ends),), M=m, N=n, K=k, SHIFT=shift, num_warps=num_warps)
    assert_array_equal(out, want)


@pytest.mark.parametrize("outer, inner", [(2, 3), (2, 0), (0, 3)])
@pytest.mark.parametrize("m, num_warps, num_stages", [(64, 8, 1), (128, 4, 3)])
def test_a_sum_passes_through_nested_loops(run, m, num_warps, num_stages, outer, inner):
    a, b = operands(m, 64, 32)
    out = np.arange(m * 64, dtype=np.float32).reshape(m, 64)
    want = out + products(a, b)[:outer * inner].sum(0)
    run("sum_kernels:nested", a, b, out, outer, inner, M=m, num_warps=num_warps, num_stages=num_stages)
    assert_array_equal(out, want)


@pytest.mark.parametrize("n, shift", [(32, 0), (32, 1), (128, 0), (256, 1)])
def test_sums_side_by_side_even_if_they_do_not_fit_together(run, n, shift):
    a, b = operands(128, n, 16)
    out = np.zeros((128, n), np.float32)
    run("sum_kernels:side_by_side", a, b, out, 3, N=n, SHIFT=shift, num_warps=8)
    plain, shifted = products(a, b), products(a, b, shift)
    assert_array_equal(out, (shifted[:3] + 2 * plain[1:4] + 4 * (plain[2:5] + shifted[3:])).sum(0))


def test_a_product_is_used_after_the_next_has_started(run):
    a, b = operands(64, 64, 32)
    out = np.zeros((64, 64), np.float32)
    run("sum_kernels:one_step_behind", a, b, out, 4)
    terms = products(a, b) + 1
    assert_array_equal(out, 4 * terms[0] + 2 * terms[1] + terms[2] - terms[3])


def test_many_products_start_before_any_is_used(run):
    a, b = operands(64, 32, 16)
    out = np.zeros((6, 64, 32), np.float32)
    run("sum_kernels:written_out", a, b, out, COUNT=6)
    assert_array_equal(out, products(a, b)[::-1])


def test_products_of_two_types_share_a_sum(run):
    (a, b), (c, d) = operands(128, 64, 32), operands(128, 64, 32, ml_dtypes.float8_e4m3fn, seed=1)
    out = np.zeros((128, 64), np.float32)
    run("sum_kernels:two_types", a, b, c, d, out, 5)
    assert_array_equal(out, (products(a, b) + products(c, d))[:5].sum(0))
