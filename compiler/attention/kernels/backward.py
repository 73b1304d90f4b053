"""The gradients of the queries, the keys and the values."""

import triton
import triton.language as tl
from triton.language.extra.nereid import depends_on, gradient

from hooks import Hooks, Site, chain, columns_of, weighted
from notes import any_shifts, load_notes, weights_again
from plans import route_of, start_of
from tensors import (PIECE, block_of, declare_results, load_block, padded, piece_of, positions, products, row_and_channel,
                     rows_of, sequence_of, store_block, store_piece)


@triton.jit
def differentiate(site, product, d_rows, d_columns, notes, has_shifts, scale, q_pos, k_pos, seen, DV: tl.constexpr):
    """A block's weights, and the gradient of its scaled scores. That of the weights is `d_rows @ d_columns.T`.

    Shifts are rare, and a head that has some takes all its blocks as edges, which keeps a branch out of the other loop.
    """
    hooks, (minus_level, delta, shifts) = site.hooks, notes
    # The second product runs beside the softmax, unless a mask or a hook of positions needs its registers.
    hooked = chain(hooks.activation, site, chain(hooks.score, site, product, q_pos, k_pos), q_pos, k_pos)
    IS_EARLY: tl.constexpr = seen is None and not depends_on(hooked, q_pos) and not depends_on(hooked, k_pos)
    if IS_EARLY:
        d_weights = products(d_rows, d_columns, DV)
    x, y, p = weights_again(site, product, minus_level, shifts, seen is not None and has_shifts, scale, q_pos, k_pos)
    shown = p if seen is None else tl.where(seen, p, 0.0)
    if not IS_EARLY:
        d_weights = products(d_rows, d_columns, DV)
    d_p = weighted(site, d_weights, q_pos, k_pos, seen)
    d_x = gradient(p, x, d_p) if len(hooks.activation) > 0 else gradient(y, x, shown * (d_p - delta))
    # A hook may have no finite slope where the mask hides it.
    if seen is not None and len(hooks.score) + len(hooks.activation) > 0:
        d_x = tl.where(seen, d_x, 0.0)
    return weighted(site, shown, q_pos, k_pos, seen), d_x


@triton.jit(do_not_specialize=["lists", "q_side", "k_side"])
def backward_queries(q, k, v, d_out, d_q, notes, lists, q_side, k_side, group, scale, extras, D: tl.constexpr,
                     DV: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, PAD: tl.constexpr, HOOKS: tl.constexpr):
    declare_results(d_q)
    WIDE: tl.constexpr = max(D, DV) > PIECE
    row, channel = row_and_channel(D, WIDE, LAST_FIRST=True)
    site = Site(Hooks(*HOOKS), extras, tl.program_id(2), tl.program_id(1))
    queries, keys = sequence_of(q_side, site.batch), sequence_of(k_side, site.batch)
    if q_side[0] is None or row * BM < queries.length:
        q_block = rows_of(q, queries, site.head, row * BM, BM, D, WIDE)
        d_block = rows_of(d_out, queries, site.head, row * BM, BM, DV, WIDE)
        own_notes = load_notes(notes, q_side, queries, site.head, row * BM + tl.arange(0, BM)[:, None], PAD)
        has_shifts = any_shifts(notes, q_side, queries, site.head, PAD)
        route = route_of(lists, site, q_side, queries, row, keys.length, BM, BN, all_edges=has_shifts)
        q_pos, kv_head = positions(row * BM, queries.length, BM)[:, None], site.head // group
        acc = tl.zeros((BM, PIECE if WIDE else padded(D)), tl.float32)
        for at_edge in tl.static_range(2):
            for step in range(route[1 + at_edge][0], route[1 + at_edge][1]):
                first = start_of(route, at_edge, step, BN)
                k_block = rows_of(k, keys, kv_head, first, BN, D, WIDE)
                product = products(q_block, k_block, D)
                v_block = rows_of(v, keys, kv_head, first, BN, DV, WIDE)
                k_pos, seen = columns_of(site, q_pos, first, keys.length, BN, at_edge)
                _, d_x = differentiate(site, product, d_block, v_block, own_notes, has_shifts, scale, q_pos, k_pos, seen, DV)
                acc = tl.dot(d_x.to(q[0].dtype.element_ty), piece_of(k_block, channel, D), acc)
        store_piece(d_q, queries, site.head, row * BM, channel, acc * scale, D)


