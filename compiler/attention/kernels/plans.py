"""Which blocks of scores a program visits.

A program owns one row of blocks, and visits only those that a `plan` lists: first the whole ones, with no
mask, and then those at an edge of the mask or of the sequence. `lists` is `(pointer, slots for each head,
columns)`. A slot holds two counts, the whole blocks from the front, and the edge blocks from the back.
"""

import triton
import triton.language as tl
from triton.language.extra.nereid import bounds, depends_on, is_boundable

from hooks import EDGE, HIDDEN, Hooks, Site, WHOLE, selection_state, visible
from tensors import first_slot, positions, row_pointers, sequence_of

SURVEYED = tl.constexpr(128)  # blocks that are classified at a time


@triton.jit
def mask_reads(site):
    """Whether the mask differs between batch entries, and between heads."""
    batch, head, origin = site.batch + 0, site.head + 0, tl.zeros((1, 1), tl.int32)
    seen = visible(Site(site.hooks, site.extras, batch, head), origin, origin)
    if len(site.hooks.key_blocks) > 0:
        seen &= selection_state(Site(site.hooks, site.extras, batch, head), origin, 0, 0) != HIDDEN
    return depends_on(seen, batch), depends_on(seen, head)


@triton.jit
def slot_of(lists, site, side, sequence, row, ROWS: tl.constexpr):
    by_batch: tl.constexpr = mask_reads(site)[0] or side[0] is not None
    slot = row.to(tl.int64)
    if by_batch:
        slot += first_slot(side, sequence, ROWS)
    if mask_reads(site)[1]:
        slot += site.head.to(tl.int64) * lists[1]
    return lists[0] + slot * (lists[2] + 2)


@triton.jit
def count_rows(hooks, extras, side, batches, heads, ROWS: tl.constexpr):
    """The rows of blocks that need a plan of their own, and how many of them a head has."""
    anywhere = Site(hooks, extras, tl.program_id(0), tl.program_id(0))
    if not mask_reads(anywhere)[0] and side[0] is None:
        batches = 1
    if not mask_reads(anywhere)[1]:
        heads = 1
    rows = tl.cdiv(side[1], ROWS)
    return rows * batches * heads, rows, batches


@triton.jit
def estimate(site, top, row_length, column, column_length, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
             BY_KEYS: tl.constexpr):
    """The states of a vector of blocks, by interval arithmetic. What it cannot settle is an edge."""
    corner = tl.full((1, 1), top, tl.int32)
    left = tl.minimum(column * COLUMNS, column_length - 1)[None, :]
    seen = visible(site, corner, left, BY_KEYS)
    always, sometimes = bounds(seen, (top, tl.minimum(top + ROWS, row_length) - 1),
                               (left, tl.minimum(left + COLUMNS, column_length) - 1))
    return tl.ravel(always.to(tl.int32) + sometimes.to(tl.int32))


@triton.jit
def inspect(site, top, row_length, column, column_length, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
            BY_KEYS: tl.constexpr):
    """The state of one block, from all of its elements."""
    m = positions(top, row_length, ROWS)[:, None]
    n = positions(column * COLUMNS, column_length, COLUMNS)[None, :]
    count = tl.sum(visible(site, m, n, BY_KEYS).to(tl.int32))
    return (count > 0).to(tl.int32) + (count == ROWS * COLUMNS).to(tl.int32)


