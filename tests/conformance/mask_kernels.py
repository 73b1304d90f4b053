"""Kernels for test_masks.py."""

import triton
import triton.language as tl


@triton.jit
def comparisons(a, b, out, starts, UNSIGNED: tl.constexpr, STEP: tl.constexpr, ALIGN: tl.constexpr, N: tl.constexpr):
    """Sets one bit of a product, which is zero, for each mask that holds."""
    m, n, k = tl.arange(0, 64)[:, None], tl.arange(0, N)[None, :], tl.arange(0, 16)
    x = tl.dot(tl.load(a + m * 16 + k[None, :]), tl.load(b + k[:, None] * N + n))
    p = tl.load(starts + 2 * tl.program_id(0)) * ALIGN + n * STEP
    q = tl.load(starts + 2 * tl.program_id(0) + 1) + m * 3
    if UNSIGNED:
        p, q = p.to(tl.uint32), q.to(tl.uint32)
    masks = (p < q, p <= q, p > q, p >= q, p == q, p != q, q < p, q <= p, q > p, q >= p,
             (p <= q) & (q - p < 20), ((p > q) | (n < 7)) ^ (m % 2 == 0), ~(p - q >= 5), (p < q) & (n % 3 == 0))
    for bit in tl.static_range(len(masks)):
        x = tl.where(masks[bit], x + (1 << bit), x)
    tl.store(out + tl.program_id(0) * 64 * N + m * N + n, x)
