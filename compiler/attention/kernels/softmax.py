"""The online softmax. Its state is `(sums of values, peak, sum of weights)`, for each row. The peak is near the largest score."""

import triton
import triton.language as tl
from triton.language.extra.nereid import assume_reference

from hooks import chain, power, sink_logit, transformed, unit_of, weighted
from tensors import padded

INFINITY = tl.constexpr(float("inf"))
# A running maximum starts finite, so that a hidden score never meets it as inf - inf.
LOWEST = tl.constexpr(-3.4028234663852886e38)


@triton.jit
def absorb(site, state, product, scale, q_pos, k_pos, seen, LIFT: tl.constexpr = None):
    """One step of the online softmax. Gives the block's weights, times any `LIFT`, and the state to add them to."""
    acc, peak, total = state
    if len(site.hooks.activation) > 0:
        p = chain(site.hooks.activation, site, chain(site.hooks.score, site, product * scale, q_pos, k_pos),
                  q_pos, k_pos)
        if seen is not None:
            p = tl.where(seen, p, 0.0)
    else:
        x = chain(site.hooks.score, site, product * (scale * unit_of(site.hooks)), q_pos, k_pos)
        if seen is not None:
            x = tl.where(seen, x, -INFINITY)
        new_peak = tl.maximum(peak, tl.max(x, 1))
        assume_reference(new_peak)
        p = power(site, x - new_peak[:, None])
        if LIFT is not None:
            p *= LIFT
        decay = power(site, peak - new_peak)
        acc, peak, total = acc * decay[:, None], new_peak, total * decay + tl.sum(p, 1)
    return weighted(site, p, q_pos, k_pos, seen), (acc, peak, total)


@triton.jit
def empty_state(ROWS: tl.constexpr, DV: tl.constexpr):
    return tl.zeros((ROWS, padded(DV)), tl.float32), tl.full((ROWS,), LOWEST, tl.float32), tl.zeros((ROWS,), tl.float32)


@triton.jit
def finish(site, state, q_pos, DV: tl.constexpr):
    """The output, and the log-sum-exp as a column. A row that saw nothing gives 0 and -inf."""
    acc, peak, total = state[0], state[1][:, None], state[2][:, None]
    if len(site.hooks.activation) == 0:
        factor = tl.full(peak.shape, 1.0, tl.float32)
        for function, extra in zip(site.hooks.sink, site.extras):
            if function is not None:
                logit = sink_logit(function, site, q_pos, extra)
                new_peak = tl.maximum(peak, logit)
                decay = power(site, peak - new_peak)
                factor, peak, total = factor * decay, new_peak, total * decay + power(site, logit - new_peak)
        acc *= tl.where(total == 0, 0.0, factor / total)
    return transformed(site.hooks.output, site, acc, q_pos, DV), peak * (1 / unit_of(site.hooks)) + tl.log(total)


@triton.jit
def merge_chunk(site, state, parts, at, ran, DV: tl.constexpr):
    """Adds the states at a column of places in `parts` to that of one row."""
    acc, peak, total = state
    peaks = tl.load(parts[1] + at, mask=ran, other=LOWEST)
    totals = tl.load(parts[2] + at, mask=ran, other=0.0)
    sums = tl.load(parts[0] + at * padded(DV) + tl.arange(0, padded(DV))[None, :], mask=ran, other=0.0)
    new_peak = tl.maximum(peak, tl.max(peaks, 0))
    decay, shares = power(site, peak - new_peak), power(site, peaks - new_peak[None, :])
    return acc * decay[:, None] + tl.sum(sums * shares, 0)[None, :], new_peak, total * decay + tl.sum(totals * shares, 0)
