"""An online softmax with short steps and a wide sum, in the spellings that authors use."""

import triton
import triton.language as tl


@triton.jit
def attend(q, k, v, bias, out, peaks, totals, length, scale, FORM: tl.constexpr, BN: tl.constexpr = 16, ROWS: tl.constexpr = 64):
    """The sums leave as they are, so each must be on the scale of the true maximum. `bias` has a row for each query."""
    row, channel, column = tl.arange(0, ROWS), tl.arange(0, 128), tl.arange(0, BN)
    queries = tl.load(q + row[:, None] * 16 + tl.arange(0, 16)[None, :])
    peak, total = tl.full((ROWS,), float("-inf"), tl.float32), tl.zeros((ROWS,), tl.float32)
    acc = tl.zeros((ROWS, 128), tl.float32)
    for first in range(0, length, BN):
        key = first + column
        s = tl.dot(queries, tl.load(k + key[None, :] * 16 + tl.arange(0, 16)[:, None]))
        s += tl.load(bias + row[:, None] * length + key[None, :])
        x = s * scale
        if FORM == "scaled maximum":
            new = tl.maximum(peak, tl.max(s, 1) * scale)
        elif FORM == "no maximum":
            new = tl.max(x, 1)
        else:
            new = tl.maximum(peak, tl.max(x, 1))
        if FORM == "carried guard":
            new = tl.where(new > float("-inf"), new, 0.0)
        level = tl.where(new == float("-inf"), 0.0, new) if FORM == "local guard" else new
        p, decay = tl.exp(x - level[:, None]), tl.exp(peak - level)
        if FORM == "squared":
            total = total * decay + tl.sum(p * p, 1)
        else:
            total = total * decay + tl.sum(p, 1)
        if FORM == "watched":
            tl.store(totals + row, total)
        acc = tl.dot(p.to(queries.dtype), tl.load(v + key[:, None] * 128 + channel[None, :]), acc * decay[:, None])
        peak = new
    tl.store(out + row[:, None] * 128 + channel[None, :], acc)
    tl.store(peaks + row, peak)
    tl.store(totals + row, total)
