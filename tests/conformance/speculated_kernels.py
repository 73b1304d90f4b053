"""An online softmax whose results do not depend on its reference, in the spellings that authors use."""

import triton
import triton.language as tl
from triton.language.extra.nereid import assume_reference

LOG2E = tl.constexpr(1.4426950408889634)


@triton.jit
def sweep(state, queries, k, v, bias, start, end, length, scale, FORM: tl.constexpr, BN: tl.constexpr):
    acc, peak, total = state
    row, channel = tl.arange(0, 64), tl.arange(0, 64)
    for first in range(start, end, BN):
        key = first + tl.arange(0, BN)
        s = tl.dot(queries, tl.load(k + key[None, :] * 16 + tl.arange(0, 16)[:, None]))
        s += tl.load(bias + row[:, None] * length + key[None, :])
        x = s * (scale * LOG2E if FORM == "base 2" else scale)
        new = tl.maximum(peak, tl.max(s, 1) * scale if FORM == "scaled maximum" else tl.max(x, 1))
        if FORM == "floor":
            new = tl.maximum(new, -100.0)
        if FORM == "promised":
            assume_reference(new)
        level = tl.where(new == float("-inf"), 0.0, new) if FORM == "guarded" else new
        if FORM == "base 2":
            p, decay = tl.exp2(x - level[:, None]), tl.exp2(peak - level)
        else:
            p, decay = tl.exp(x - level[:, None]), tl.exp(peak - level)
        if FORM == "watched":
            tl.store(bias + row, new)
        total, values = total * decay + tl.sum(p, 1), tl.load(v + key[:, None] * 64 + channel[None, :])
        if FORM == "in fp16":
            values = values.to(tl.float16)
        acc = tl.dot(p.to(values.dtype), values, acc * decay[:, None])
        peak = new
    return acc, peak, total


@triton.jit
def attend(q, k, v, bias, out, levels, length, scale, FORM: tl.constexpr, BN: tl.constexpr = 64):
    """Writes the attention and the log-sum-exp. `bias` has a row for each query."""
    row, channel = tl.arange(0, 64), tl.arange(0, 64)
    queries = tl.load(q + row[:, None] * 16 + tl.arange(0, 16)[None, :])
    START: tl.constexpr = -1000.0 if FORM == "floor" else float("-inf")
    state = tl.zeros((64, 64), tl.float32), tl.full((64,), START, tl.float32), tl.zeros((64,), tl.float32)
    TWICE: tl.constexpr = FORM == "two loops" or FORM == "rise" or FORM == "two types"
    middle = length // (2 * BN) * BN if TWICE else length
    state = sweep(state, queries, k, v, bias, 0, middle, length, scale, FORM, BN)
    halfway = state[1]
    if TWICE:
        state = sweep(state, queries, k, v, bias, middle, length, length, scale, "in fp16" if FORM == "two types" else FORM, BN)
    acc, peak, total = state
    positive = tl.where(total > 0, total, 1.0)
    if FORM == "guarded" or FORM == "floor":
        result = acc * (1 / tl.where(total == 0, 1.0, total))[:, None]
    elif FORM == "if positive":
        result = acc / positive[:, None]
    elif FORM == "softened":
        result = acc / (total[:, None] + 1e-6)
    elif FORM == "by columns":
        result = acc / total[None, :]
    else:
        result = acc / total[:, None]
    if FORM == "base 2":
        level = peak * (1 / LOG2E) + tl.log(total)
    elif FORM == "promised":
        level = tl.log(total * tl.exp(peak))
    elif FORM == "other base":
        level = peak + tl.log2(total)
    elif FORM == "rise":
        level = peak - halfway
    elif FORM == "maximum":
        level = peak
    elif FORM == "tiny maximum":
        level = peak / 2**30
    elif FORM == "if positive":
        level = tl.where(total > 0, peak + tl.log(positive), float("-inf"))
    elif FORM == "or maximum":
        level = tl.where(total > 0, peak + tl.log(total), peak)
    elif FORM == "or one":
        level = peak + tl.log(positive)
    else:
        level = peak + tl.log(total)
    tl.store(out + row[:, None] * 64 + channel[None, :], result)
    tl.store(levels + row, level)


@triton.jit
def sink_share(q, k, v, bias, out, shares, length):
    """The weight of a sink with a score of 0 is rescaled like the sums, but nothing is added to it."""
    row = tl.arange(0, 64)
    queries = tl.load(q + row[:, None] * 16 + tl.arange(0, 16)[None, :])
    acc, peak = tl.zeros((64, 64), tl.float32), tl.zeros((64,), tl.float32)
    total, sink = peak + 1, peak + 1
    for first in range(0, length, 64):
        key = first + row
        x = tl.dot(queries, tl.load(k + key[None, :] * 16 + tl.arange(0, 16)[:, None]))
        x += tl.load(bias + row[:, None] * length + key[None, :])
        new = tl.maximum(peak, tl.max(x, 1))
        p, decay = tl.exp(x - new[:, None]), tl.exp(peak - new)
        total, sink, peak = total * decay + tl.sum(p, 1), sink * decay, new
        values = tl.load(v + key[:, None] * 64 + row[None, :])
        acc = tl.dot(p.to(values.dtype), values, acc * decay[:, None])
    tl.store(out + row[:, None] * 64 + row[None, :], acc / total[:, None])
    tl.store(shares + row, sink / tl.where(total > 0, total, 1.0))
