"""Attention's forward pass, written in the ways that published kernels write it.

Q, K, V and the output have the same strides, and their last dimension is dense.
"""

import triton
import triton.language as tl

LOG2E = tl.constexpr(1.4426950408889634)


@triton.jit
def natural_exp(q_ptr, k_ptr, v_ptr, out_ptr, HEADS, S, batch_stride, head_stride, row_stride, scale,
                D: tl.constexpr, CAUSAL: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    """One loop with every block masked by addition, K read transposed, and `exp` in base e."""
    batch, head = tl.program_id(1) // HEADS, tl.program_id(1) % HEADS
    base = batch.to(tl.int64) * batch_stride + head.to(tl.int64) * head_stride
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    cols = tl.arange(0, BN)
    d = tl.arange(0, D)
    at = base + rows[:, None] * row_stride + d[None, :]
    q = tl.load(q_ptr + at, mask=rows[:, None] < S, other=0.0)
    k_ptrs = k_ptr + base + cols[None, :] * row_stride + d[:, None]
    v_ptrs = v_ptr + base + cols[:, None] * row_stride + d[None, :]
    peak = tl.zeros([BM], tl.float32) - float("inf")
    total = tl.zeros([BM], tl.float32)
    acc = tl.zeros([BM, D], tl.float32)
    end = tl.minimum((tl.program_id(0) + 1) * BM, S) if CAUSAL else S
    for start in range(0, end, BN):
        k = tl.load(k_ptrs + start * row_stride, mask=(start + cols)[None, :] < S, other=0.0)
        score = tl.zeros([BM, BN], tl.float32)
        score += tl.dot(q, k)
        score *= scale
        score += tl.where((start + cols)[None, :] < S, 0, float("-inf"))
        if CAUSAL:
            score += tl.where(rows[:, None] >= (start + cols)[None, :], 0, float("-inf"))
        new_peak = tl.maximum(tl.max(score, 1), peak)
        p = tl.exp(score - new_peak[:, None])
        decay = tl.exp(peak - new_peak)
        total = total * decay + tl.sum(p, 1)
        acc *= decay[:, None]
        v = tl.load(v_ptrs + start * row_stride, mask=(start + cols)[:, None] < S, other=0.0)
        acc += tl.dot(p.to(v.dtype), v)
        peak = new_peak
    tl.store(out_ptr + at, acc / total[:, None], mask=rows[:, None] < S)


@triton.jit
def sweep(acc, peak, total, q, keys, values, rows, first, last, scale,
          BN: tl.constexpr, DIAGONAL: tl.constexpr):
    keys = tl.advance(keys, (0, first))
    values = tl.advance(values, (first, 0))
    for start in range(first, last, BN):
        score = tl.dot(q, tl.load(keys))
        if DIAGONAL:
            seen = rows[:, None] >= start + tl.arange(0, BN)[None, :]
            score = score * scale + tl.where(seen, 0, -1.0e6)
            new_peak = tl.maximum(peak, tl.max(score, 1))
            score -= new_peak[:, None]
        else:
            new_peak = tl.maximum(peak, tl.max(score, 1) * scale)
            score = score * scale - new_peak[:, None]
        p = tl.math.exp2(score)
        decay = tl.math.exp2(peak - new_peak)
        total = total * decay + tl.sum(p, 1)
        acc = tl.dot(p.to(q.dtype), tl.load(values), acc * decay[:, None])
        peak = new_peak
        keys = tl.advance(keys, (0, BN))
        values = tl.advance(values, (BN, 0))
    return acc, peak, total


@triton.jit
def block_pointers(q_ptr, k_ptr, v_ptr, out_ptr, HEADS, S, batch_stride, head_stride, row_stride, scale,
                   D: tl.constexpr, CAUSAL: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    """One loop below the diagonal and one on it. BN divides BM, and BM divides S."""
    batch, head = tl.program_id(1) // HEADS, tl.program_id(1) % HEADS
    base = batch.to(tl.int64) * batch_stride + head.to(tl.int64) * head_stride
    top = tl.program_id(0) * BM
    q = tl.load(tl.make_block_ptr(q_ptr + base, (S, D), (row_stride, 1), (top, 0), (BM, D), (1, 0)))
    keys = tl.make_block_ptr(k_ptr + base, (D, S), (1, row_stride), (0, 0), (D, BN), (0, 1))
    values = tl.make_block_ptr(v_ptr + base, (S, D), (row_stride, 1), (0, 0), (BN, D), (1, 0))
    rows = top + tl.arange(0, BM)
    peak = tl.full([BM], float("-inf"), tl.float32)
    total = tl.full([BM], 1.0, tl.float32)
    acc = tl.zeros([BM, D], tl.float32)
    acc, peak, total = sweep(acc, peak, total, q, keys, values, rows, 0, top if CAUSAL else S,
                             scale * LOG2E, BN, False)
    if CAUSAL:
        acc, peak, total = sweep(acc, peak, total, q, keys, values, rows, top, top + BM,
                                 scale * LOG2E, BN, True)
    out = tl.make_block_ptr(out_ptr + base, (S, D), (row_stride, 1), (top, 0), (BM, D), (1, 0))
    tl.store(out, (acc / total[:, None]).to(q.dtype))


@triton.jit
def descriptors(q_ptr, k_ptr, v_ptr, out_ptr, HEADS, S, batch_stride, head_stride, row_stride, scale,
                D: tl.constexpr, CAUSAL: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    """Descriptors made on the device, a row counter of its own, and the mask before the scale."""
    batch, head = tl.program_id(1) // HEADS, tl.program_id(1) % HEADS
    base = batch.to(tl.int64) * batch_stride + head.to(tl.int64) * head_stride
    queries = tl.make_tensor_descriptor(q_ptr + base, [S, D], [row_stride, 1], [BM, D])
    keys = tl.make_tensor_descriptor(k_ptr + base, [S, D], [row_stride, 1], [BN, D])
    values = tl.make_tensor_descriptor(v_ptr + base, [S, D], [row_stride, 1], [BN, D])
    out = tl.make_tensor_descriptor(out_ptr + base, [S, D], [row_stride, 1], [BM, D])
    top = tl.program_id(0) * BM
    q = queries.load([top, 0])
    last_seen = tl.minimum(top + tl.arange(0, BM), S - 1)[:, None] if CAUSAL else S - 1
    peak = tl.full([BM], float("-inf"), tl.float32)
    total = tl.zeros([BM], tl.float32)
    acc = tl.zeros([BM, D], tl.float32)
    start = 0
    for _ in range(tl.cdiv(tl.minimum(top + BM, S) if CAUSAL else S, BN)):
        score = tl.dot(q, keys.load([start, 0]).T)
        score = tl.where(start + tl.arange(0, BN)[None, :] <= last_seen, score, float("-inf"))
        score = score * scale * LOG2E
        new_peak = tl.maximum(peak, tl.max(score, 1))
        p = tl.exp2(score - new_peak[:, None])
        decay = tl.exp2(peak - new_peak)
        total = decay * total + tl.sum(p, 1)
        acc = decay[:, None] * acc + tl.dot(p.to(q.dtype), values.load([start, 0]))
        peak = new_peak
        start += BN
    out.store([top, 0], (acc * (1 / total)[:, None]).to(q.dtype))


@triton.jit
def packed(q_ptr, k_ptr, v_ptr, out_ptr, bounds_ptr, head_stride, row_stride, scale,
           D: tl.constexpr, CAUSAL: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    """Sequences lie end to end: number s has the rows from bounds[s] to bounds[s + 1]."""
    first = tl.load(bounds_ptr + tl.program_id(2))
    length = tl.load(bounds_ptr + tl.program_id(2) + 1) - first
    top = tl.program_id(0) * BM
    rows = top + tl.arange(0, BM)
    columns = tl.program_id(1) * head_stride + tl.arange(0, D)[None, :]
    at = (first + rows[:, None]) * row_stride + columns
    q = tl.load(q_ptr + at, mask=rows[:, None] < length, other=0.0)
    peak = tl.full([BM], float("-inf"), tl.float32)
    total = tl.zeros([BM], tl.float32)
    acc = tl.zeros([BM, D], tl.float32)
    end = tl.minimum(top + BM, length) if CAUSAL else length
    for start in range(0, tl.where(top < length, end, 0), BN):
        cols = start + tl.arange(0, BN)
        source = (first + cols[:, None]) * row_stride + columns
        k = tl.load(k_ptr + source, mask=cols[:, None] < length, other=0.0)
        score = tl.dot(q, tl.trans(k)) * scale
        score = tl.where(cols[None, :] < length, score, float("-inf"))
        if CAUSAL:
            score = tl.where(cols[None, :] > rows[:, None], float("-inf"), score)
        new_peak = tl.maximum(peak, tl.max(score, 1))
        p = tl.exp(score - new_peak[:, None])
        decay = tl.exp(peak - new_peak)
        total = total * decay + tl.sum(p, 1)
        v = tl.load(v_ptr + source, mask=cols[:, None] < length, other=0.0)
        acc = tl.dot(p.to(v.dtype), v, acc * decay[:, None])
        peak = new_peak
    tl.store(out_ptr + at, acc / total[:, None], mask=rows[:, None] < length)
