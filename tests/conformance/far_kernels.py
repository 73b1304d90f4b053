"""Kernels for test_far.py."""

import triton
import triton.language as tl


@triton.jit
def far_rows(x, out, first, stride, STEP: tl.constexpr):
    """Multiplies 16 rows, STEP apart from row `first`, by their transpose, and doubles them in place."""
    i = tl.arange(0, 16)
    at = x + (first + i[:, None] * STEP).to(tl.int64) * stride + i[None, :]
    rows = tl.load(at)
    tl.store(out + i[:, None] * 16 + i[None, :], tl.dot(rows, rows.T))
    tl.store(at, rows * 2)
