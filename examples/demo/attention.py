"""Flash attention over contiguous [head, position, D] tensors, in the plain Triton language."""

import triton
import triton.language as tl


@triton.jit
def attention(q_ptr, k_ptr, v_ptr, out_ptr, length, scale,
              D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    """One program takes BM queries of one head past every key. BM and BN divide the length."""
    head = tl.program_id(1).to(tl.int64) * length * D
    d = tl.arange(0, D)[None, :]
    queries = head + (tl.program_id(0) * BM + tl.arange(0, BM))[:, None] * D + d
    q = tl.load(q_ptr + queries)

    peak = tl.full((BM,), float("-inf"), tl.float32)
    total = tl.zeros((BM,), tl.float32)
    out = tl.zeros((BM, D), tl.float32)
    for start in range(0, length, BN):
        keys = (start + tl.arange(0, BN))[:, None] * D + d
        score = tl.dot(q, tl.load(k_ptr + head + keys).T) * (scale * 1.4426950408889634)
        new_peak = tl.maximum(peak, tl.max(score, 1))
        weight = tl.exp2(score - new_peak[:, None])
        decay = tl.exp2(peak - new_peak)
        total = total * decay + tl.sum(weight, 1)
        out = tl.dot(weight.to(q.dtype), tl.load(v_ptr + head + keys), out * decay[:, None])
        peak = new_peak
    tl.store(out_ptr + queries, out / total[:, None])
