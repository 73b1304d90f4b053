"""Kernels for test_staging.py."""

import triton
import triton.language as tl


@triton.jit
def visit(ones, seen):
    x, y = tl.program_id(0), tl.program_id(1)
    i = tl.arange(0, 16)
    tile = tl.load(ones + i[:, None] * 16 + i[None, :])
    place = y * tl.num_programs(0) + x
    tl.store(seen + place * 16 + i, tl.max(tl.dot(tile, tile), 0) + x + 1000 * y)


@triton.jit
def product(a, b, out, K, a_row, a_col, b_row, b_col, M: tl.constexpr, N: tl.constexpr, BK: tl.constexpr):
    m, n = tl.arange(0, M), tl.arange(0, N)
    total = tl.zeros((M, N), out.dtype.element_ty)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        left = tl.load(a + m[:, None] * a_row + k[None, :] * a_col, mask=k[None, :] < K, other=0.0)
        right = tl.load(b + k[:, None] * b_row + n[None, :] * b_col, mask=k[:, None] < K, other=0.0)
        total = tl.dot(left, right, total, out_dtype=out.dtype.element_ty)
    tl.store(out + m[:, None] * N + n[None, :], total)


@triton.jit
def uneven(a, b, lengths, out, AXIS: tl.constexpr):
    """Adds to `out`, so a program that runs twice shows. AXIS is the one that sets its length."""
    place = (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(0) + tl.program_id(0)
    length = tl.load(lengths + place) if AXIS is None else tl.program_id(AXIS) // 2
    i = tl.arange(0, 64)
    total = tl.zeros((64, 64), tl.float32)
    for step in range(length):
        at = (step * 64 + i)[:, None] * 64 + i[None, :]
        total = tl.dot(tl.load(a + at), tl.load(b + at), total)
    tl.atomic_add(out + place * 64 + i, tl.sum(total, 1) + place + 1, sem="relaxed")


@triton.jit
def small_beside_large(a, b, out):
    """Only some lanes of one wave copy `b`, whose rows each hold two rows of four-bit numbers."""
    m, k, n = tl.arange(0, 128)[:, None], tl.arange(0, 16), tl.arange(0, 32)[None, :]
    total = tl.zeros((128, 32), tl.float32)
    for step in range(5):
        left = tl.load(a + m * 80 + step * 16 + k[None, :])
        right = tl.load(b + (step * 16 + k[:, None]) // 2 * 32 + n).to(tl.int32) >> (k[:, None] % 2 * 4) & 15
        total = tl.dot(left, right.to(tl.float16), total)
    tl.store(out + m * 32 + n, total)
