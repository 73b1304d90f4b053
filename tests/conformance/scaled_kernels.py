import triton
import triton.language as tl


@triton.jit
def piece(base, step, rows: tl.constexpr, width: tl.constexpr, steps, BY_ROWS: tl.constexpr):
    """The step's columns of a matrix that is `steps` pieces wide."""
    i, j = tl.arange(0, rows)[:, None], step * width + tl.arange(0, width)[None, :]
    return tl.load(base + (i * (steps * width) + j if BY_ROWS else i + j * rows))


@triton.jit
def store_tile(out, x):
    tl.store(out + tl.arange(0, x.shape[0])[:, None] * x.shape[1] + tl.arange(0, x.shape[1])[None, :], x)


@triton.jit
def product(a, a_scales, b, b_scales, out, steps, A: tl.constexpr, B: tl.constexpr, BLOCK: tl.constexpr,
            M: tl.constexpr, N: tl.constexpr, BK: tl.constexpr, BY_ROWS: tl.constexpr):
    total = tl.zeros((M, N), tl.float32)
    for step in range(steps):
        x = piece(a, step, M, BK // 2 if A == "e2m1" else BK, steps, BY_ROWS)
        y = piece(b, step, N, BK // 2 if B == "e2m1" else BK, steps, BY_ROWS)
        s = None if a_scales is None else piece(a_scales, step, M, BK // BLOCK, steps, BY_ROWS)
        t = None if b_scales is None else piece(b_scales, step, N, BK // BLOCK, steps, BY_ROWS)
        total += tl.dot_scaled(x, s, A, y.T, t, B)
    store_tile(out, total)


@triton.jit
def packed_across(a, a_scales, b, b_scales, out, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    x, y = piece(a, 0, M // 2, K, 1, True), piece(b, 0, N // 2, K, 1, True)
    s, t = piece(a_scales, 0, M, K // 32, 1, True), piece(b_scales, 0, N, K // 32, 1, True)
    store_tile(out, tl.dot_scaled(x, s, "e2m1", y.T, t, "e2m1", lhs_k_pack=False, rhs_k_pack=False))


@triton.jit
def batched(a, a_scales, b, b_scales, out, M: tl.constexpr, K: tl.constexpr):
    x, y = piece(a, 0, 2 * M, K, 1, True), piece(b, 0, 2 * M, K // 2, 1, True)
    s, t = piece(a_scales, 0, 2 * M, K // 32, 1, True), piece(b_scales, 0, 2 * M, K // 32, 1, True)
    both = tl.dot_scaled(x.reshape(2, M, K), s.reshape(2, M, K // 32), "e4m3",
                         y.reshape(2, M, K // 2).permute(0, 2, 1), t.reshape(2, M, K // 32), "e2m1")
    store_tile(out, both.reshape(2 * M, M))


@triton.jit
def chained(a, b, c, c_scales, out, N: tl.constexpr, EXPONENT: tl.constexpr):
    """The left operand is an earlier product, and its scale a constant."""
    first = tl.dot(piece(a, 0, N, N, 1, True), piece(b, 0, N, N, 1, True)).to(tl.float8e4nv)
    store_tile(out, tl.dot_scaled(first, tl.full((N, N // 32), EXPONENT, tl.uint8), "e4m3",
                                  piece(c, 0, N, N // 2, 1, True).T, piece(c_scales, 0, N, N // 32, 1, True), "e2m1"))


@triton.jit
def constant_scales(a, b, out, N: tl.constexpr, LEFT: tl.constexpr, RIGHT: tl.constexpr):
    x, y = piece(a, 0, N, N, 1, True), piece(b, 0, N, N, 1, True)
    s, t = tl.full((N, N // 32), LEFT, tl.uint8), tl.full((N, N // 32), RIGHT, tl.uint8)
    store_tile(out, tl.dot_scaled(x, s, "e4m3", y.T, t, "e4m3"))


@triton.jit
def split_product(a, b, c, N: tl.constexpr, PRECISION: tl.constexpr):
    x, y, z = piece(a, 0, N, N, 1, True), piece(b, 0, N, N, 1, True), piece(c, 0, N, N, 1, True)
    store_tile(c, tl.dot(x, y, z, input_precision=PRECISION))
