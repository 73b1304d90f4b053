"""Operands reach a product whichever way they lie in memory, and programs keep their positions."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal


@pytest.mark.parametrize("orders", ["CC", "FF"])
@pytest.mark.parametrize("dtype, m, n, bk, num_warps", [
    (np.float16, 64, 64, 64, 4), (ml_dtypes.bfloat16, 16, 128, 32, 2), (np.int8, 64, 64, 64, 2),
    (ml_dtypes.float8_e5m2, 32, 64, 128, 4), (np.float32, 32, 32, 16, 1),
])
def test_a_loop_of_products_over_either_memory_order(run, dtype, m, n, bk, num_warps, orders):
    k = 2 * bk + 16
    rng = np.random.default_rng(k)
    a, b = (rng.integers(-3, 4, shape).astype(dtype, order=order) for shape, order in zip([(m, k), (k, n)], orders, strict=True))
    out = np.zeros((m, n), np.int32 if dtype == np.int8 else np.float32)
    strides = [stride // a.itemsize for stride in a.strides + b.strides]
    run("staging_kernels:product", a, b, out, k, *strides, M=m, N=n, BK=bk, num_warps=num_warps)
    assert_array_equal(out, a.astype(np.float64) @ b.astype(np.float64))


@pytest.mark.parametrize("grid", [(300, 1), (19, 15)])
def test_every_program_of_a_large_grid_runs_once(run, grid):
    seen = np.zeros((grid[1], grid[0], 16), np.float32)
    run("staging_kernels:visit", np.ones((16, 16), np.float16), seen, grid=grid, num_warps=1)
    y, x, _ = np.indices(seen.shape)
    assert_array_equal(seen, 16 + x + 1000 * y)
