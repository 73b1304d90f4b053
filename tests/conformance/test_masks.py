"""Masks on the positions of a product's result are exact, even where the positions wrap."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

PLACES = [0, 1, -90, 70, 2**31 - 1, 2**31 - 50, -(2**31), -(2**31) + 41]


@pytest.mark.parametrize("unsigned, step, align, columns", [
    (False, 1, 1, 128), (False, -1, 1, 64), (True, 1, 1, 64), (True, -2, 1, 64), (False, 1, 256, 256), (False, 3, 1, 64),
])
def test_comparisons_of_positions(run, backend, unsigned, step, align, columns):
    if backend.startswith("gfx") and columns > 64:
        pytest.skip("only NVIDIA's masks depend on the width")
    starts = np.int32([(p // align, q) for p in PLACES for q in PLACES])
    out = np.zeros((len(starts), 64, columns), np.float32)
    run("mask_kernels:comparisons", np.zeros((64, 16), np.float16), np.ones((16, columns), np.float16), out, starts,
        UNSIGNED=unsigned, STEP=step, ALIGN=align, N=columns, grid=(len(starts),))
    m, n = np.indices(out.shape[1:], np.int32)
    p, q = starts[:, 0, None, None] * align + n * step, starts[:, 1, None, None] + m * 3
    if unsigned:
        p, q = p.view(np.uint32), q.view(np.uint32)
    masks = (p < q, p <= q, p > q, p >= q, p == q, p != q, q < p, q <= p, q > p, q >= p,
             (p <= q) & (q - p < 20), ((p > q) | (n < 7)) ^ (m % 2 == 0), ~(p - q >= 5), (p < q) & (n % 3 == 0))
    assert_array_equal(out, sum(mask.astype(int) << bit for bit, mask in enumerate(masks)))
