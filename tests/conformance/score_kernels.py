import triton
import triton.language as tl


@triton.jit
def log_sum_exp(q_ptr, k_ptr, out_ptr, blocks, reach, scale, fill, floor, ADDS: tl.constexpr, FILL: tl.constexpr):
    """Row i sees the keys from i + reach on. `fill` stands for hidden scores unless FILL does."""
    i = tl.arange(0, 64)
    at = i[:, None] * 16 + tl.arange(0, 16)[None, :]
    q = tl.load(q_ptr + at)
    hidden = fill if FILL is None else FILL
    peak = tl.zeros([64], tl.float32) + floor
    total = tl.zeros([64], tl.float32)
    for block in range(blocks):
        score = tl.dot(q, tl.load(k_ptr + block * 64 * 16 + at).T) * scale
        early = block * 64 + i[None, :] < i[:, None] + reach
        score = score + tl.where(early, hidden, 0.0) if ADDS else tl.where(~early, score, hidden)
        new_peak = tl.maximum(peak, tl.max(score, 1))
        total = total * tl.exp(peak - new_peak) + tl.sum(tl.exp(score - new_peak[:, None]), 1)
        peak = new_peak
    tl.store(out_ptr + i, peak + tl.log(total))
