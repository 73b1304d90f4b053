"""What the backward pass knows of each query, and how it gets the weights back from that.

`notes` is `(levels, details, slots for each head)`, and a slot has PAD queries. A query's level is what
its scores are measured against. `details` has three planes for each head.
"""

import triton
import triton.language as tl

from hooks import Hooks, LOG2E, Site, chain, columns_of, power, sink_logit, unit_of
from softmax import INFINITY, LOWEST
from tensors import PIECE, first_slot, load_block, positions, products, row_pointers, rows_of, sequence_of

DELTA = tl.constexpr(0)  # The query's output times the output's gradient.
SHIFT = tl.constexpr(1)  # For a coarse query, its largest score, which the level then leaves out. Otherwise 0.
SHIFTED = tl.constexpr(2)  # At a sequence's first query: whether any of them has a shift.
# A log-sum-exp this large has lost too many bits to give back the weights.
COARSE = tl.constexpr(2048.0)


@triton.jit
def note_at(notes, q_side, queries, head, PAD: tl.constexpr, PLANE: tl.constexpr = None):
    """The first level of a sequence, or the first entry in one plane of its details."""
    plane = head if PLANE is None else head * 3 + PLANE
    return notes[0 if PLANE is None else 1] + (plane.to(tl.int64) * notes[2] + first_slot(q_side, queries, PAD)) * PAD


@triton.jit(do_not_specialize=["lse", "d_lse", "q_side"])
def take_notes(out, d_out, lse, d_lse, notes, q_side, DV: tl.constexpr, ROWS: tl.constexpr, PAD: tl.constexpr,
               HOOKS: tl.constexpr):
    first, head, queries = tl.program_id(0) * ROWS, tl.program_id(1), sequence_of(q_side, tl.program_id(2))
    if first < tl.cdiv(queries.length, PAD) * PAD:
        inside = first + tl.arange(0, ROWS) < queries.length
        delta = tl.sum(load_block(out, queries, head, first, ROWS, DV).to(tl.float32) *
                       load_block(d_out, queries, head, first, ROWS, DV).to(tl.float32), 1)
        if d_lse is not None:
            delta -= tl.load(row_pointers(d_lse, queries, head, first, ROWS), mask=inside, other=0.0)
        level = tl.load(row_pointers(lse, queries, head, first, ROWS), mask=inside, other=-INFINITY)
        # Against an infinite level, every weight of an empty or absent row is zero.
        at = first + tl.arange(0, ROWS)
        tl.store(note_at(notes, q_side, queries, head, PAD) + at,
                 tl.where(level == -INFINITY, INFINITY, level * unit_of(Hooks(*HOOKS))))
        tl.store(note_at(notes, q_side, queries, head, PAD, DELTA) + at, tl.where(level == -INFINITY, 0.0, delta))
        tl.store(note_at(notes, q_side, queries, head, PAD, SHIFT) + at, 0.0)
        if first == 0:
            tl.store(note_at(notes, q_side, queries, head, PAD, SHIFTED), 0.0)


@triton.jit
def shifted(z, shift):
    """Two products of the same rows may round differently, and no weight must pass 1 for that."""
    return tl.where(shift == 0, z, tl.minimum(z - shift, 0.0, propagate_nan=tl.PropagateNan.ALL))