@triton.jit(do_not_specialize=["lists", "row_side", "column_side", "batches", "heads"])
def inspect_mask(lists, states, row_side, column_side, batches, heads, extras, SHARES: tl.constexpr,
                 ROWS: tl.constexpr, COLUMNS: tl.constexpr, BY_KEYS: tl.constexpr, HOOKS: tl.constexpr):
    """For a mask that reads tensors: evaluates it on each block that intervals leave in doubt."""
    hooks = Hooks(*HOOKS)
    total, rows, batches = count_rows(hooks, extras, row_side, batches, heads, ROWS)
    for item in range(tl.program_id(0), total, tl.num_programs(0)):
        row, site = item % rows, Site(hooks, extras, item // rows % batches, item // rows // batches)
        down, across = sequence_of(row_side, site.batch), sequence_of(column_side, site.batch)
        slot = slot_of((states, lists[1], lists[2]), site, row_side, down, row, ROWS)
        end = tl.where(row * ROWS < down.length, tl.cdiv(across.length, COLUMNS), 0)
        for column in range(tl.program_id(1), end, SHARES):
            block = tl.full((1,), column, tl.int32)
            state = tl.max(estimate(site, row * ROWS, down.length, block, across.length, ROWS, COLUMNS, BY_KEYS))
            if state == EDGE:
                state = inspect(site, row * ROWS, down.length, column, across.length, ROWS, COLUMNS, BY_KEYS)
            tl.store(slot + column, state)


@triton.jit(do_not_specialize=["lists", "row_side", "column_side", "batches", "heads"])
def plan(lists, states, row_side, column_side, batches, heads, extras,
         ROWS: tl.constexpr, COLUMNS: tl.constexpr, BY_KEYS: tl.constexpr, HOOKS: tl.constexpr):
    """Lists the blocks of each row. Rows are queries, or keys if BY_KEYS. `states` is what `select_blocks`
    or else `inspect_mask` found, or None."""
    hooks = Hooks(*HOOKS)
    total, rows, batches = count_rows(hooks, extras, row_side, batches, heads, ROWS)
    for item in range(tl.program_id(0), total, tl.num_programs(0)):
        row, site = item % rows, Site(hooks, extras, item // rows % batches, item // rows // batches)
        down, across = sequence_of(row_side, site.batch), sequence_of(column_side, site.batch)
        if row * ROWS < down.length:
            slot = slot_of(lists, site, row_side, down, row, ROWS)
            end, wholes, edges = tl.cdiv(across.length, COLUMNS), 0, 0
            for first in range(0, end, SURVEYED):
                column = first + tl.arange(0, SURVEYED)
                state = tl.full(column.shape, WHOLE, tl.int32)
                if states is not None:
                    found = slot_of((states, lists[1], lists[2]), site, row_side, down, row, ROWS)
                    state = tl.load(found + column, mask=column < end).to(tl.int32)
                if states is None or len(hooks.key_blocks) > 0:
                    limit = state
                    state = estimate(site, row * ROWS, down.length, column, across.length, ROWS, COLUMNS, BY_KEYS)
                    state = tl.where(limit == HIDDEN, limit, state)
                    # Intervals say little about branches, floats and bits.
                    top, left = tl.arange(0, 1)[:, None] + row, column[None, :]
                    if not is_boundable(visible(site, top, left, BY_KEYS), top, left):
                        for one in range(first, tl.minimum(first + SURVEYED, end)):
                            if tl.sum(tl.where(column == one, state, 0)) == EDGE:
                                state = tl.where(column == one, inspect(site, row * ROWS, down.length, one, across.length,
                                                                        ROWS, COLUMNS, BY_KEYS), state)
                    state = tl.minimum(state, limit)
                is_whole = (state == WHOLE) & (column < across.length // COLUMNS)
                is_edge = (state != HIDDEN) & (column < end) & ~is_whole
                # One scan ranks both kinds.
                tally = is_whole.to(tl.int32) + (is_edge.to(tl.int32) << 16)
                rank, found_here = tl.cumsum(tally), tl.sum(tally)
                place = tl.where(is_whole, wholes + (rank & 0xFFFF) - 1, lists[2] - edges - (rank >> 16))
                tl.store(slot + 2 + place, column, mask=is_whole | is_edge)
                wholes, edges = wholes + (found_here & 0xFFFF), edges + (found_here >> 16)
            tl.store(slot, wholes)
            tl.store(slot + 1, edges)


@triton.jit
def route_of(lists, site, side, sequence, row, column_length, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
             all_edges=False):
    """A list of blocks, the ranges of steps that visit its whole ones and its edges, and where its edges start.
    With `all_edges`, the whole ones are the first steps of the second range."""
    if lists is None:
        wholes = tl.where(all_edges, 0, column_length // COLUMNS)
        return None, (0, wholes), (wholes, tl.cdiv(column_length, COLUMNS))
    else:
        slot = slot_of(lists, site, side, sequence, row, ROWS)
        wholes, edges = tl.load(slot), lists[2] - tl.load(slot + 1)
        moved = tl.where(all_edges, wholes, 0)
        return slot + 2, (0, wholes - moved), (edges - moved, lists[2]), edges


@triton.jit
def start_of(route, AT_EDGE: tl.constexpr, step, COLUMNS: tl.constexpr):
    if route[0] is None:
        return step * COLUMNS
    else:
        return tl.load(route[0] + (tl.where(step < route[3], step - route[2][0], step) if AT_EDGE else step)) * COLUMNS


@triton.jit(do_not_specialize=["lists", "q_side", "k_side"])
def draw_plan(picture, lists, q_side, k_side, extras, BM: tl.constexpr, BN: tl.constexpr, HOOKS: tl.constexpr):
    """Marks the blocks that `forward` visits, in a tensor of zeros."""
    row, site = tl.program_id(0), Site(Hooks(*HOOKS), extras, tl.program_id(2), tl.program_id(1))
    queries, keys = sequence_of(q_side, site.batch), sequence_of(k_side, site.batch)
    route = route_of(lists, site, q_side, queries, row, keys.length, BM, BN)
    for stage in tl.static_range(2):
        for step in range(route[1 + stage][0], route[1 + stage][1]):
            cell = row_pointers(picture, queries, site.head, row, 1) + start_of(route, stage, step, 1) * picture[4]
            tl.store(cell, WHOLE - stage)