@triton.jit
def sweep_queries(q, k, v, d_out, q_sums, d_k, d_v, notes, lists, q_side, k_side, group, scale, extras, D: tl.constexpr,
                  DV: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, PAD: tl.constexpr, HOOKS: tl.constexpr):
    """Takes one block of keys past all its queries. It works on transposed scores, so that they feed the next
    products from registers. Each of the three results may be None."""
    declare_results(q_sums)
    WIDE: tl.constexpr = max(D, DV) > PIECE
    row, channel = row_and_channel(DV if d_k is None else D if d_v is None else max(D, DV), WIDE)
    kv_head, batch = tl.program_id(1), tl.program_id(2)
    queries, keys = sequence_of(q_side, batch), sequence_of(k_side, batch)
    if k_side[0] is None or row * BN < keys.length:
        k_block = rows_of(k, keys, kv_head, row * BN, BN, D, WIDE)
        v_block = rows_of(v, keys, kv_head, row * BN, BN, DV, WIDE)
        k_pos = positions(row * BN, keys.length, BN)[:, None]
        k_acc = tl.zeros((BN, PIECE if WIDE else padded(D)), tl.float32)
        v_acc = tl.zeros((BN, PIECE if WIDE else padded(DV)), tl.float32)
        for member in range(group):
            site = Site(Hooks(*HOOKS), extras, batch, kv_head * group + member)
            route = route_of(lists, site, k_side, keys, row, queries.length, BN, BM,
                             all_edges=any_shifts(notes, q_side, queries, site.head, PAD))
            for at_edge in tl.static_range(2):
                # Read again, since the first loop has no register to keep it in.
                has_shifts = any_shifts(notes, q_side, queries, site.head, PAD)
                for step in range(route[1 + at_edge][0], route[1 + at_edge][1]):
                    first = start_of(route, at_edge, step, BM)
                    q_block = rows_of(q, queries, site.head, first, BM, D, WIDE)
                    product = products(k_block, q_block, D)
                    d_block = rows_of(d_out, queries, site.head, first, BM, DV, WIDE)
                    own_notes = load_notes(notes, q_side, queries, site.head, first + tl.arange(0, BM)[None, :], PAD)
                    q_pos, seen = columns_of(site, k_pos, first, queries.length, BM, at_edge, BY_KEYS=True)
                    p, d_x = differentiate(site, product, v_block, d_block, own_notes, has_shifts, scale, q_pos, k_pos, seen, DV)
                    # Where `d_x` goes to shared memory, it is rounded and written while the next product runs.
                    if q_sums is None:
                        d_x = d_x.to(q[0].dtype.element_ty)
                    if d_v is not None:
                        v_acc = tl.dot(p.to(q[0].dtype.element_ty), piece_of(d_block, channel, DV), v_acc)
                    d_x = d_x.to(q[0].dtype.element_ty)
                    # The shares come before the last product, which then runs while they are sent.
                    shares = None if q_sums is None else tl.dot(d_x.T, k_block)
                    if d_k is not None:
                        k_acc = tl.dot(d_x, piece_of(q_block, channel, D), k_acc)
                    if q_sums is not None:
                        pointers, inside = block_of(q_sums, queries, site.head, first, BM, D)
                        tl.atomic_add(pointers, shares, mask=inside, sem="relaxed")
        if d_k is not None:
            store_piece(d_k, keys, kv_head, row * BN, channel, k_acc * scale, D)
        if d_v is not None:
            store_piece(d_v, keys, kv_head, row * BN, channel, v_acc, DV)


@triton.jit(do_not_specialize=["lists", "q_side", "k_side"])
def backward_keys(q, k, v, d_out, d_k, d_v, notes, lists, q_side, k_side, group, scale, extras, D: tl.constexpr,
                  DV: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, PAD: tl.constexpr, HOOKS: tl.constexpr):
    sweep_queries(q, k, v, d_out, None, d_k, d_v, notes, lists, q_side, k_side, group, scale, extras, D, DV, BM, BN, PAD, HOOKS)


@triton.jit(do_not_specialize=["lists", "q_side", "k_side"])
def backward_at_once(q, k, v, d_out, q_sums, d_k, d_v, notes, lists, q_side, k_side, group, scale, extras, D: tl.constexpr,
                     DV: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, PAD: tl.constexpr, HOOKS: tl.constexpr):
    """Five products a block, where the two kernels above take seven. Programs add to `q_sums` in any order."""
    sweep_queries(q, k, v, d_out, q_sums, d_k, d_v, notes, lists, q_side, k_side, group, scale, extras, D, DV, BM, BN, PAD, HOOKS)


@triton.jit(do_not_specialize=["side"])
def clear_rows(x, side, D: tl.constexpr, ROWS: tl.constexpr):
    first, head, sequence = tl.program_id(0) * ROWS, tl.program_id(1), sequence_of(side, tl.program_id(2))
    store_block(x, sequence, head, first, tl.zeros((ROWS, padded(D)), tl.float32), D)


@triton.jit(do_not_specialize=["side"])
def scale_rows(x, out, side, scale, D: tl.constexpr, ROWS: tl.constexpr):
    first, head, sequence = tl.program_id(0) * ROWS, tl.program_id(1), sequence_of(side, tl.program_id(2))
    store_block(out, sequence, head, first, load_block(x, sequence, head, first, ROWS, D) * scale, D)
