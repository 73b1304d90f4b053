"""Kernels for Triton to compile. Every size is a multiple of its tile."""

import triton
import triton.language as tl


@triton.jit
def tile(base, first_row, rows: tl.constexpr, first_column, columns: tl.constexpr, height, width, BY_COLUMNS: tl.constexpr):
    i, j = first_row + tl.arange(0, rows)[:, None], first_column + tl.arange(0, columns)[None, :]
    return base + (i + j * height if BY_COLUMNS else i * width + j)


@triton.jit
def gemm(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
         A_BY_COLUMNS: tl.constexpr, B_BY_COLUMNS: tl.constexpr):
    m, n = tl.program_id(0) * BM, tl.program_id(1) * BN
    total = tl.zeros((BM, BN), c.dtype.element_ty)
    for k in range(0, K, BK):
        x = tl.load(tile(a, m, BM, k, BK, M, K, A_BY_COLUMNS))
        y = tl.load(tile(b, k, BK, n, BN, K, N, B_BY_COLUMNS))
        total = tl.dot(x, y, total, out_dtype=c.dtype.element_ty)
    tl.store(tile(c, m, BM, n, BN, M, N, False), total)


@triton.jit
def chained(a, b, c, out, M: tl.constexpr, N: tl.constexpr):
    x = tl.dot(tl.load(tile(a, 0, M, 0, N, M, N, False)), tl.load(tile(b, 0, N, 0, N, N, N, True)))
    y = tl.dot(x.to(c.dtype.element_ty), tl.load(tile(c, 0, N, 0, N, N, N, True)))
    tl.store(tile(out, 0, M, 0, N, M, N, False), y)


@triton.jit
def host_described_gemm(a, b, c, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m, n = tl.program_id(0) * BM, tl.program_id(1) * BN
    total = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        total = tl.dot(a.load([m, k]), b.load([k, n]), total)
    tl.store(tile(c, m, BM, n, BN, 0, N, False), total)


@triton.jit
def described_gemm(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Its sizes are free: the descriptors fill and clip."""
    m, n = tl.program_id(0) * BM, tl.program_id(1) * BN
    left = tl.make_tensor_descriptor(a, [M, K], [K, 1], [BM, BK])
    right = tl.make_tensor_descriptor(b, [K, N], [N, 1], [BK, BN])
    total = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        total = tl.dot(left.load([m, k]), right.load([k, n]), total)
    tl.make_tensor_descriptor(c, [M, N], [N, 1], [BM, BN]).store([m, n], total)


@triton.jit
def attention(q, k, v, out, N, scale, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    m = tl.program_id(0) * BM
    queries = tl.load(tile(q, m, BM, 0, D, N, D, False))
    top, weight = tl.full((BM,), -1024.0, tl.float32), tl.zeros((BM,), tl.float32)
    total = tl.zeros((BM, D), tl.float32)
    for n in range(0, N, BN):
        scores = tl.dot(queries, tl.load(tile(k, 0, D, n, BN, D, N, True))) * scale
        highest = tl.maximum(top, tl.max(scores, 1))
        p, shrink = tl.exp2(scores - highest[:, None]), tl.exp2(top - highest)
        values = tl.load(tile(v, n, BN, 0, D, N, D, False))
        total = tl.dot(p.to(values.dtype), values, total * shrink[:, None])
        top, weight = highest, weight * shrink + tl.sum(p, 1)
    tl.store(tile(out, m, BM, 0, D, N, D, False), total / weight[:, None])


@triton.jit
def scales(base, first_row, rows: tl.constexpr, first_column, columns: tl.constexpr, width, GROUPED: tl.constexpr):
    """If GROUPED, each 128 rows by 4 columns lie together, in the order that tensor memory wants."""
    if GROUPED:
        flat = tl.load(tile(base, first_row // 128, rows // 128, first_column * 128, columns * 128, 0, width * 128, False))
        return flat.reshape(rows // 128, columns // 4, 32, 4, 4).trans(0, 3, 2, 1, 4).reshape(rows, columns)
    else:
        return tl.load(tile(base, first_row, rows, first_column, columns, 0, width, False))


@triton.jit
def weighted_gemm(a, b, scales, c, B: tl.constexpr):
    """32 x 32 x 128, of bfloat16 and a narrow format."""
    DEPTH: tl.constexpr = 64 if B == "e2m1" else 128
    ys = tl.load(tile(scales, 0, 32, 0, 4, 0, 4, False))
    total = tl.dot_scaled(tl.load(tile(a, 0, 32, 0, 128, 0, 128, False)), None, "bf16",
                          tl.load(tile(b, 0, DEPTH, 0, 32, DEPTH, 0, True)), ys, B, fast_math=True)
    tl.store(tile(c, 0, 32, 0, 32, 0, 32, False), total)


@triton.jit
def scaled_gemm(a, b, a_scales, b_scales, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
                A: tl.constexpr, B: tl.constexpr, RUN: tl.constexpr, GROUPED: tl.constexpr):
    m, n = tl.program_id(0) * BM, tl.program_id(1) * BN
    IN_A: tl.constexpr = 2 if A == "e2m1" else 1
    IN_B: tl.constexpr = 2 if B == "e2m1" else 1
    total = tl.zeros((BM, BN), tl.float32)
    for step in range(K // BK):
        x = tl.load(tile(a, m, BM, step * (BK // IN_A), BK // IN_A, M, tl.multiple_of(K // IN_A, 16), False))
        y = tl.load(tile(b, step * (BK // IN_B), BK // IN_B, n, BN, tl.multiple_of(K // IN_B, 16), N, True))
        width = tl.multiple_of(K // RUN, BK // RUN)
        xs = scales(a_scales, m, BM, step * (BK // RUN), BK // RUN, width, GROUPED)
        ys = scales(b_scales, n, BN, step * (BK // RUN), BK // RUN, width, GROUPED)
        total = tl.dot_scaled(x, xs, A, y, ys, B, total, fast_math=True)
    tl.store(tile(c, m, BM, n, BN, M, N, False), total)
