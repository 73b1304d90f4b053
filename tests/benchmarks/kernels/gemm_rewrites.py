"""One matrix product, written in the ways that published kernels write it."""

import triton
import triton.language as tl


@triton.jit
def tile_of(number, M, N, BM: tl.constexpr, BN: tl.constexpr):
    """Walks the output in bands of eight tile rows, so that neighbours share operands in L2."""
    across = tl.cdiv(N, BN)
    band = number // (8 * across)
    height = tl.minimum(tl.cdiv(M, BM) - band * 8, 8)
    return band * 8 + number % height, number % (8 * across) // height


@triton.jit
def recomputed(a_ptr, b_ptr, c_ptr, M, N, K, a_row, a_col, b_row, b_col, c_row, c_col,
               BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Builds the pointers afresh in each step, and masks every edge."""
    i, j = tile_of(tl.program_id(0), M, N, BM, BN)
    rows = i * BM + tl.arange(0, BM)
    cols = j * BN + tl.arange(0, BN)
    acc = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        depth = start + tl.arange(0, BK)
        a = tl.load(a_ptr + rows[:, None] * a_row + depth[None, :] * a_col,
                    mask=(rows[:, None] < M) & (depth[None, :] < K), other=0.0)
        b = tl.load(b_ptr + depth[:, None] * b_row + cols[None, :] * b_col,
                    mask=(depth < K)[:, None] & (cols < N)[None, :], other=0.0)
        acc += tl.dot(a, b)
    tl.store(c_ptr + rows[:, None] * c_row + cols[None, :] * c_col, acc,
             mask=(rows[:, None] < M) & (cols[None, :] < N))


@triton.jit
def block_pointers(a_ptr, b_ptr, c_ptr, M, N, K, a_row, a_col, b_row, b_col, c_row, c_col,
                   BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    i, j = tile_of(tl.program_id(0), M, N, BM, BN)
    a = tl.make_block_ptr(a_ptr, (M, K), (a_row, a_col), (i * BM, 0), (BM, BK), (1, 0))
    b = tl.make_block_ptr(b_ptr, (K, N), (b_row, b_col), (0, j * BN), (BK, BN), (1, 0))
    acc = tl.zeros((BM, BN), tl.float32)
    for _ in range(0, K, BK):
        acc += tl.dot(tl.load(a, boundary_check=(0, 1), padding_option="zero"),
                      tl.load(b, boundary_check=(0, 1), padding_option="zero"))
        a = tl.advance(a, (0, BK))
        b = tl.advance(b, (BK, 0))
    c = tl.make_block_ptr(c_ptr, (M, N), (c_row, c_col), (i * BM, j * BN), (BM, BN), (1, 0))
    tl.store(c, acc.to(c_ptr.dtype.element_ty), boundary_check=(0, 1))


@triton.jit
def descriptors(a_ptr, b_ptr, c_ptr, M, N, K, a_row, a_col, b_row, b_col, c_row, c_col,
                BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Descriptors made on the device. They need rows that are dense and aligned to 16 bytes."""
    i, j = tile_of(tl.program_id(0), M, N, BM, BN)
    a = tl.make_tensor_descriptor(a_ptr, [M, K], [a_row, 1], [BM, BK])
    b = tl.make_tensor_descriptor(b_ptr, [K, N], [b_row, 1], [BK, BN])
    c = tl.make_tensor_descriptor(c_ptr, [M, N], [c_row, 1], [BM, BN])
    acc = tl.zeros((BM, BN), tl.float32)
    for step in range(tl.cdiv(K, BK)):
        acc = tl.dot(a.load([i * BM, step * BK]), b.load([step * BK, j * BN]), acc)
    c.store([i * BM, j * BN], acc.to(c.dtype))


@triton.jit
def hinted(a_ptr, b_ptr, c_ptr, M, N, K, a_row, a_col, b_row, b_col, c_row, c_col,
           BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Wraps under hints, and counts K down. The hints promise that 16 divides M and N."""
    i, j = tile_of(tl.program_id(0), M, N, BM, BN)
    rows = tl.max_contiguous(tl.multiple_of((i * BM + tl.arange(0, BM)) % M, 16), 16)
    cols = tl.max_contiguous(tl.multiple_of((j * BN + tl.arange(0, BN)) % N, 16), 16)
    depth = tl.arange(0, BK)
    a_ptrs = a_ptr + (rows[:, None] * a_row + depth[None, :] * a_col)
    b_ptrs = b_ptr + (depth[:, None] * b_row + cols[None, :] * b_col)
    acc = tl.zeros((BM, BN), tl.float32)
    for left in range(K, 0, -BK):
        acc += tl.dot(tl.load(a_ptrs, mask=depth[None, :] < left, other=0.0),
                      tl.load(b_ptrs, mask=depth[:, None] < left, other=0.0))
        a_ptrs += BK * a_col
        b_ptrs += BK * b_row
    rows = (i * BM + tl.arange(0, BM))[:, None]
    cols = (j * BN + tl.arange(0, BN))[None, :]
    tl.store(c_ptr + tl.broadcast_to(cols * c_col + rows * c_row, (BM, BN)), acc,
             (rows < M) & (cols < N))


@triton.jit
def persistent(a_ptr, b_ptr, c_ptr, M, N, K, a_row, a_col, b_row, b_col, c_row, c_col,
               BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Each program takes many tiles. Rows and columns past the edge read the first instead."""
    for number in range(tl.program_id(0), tl.cdiv(M, BM) * tl.cdiv(N, BN), tl.num_programs(0)):
        i, j = tile_of(number, M, N, BM, BN)
        rows = i * BM + tl.arange(0, BM)
        cols = j * BN + tl.arange(0, BN)
        safe_rows = tl.where(rows < M, rows, 0)
        safe_cols = tl.where(cols < N, cols, 0)
        acc = tl.zeros((BM, BN), tl.float32)
        for step in range(tl.cdiv(K, BK)):
            depth = step * BK + tl.arange(0, BK)
            inside = tl.arange(0, BK) < K - step * BK
            a = tl.load(a_ptr + (safe_rows[:, None] * a_row + depth[None, :] * a_col),
                        mask=inside[None, :], other=0.0)
            b = tl.load(b_ptr + (depth[:, None] * b_row + safe_cols[None, :] * b_col),
                        mask=inside[:, None], other=0.0)
            acc = tl.dot(a, b, acc)
        tl.store(c_ptr + c_row * rows[:, None] + c_col * cols[None, :],
                 acc.to(c_ptr.dtype.element_ty), mask=(rows[:, None] < M) & (cols[None, :] < N))


@triton.jit
def batched(a_ptr, b_ptr, c_ptr, M, N, K, a_batch, a_row, b_batch, b_row, c_batch, c_row,
            BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """A grid of three axes, 64-bit offsets, and base pointers that move as scalars."""
    batch = tl.program_id(2).to(tl.int64)
    rows = tl.program_id(0).to(tl.int64) * BM + tl.arange(0, BM)
    cols = tl.program_id(1).to(tl.int64) * BN + tl.arange(0, BN)
    depth = tl.arange(0, BK)
    a_ptr += batch * a_batch
    b_ptr += batch * b_batch
    acc = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        a = tl.load(a_ptr + (rows % M)[:, None] * a_row + depth[None, :],
                    mask=(start + depth < K)[None, :], other=0.0)
        b = tl.load(b_ptr + depth[:, None] * b_row + (cols % N)[None, :],
                    mask=(start + depth < K)[:, None], other=0.0)
        acc += tl.dot(a, b)
        a_ptr += BK
        b_ptr += BK * b_row
    tl.store(c_ptr + batch * c_batch + rows[:, None] * c_row + cols[None, :], acc,
             mask=(rows < M)[:, None] & (cols < N)[None, :])


@triton.jit
def load_rows(pointer, rows, row_count, start, width, BK: tl.constexpr):
    cols = start + tl.arange(0, BK)
    return tl.load(pointer + rows[:, None] * width + cols[None, :],
                   mask=(rows[:, None] < row_count) & (cols[None, :] < width), other=0.0)


@triton.jit
def activate(x, KIND: tl.constexpr):
    if KIND == "relu":
        return tl.maximum(x, 0.0)
    else:
        return x * tl.sigmoid(x)


@triton.jit
def linear(x_ptr, weight_ptr, bias_ptr, out_ptr, M, N, K, ACTIVATION: tl.constexpr,
           BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """activation(x @ weight.T + bias), through helper functions."""
    i, j = tile_of(tl.program_id(0), M, N, BM, BN)
    rows = i * BM + tl.arange(0, BM)
    cols = j * BN + tl.arange(0, BN)
    acc = tl.zeros((BM, BN), tl.float32)
    for start in tl.range(0, K, BK):
        x = load_rows(x_ptr, rows, M, start, K, BK)
        acc = tl.dot(x, load_rows(weight_ptr, cols, N, start, K, BK).T, acc)
    acc += tl.load(bias_ptr + cols, mask=cols < N, other=0.0).to(tl.float32)[None, :]
    tl.store(out_ptr + rows[:, None] * N + cols[None, :], activate(acc, ACTIVATION),
             mask=(rows[:, None] < M) & (cols[None, :] < N))


@triton.jit
def segmented(a_ptr, b_ptr, c_ptr, bounds_ptr, N, K,
              BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Rows bounds[e] to bounds[e + 1] of A meet the matrix B[e], as in a mixture of experts."""
    expert = tl.program_id(2)
    first = tl.load(bounds_ptr + expert)
    count = tl.load(bounds_ptr + expert + 1) - first
    if tl.program_id(0) * BM >= count:
        return
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    cols = tl.program_id(1) * BN + tl.arange(0, BN)
    depth = tl.arange(0, BK)
    a_ptrs = a_ptr + (first + rows)[:, None] * K + depth[None, :]
    b_ptrs = b_ptr + expert.to(tl.int64) * K * N + depth[:, None] * N + cols[None, :]
    acc = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        a = tl.load(a_ptrs, mask=(rows[:, None] < count) & (depth[None, :] + start < K), other=0.0)
        b = tl.load(b_ptrs, mask=(depth[:, None] + start < K) & (cols[None, :] < N), other=0.0)
        acc += tl.dot(a, b)
        a_ptrs += BK
        b_ptrs += BK * N
    tl.store(c_ptr + (first + rows)[:, None] * N + cols[None, :], acc,
             mask=(rows[:, None] < count) & (cols[None, :] < N))
