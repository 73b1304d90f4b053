"""A linear layer in OCP's microscaling formats: 32 neighbours along K share one power of two."""

import triton
import triton.language as tl


@triton.jit
def to_e2m1(x):
    """The code of the nearest of 0, 0.5, 1, 1.5, 2, 3, 4 and 6, with its sign. Ties go to even codes."""
    size = tl.abs(x)
    code = ((size > 0.25).to(tl.uint8) + (size >= 0.75) + (size > 1.25) + (size >= 1.75)
            + (size > 2.5) + (size >= 3.5) + (size > 5.0))
    return tl.where(x < 0, code | 8, code)


@triton.jit
def quantise(x_ptr, codes_ptr, scales_ptr, rows, K, FORMAT: tl.constexpr, BR: tl.constexpr, BK: tl.constexpr):
    """From finite floats to e2m1 or e4m3, and a byte of exponent for each block. BK divides K."""
    row = tl.program_id(0) * BR + tl.arange(0, BR)[:, None]
    step = tl.program_id(1)
    x = tl.load(x_ptr + row * K + step * BK + tl.arange(0, BK)[None, :], mask=row < rows, other=0.0)
    blocks = x.to(tl.float32).reshape(BR, BK // 32, 32)

    # The scale brings a block's largest element into the format's top binade.
    TOP: tl.constexpr = 2 if FORMAT == "e2m1" else 8
    exponent = tl.maximum((tl.max(tl.abs(blocks), 2).to(tl.int32, bitcast=True) >> 23) - TOP, 0)
    inverse = ((254 - exponent) << 23).to(tl.float32, bitcast=True)
    scaled = (blocks * inverse[:, :, None]).reshape(BR, BK)
    tl.store(scales_ptr + row * (K // 32) + step * (BK // 32) + tl.arange(0, BK // 32)[None, :],
             exponent.to(tl.uint8), mask=row < rows)

    if FORMAT == "e2m1":
        low, high = to_e2m1(scaled).reshape(BR, BK // 2, 2).split()
        tl.store(codes_ptr + row * (K // 2) + step * (BK // 2) + tl.arange(0, BK // 2)[None, :],
                 low | high << 4, mask=row < rows)
    else:
        tl.store(codes_ptr + row * K + step * BK + tl.arange(0, BK)[None, :],
                 scaled.to(tl.float8e4nv).to(tl.uint8, bitcast=True), mask=row < rows)


@triton.jit
def linear(x_ptr, x_scales, w_ptr, w_scales, out_ptr, M, N, K: tl.constexpr,
           BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """MXFP8 activations [M, K] times the transpose of MXFP4 weights [N, K]. BK divides K."""
    m = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    n = tl.program_id(1) * BN + tl.arange(0, BN)[:, None]
    total = tl.zeros((BM, BN), tl.float32)
    for step in range(K // BK):
        block = step * (BK // 32) + tl.arange(0, BK // 32)[None, :]
        x = tl.load(x_ptr + m * K + step * BK + tl.arange(0, BK)[None, :], mask=m < M, other=0)
        w = tl.load(w_ptr + n * (K // 2) + step * (BK // 2) + tl.arange(0, BK // 2)[None, :], mask=n < N, other=0)
        x_scale = tl.load(x_scales + m * (K // 32) + block, mask=m < M, other=0)
        w_scale = tl.load(w_scales + n * (K // 32) + block, mask=n < N, other=0)
        total = tl.dot_scaled(x, x_scale, "e4m3", w.T, w_scale, "e2m1", total)
    tl.store(out_ptr + m * N + n.T, total, mask=(m < M) & (n.T < N))