@triton.jit(do_not_specialize=["q_side", "k_side"])
def refine_notes(q, k, notes, q_side, k_side, group, scale, extras, D: tl.constexpr, BM: tl.constexpr,
                 BN: tl.constexpr, PAD: tl.constexpr, HOOKS: tl.constexpr):
    """Takes the softmax of coarse queries again, such as those that see only a large fill. With no `score`
    hook, a shift counts in products, with the sign of the scale."""
    first, site = tl.program_id(0) * BM, Site(Hooks(*HOOKS), extras, tl.program_id(2), tl.program_id(1))
    queries, keys = sequence_of(q_side, site.batch), sequence_of(k_side, site.batch)
    at = first + tl.arange(0, BM)[:, None]
    levels = note_at(notes, q_side, queries, site.head, PAD) + at
    level = tl.abs(tl.load(levels, mask=at < queries.length, other=0.0))
    is_coarse = (level >= COARSE) & (level < INFINITY)
    if tl.max(is_coarse.to(tl.int32)) > 0:
        q_block = rows_of(q, queries, site.head, first, BM, D, D > PIECE)
        q_pos = positions(first, queries.length, BM)[:, None]
        slope = 1.0 if len(site.hooks.score) > 0 else tl.abs(scale) * LOG2E
        peak, total = tl.full((BM, 1), LOWEST, tl.float32), tl.zeros((BM, 1), tl.float32)
        for start in range(0, keys.length, BN):
            z = products(q_block, rows_of(k, keys, site.head // group, start, BN, D, D > PIECE), D)
            k_pos, seen = columns_of(site, q_pos, start, keys.length, BN, True)
            z = chain(site.hooks.score, site, z * scale, q_pos, k_pos) if len(site.hooks.score) > 0 else z * sign(scale)
            new_peak = tl.maximum(peak, tl.max(tl.where(seen, z, LOWEST), 1, keep_dims=True))
            weights = tl.where(seen, power(site, (z - new_peak) * slope), 0.0)
            total = total * power(site, (peak - new_peak) * slope) + tl.sum(weights, 1, keep_dims=True)
            peak = new_peak
        is_coarse &= total > 0
        for function, extra in zip(site.hooks.sink, site.extras):
            if function is not None:
                total += power(site, sink_logit(function, site, q_pos, extra) - peak * slope)
        tl.store(levels, tl.log(total) * unit_of(site.hooks), mask=is_coarse)
        tl.store(note_at(notes, q_side, queries, site.head, PAD, SHIFT) + at, peak, mask=is_coarse)
        tl.store(note_at(notes, q_side, queries, site.head, PAD, SHIFTED), 1.0)


@triton.jit
def sign(x):
    return tl.where(x < 0, -1.0, 1.0)


@triton.jit
def weights_again(site, product, minus_level, shifts, has_shifts, scale, q_pos, k_pos):
    """A block's scaled scores, what the hooks make of them, and its weights. `shifts` are pointers."""
    hooks = site.hooks
    if len(hooks.score) + len(hooks.activation) == 0:
        if has_shifts:
            product = shifted(product * sign(scale), tl.load(shifts)) * sign(scale)
    x = product * (scale * (1.0 if len(hooks.activation) > 0 else unit_of(hooks)))
    y = chain(hooks.score, site, x, q_pos, k_pos)
    if len(hooks.activation) > 0:
        p = chain(hooks.activation, site, y, q_pos, k_pos)
    elif len(hooks.score) > 0:
        z = y
        if has_shifts:
            z = shifted(y, tl.load(shifts))
        p = tl.exp(z + minus_level)
    else:
        # No level is large, so the product need not be rounded first.
        p = tl.exp2(tl.fma(product, scale * LOG2E, minus_level))
    return x, y, p


@triton.jit
def load_notes(notes, q_side, queries, head, at, PAD: tl.constexpr):
    """Minus the levels of some queries, their deltas, and the pointers to their shifts."""
    if notes is None:
        return None, None, None
    else:
        return (tl.load(note_at(notes, q_side, queries, head, PAD) + at) * -1.0,
                tl.load(note_at(notes, q_side, queries, head, PAD, DELTA) + at),
                note_at(notes, q_side, queries, head, PAD, SHIFT) + at)


@triton.jit
def any_shifts(notes, q_side, queries, head, PAD: tl.constexpr):
    if notes is None:
        return False
    else:
        return tl.load(note_at(notes, q_side, queries, head, PAD, SHIFTED), mask=queries.length > 0) != 0
