"""Gradients of extras.

`PATHS` leads to each tensor that gets one, and `sums` has `(pointer, elements)` for each. Many programs add to
one element, and integers give the same sum in any order. So a sum is a fixed-point number that holds any
float32: plane `i` counts units of 2 ** (32 * i - 149), and no carry leaves it. One more plane counts
infinities, the negative ones in its upper half.
"""

import triton
import triton.language as tl
from triton.language.extra.nereid import load_gradients

from hooks import Hooks, LOG2E, Site, columns_of, power, sink_logit, transformed, unit_of, weighted
from notes import any_shifts, load_notes, weights_again
from plans import route_of, start_of
from softmax import INFINITY
from tensors import PIECE, load_block, positions, products, rows_of, sequence_of

DIGITS = tl.constexpr(9)  # runtime/attention/Schedule.cpp has it too


@triton.jit
def add_exactly(total, at, x):
    planes, elements = total
    bits = x.to(tl.int32, bitcast=True)
    exponent, fraction = (bits >> 23) & 0xFF, bits & 0x7FFFFF
    place, is_finite, is_nan = tl.maximum(exponent - 1, 0), exponent < 0xFF, x != x
    size = tl.where(exponent > 0, fraction | 0x800000, fraction).to(tl.int64) << (place % 32)
    low, high = size - (size >> 32 << 32), size >> 32
    infinities = ((bits > 0) | is_nan).to(tl.int64) + (((bits < 0) | is_nan).to(tl.int64) << 32)
    low = tl.where(is_finite, tl.where(bits < 0, -low, low), infinities)
    digit = planes + tl.where(is_finite, place // 32, DIGITS).to(tl.int64) * elements + at
    inside = (at >= 0) & (at < elements)
    tl.atomic_add(digit, low, mask=inside & (low != 0), sem="relaxed")
    tl.atomic_add(digit + elements, tl.where(bits < 0, -high, high), mask=inside & is_finite & (high != 0), sem="relaxed")


@triton.jit
def deposit(pointers, x, table, total):
    at = (pointers.to(tl.int64) - table.to(tl.int64)) // (table.dtype.element_ty.primitive_bitwidth // 8)
    if len(x.shape) < 2 or min(x.shape) == 1:
        add_exactly(total, at, x)
    elif tl.min(at) == tl.max(at):
        # Such as a whole block beyond the reach of a table of distances.
        add_exactly(total, tl.min(at), tl.sum(x))
    else:
        add_exactly(total, at, x)


@triton.jit
def learn(site, sums, PATHS: tl.constexpr, result, weights):
    """Adds the gradient of `sum(result * weights)` to the sums."""
    for path, total in zip(PATHS, sums):
        table = site.extras
        for index in path:
            table = table[index]
        load_gradients(result, table, weights, deposit, table, total)


@triton.jit(do_not_specialize=["total"])
def clear_sums(total, SIZE: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * SIZE + tl.arange(0, SIZE)
    for plane in tl.static_range(DIGITS + 1):
        tl.store(total[0] + total[1].to(tl.int64) * plane + at, 0, mask=at < total[1])


@triton.jit(do_not_specialize=["total", "out"])
def round_sums(total, out, SIZE: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * SIZE + tl.arange(0, SIZE)
    digits, stride, inside = total[0] + at, total[1].to(tl.int64), at < total[1]
    x = tl.zeros((SIZE,), tl.float64)
    for plane in tl.static_range(DIGITS - 1, -1, -1):
        x = x * 2.0**32 + tl.load(digits + stride * plane, mask=inside, other=0).to(tl.float64)
    infinities = tl.load(digits + stride * DIGITS, mask=inside, other=0)
    beyond = tl.where(infinities << 32 != 0, INFINITY, 0.0) - tl.where(infinities >> 32 != 0, INFINITY, 0.0)
    tl.store(out + at, x * 2.0**-100 * 2.0**-49 + beyond, mask=inside)


@triton.jit(do_not_specialize=["sums", "side"])
def transform_extras(x, weights, sums, PATHS: tl.constexpr, side, extras, WHICH: tl.constexpr, D: tl.constexpr,
                     ROWS: tl.constexpr, HOOKS: tl.constexpr):
    first, site = tl.program_id(0) * ROWS, Site(Hooks(*HOOKS), extras, tl.program_id(2), tl.program_id(1))
    sequence = sequence_of(side, site.batch)
    if first < sequence.length:
        source = load_block(x, sequence, site.head, first, ROWS, D)
        result = transformed(HOOKS[WHICH], site, source, positions(first, sequence.length, ROWS)[:, None], D)
        learn(site, sums, PATHS, result, load_block(weights, sequence, site.head, first, ROWS, D))


@triton.jit(do_not_specialize=["sums", "lists", "q_side", "k_side"])
def backward_extras(q, k, v, d_out, sums, PATHS: tl.constexpr, notes, lists, q_side, k_side, group, scale, extras,
                    D: tl.constexpr, DV: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, PAD: tl.constexpr,
                    HOOKS: tl.constexpr):
    """Visits what `backward_queries` does. Where no hook of scores reads such a tensor, its loops fall away."""
    WIDE: tl.constexpr = max(D, DV) > PIECE
    row, hooks = tl.num_programs(0) - 1 - tl.program_id(0), Hooks(*HOOKS)
    site = Site(hooks, extras, tl.program_id(2), tl.program_id(1))
    queries, keys = sequence_of(q_side, site.batch), sequence_of(k_side, site.batch)
    if row * BM < queries.length:
        route = route_of(lists, site, q_side, queries, row, keys.length, BM, BN)
        q_block = rows_of(q, queries, site.head, row * BM, BM, D, WIDE)
        d_block = rows_of(d_out, queries, site.head, row * BM, BM, DV, WIDE)
        at = row * BM + tl.arange(0, BM)[:, None]
        minus_level, delta, shifts = load_notes(notes, q_side, queries, site.head, at, PAD)
        has_shifts = any_shifts(notes, q_side, queries, site.head, PAD)
        q_pos, kv_head = positions(row * BM, queries.length, BM)[:, None], site.head // group
        for function, extra in zip(hooks.sink, extras):
            if function is not None:
                logit = sink_logit(function, site, q_pos, extra)
                shift = tl.load(shifts) * (1.0 if len(hooks.score) > 0 else tl.abs(scale) * LOG2E)
                learn(site, sums, PATHS, logit, power(site, logit - shift + minus_level) * delta * (-1 / unit_of(hooks)))
        for at_edge in tl.static_range(2):
            for step in range(route[1 + at_edge][0], route[1 + at_edge][1]):
                first = start_of(route, at_edge, step, BN)
                product = products(q_block, rows_of(k, keys, kv_head, first, BN, D, WIDE), D)
                d_weights = products(d_block, rows_of(v, keys, kv_head, first, BN, DV, WIDE), DV)
                k_pos, seen = columns_of(site, q_pos, first, keys.length, BN, at_edge)
                live = at < queries.length if seen is None else seen & (at < queries.length)
                _, y, p = weights_again(site, product, minus_level, shifts, has_shifts, scale, q_pos, k_pos)
                factor = weighted(site, tl.full(p.shape, 1.0, tl.float32), q_pos, k_pos)
                learn(site, sums, PATHS, factor, tl.where(live, p * d_weights, 0.0))
                if len(hooks.activation) > 0:
                    learn(site, sums, PATHS, p, tl.where(live, d_weights * factor, 0.0))
                else:
                    learn(site, sums, PATHS, y, tl.where(live, p * (d_weights * factor - delta), 0.0))
