"""Tensors past 4 GiB. Only the pages that a test touches take memory."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal


@pytest.mark.parametrize("first, step", [(2200, 1), (2040, 1), (1, 150)], ids=["beyond", "across", "spanning"])
def test_a_tile_past_4_gib(run, backend, first, step):
    if backend in ("gpu", "triton"):
        pytest.skip("the whole tensor would be copied")
    x, out = np.zeros((2304, 2**20), np.float16), np.zeros((16, 16), np.float32)
    rows = np.random.default_rng(step).integers(-3, 4, (16, 16))
    chosen = np.s_[first:first + 16 * step:step, :16]
    x[chosen] = rows
    run("far_kernels:far_rows", x, out, first, 2**20, STEP=step)
    assert_array_equal(out, rows @ rows.T)
    assert_array_equal(x[chosen], 2 * rows)
