"""The forward pass, and the hooks of rows."""

import triton
import triton.language as tl
from triton.language.extra.nereid import gradient

from fp8_values import FP8_LIFT, add_dealt_values, add_values, dealt, dealt_start
from hooks import Hooks, Site, columns_of, transformed
from plans import route_of, start_of
from softmax import absorb, empty_state, finish
from tensors import (PIECE, declare_results, load_block, piece_of, positions, products, row_and_channel, row_pointers,
                     rows_of, sequence_of, store_block, store_piece)


@triton.jit(do_not_specialize=["lse", "lists", "q_side", "k_side"])
def forward(q, k, v, out, lse, lists, q_side, k_side, group, scale, extras,
            D: tl.constexpr, DV: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, HOOKS: tl.constexpr):
    """`v` is a tensor, or what `deal_values` made of one."""
    declare_results(out, lse)
    WIDE: tl.constexpr = max(D, DV) > PIECE
    LIFT: tl.constexpr = FP8_LIFT if v[0].dtype.element_ty.is_fp8() else None
    # Under most masks the last rows see the most keys, and long programs should start first.
    row, channel = row_and_channel(DV, WIDE, LAST_FIRST=True)
    site = Site(Hooks(*HOOKS), extras, tl.program_id(2), tl.program_id(1))
    queries, keys = sequence_of(q_side, site.batch), sequence_of(k_side, site.batch)
    if q_side[0] is None or row * BM < queries.length:
        route = route_of(lists, site, q_side, queries, row, keys.length, BM, BN)
        q_block = rows_of(q, queries, site.head, row * BM, BM, D, WIDE)
        q_pos, kv_head = positions(row * BM, queries.length, BM)[:, None], site.head // group
        state = empty_state(BM, PIECE if WIDE else DV)
        # The edges come first, since the largest scores tend to lie there, and a rising maximum is slow.
        for at_edge in tl.static_range(1, -1, -1):
            for step in range(route[1 + at_edge][0], route[1 + at_edge][1]):
                first = start_of(route, at_edge, step, BN)
                product = products(q_block, rows_of(k, keys, kv_head, first, BN, D, WIDE), D)
                k_pos, seen = columns_of(site, q_pos, first, keys.length, BN, at_edge)
                p, state = absorb(site, state, product, scale, q_pos, k_pos, seen, LIFT)
                if len(v) == 2:
                    acc = add_dealt_values(state[0], dealt(p), dealt_start(v, k_side, keys, kv_head, first, BN, DV))
                else:
                    acc = add_values(state[0], p, piece_of(rows_of(v, keys, kv_head, first, BN, DV, WIDE), channel, DV))
                state = acc, state[1], state[2]
        if LIFT is not None:
            state = state[0] * (1 / LIFT), state[1], state[2] * (1 / LIFT)
        result, log_total = finish(site, state, q_pos, DV)
        store_piece(out, queries, site.head, row * BM, channel, result, DV)
        if lse is not None and (channel is None or channel == 0):
            tl.store(row_pointers(lse, queries, site.head, row * BM, BM), tl.ravel(log_total),
                     mask=row * BM + tl.arange(0, BM) < queries.length)


@triton.jit(do_not_specialize=["side"])
def transform(x, weights, out, side, extras, WHICH: tl.constexpr, D: tl.constexpr, ROWS: tl.constexpr,
              HOOKS: tl.constexpr):
    """Applies one kind of hook to a tensor, or with `weights`, takes them back through it."""
    first, site = tl.program_id(0) * ROWS, Site(Hooks(*HOOKS), extras, tl.program_id(2), tl.program_id(1))
    sequence = sequence_of(side, site.batch)
    if first < sequence.length:
        source = load_block(x, sequence, site.head, first, ROWS, D).to(tl.float32)
        result = transformed(HOOKS[WHICH], site, source, positions(first, sequence.length, ROWS)[:, None], D)
        if weights is not None:
            result = gradient(result, source, load_block(weights, sequence, site.head, first, ROWS, D))
        store_block(out, sequence, site.head, first, result, D)
