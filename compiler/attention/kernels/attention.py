"""The attention library. runtime/attention/ checks the arguments and launches these kernels.

A tensor is `(pointer, batch stride, head stride, position stride, channel stride)`.
A side, the queries or the keys, is `(starts, longest)`; `starts` is None unless it is packed.
`HOOKS` has for each field of `Hooks` a function or None for each part of the variant, or nothing
if no part defines it. `extras` has a tuple for each part.

Scores are cut into blocks. A program owns one row of blocks and visits only those that a `plan`
lists: first the whole ones, with no mask, and then those at an edge of the mask or of the sequence.
"""

from typing import NamedTuple

import triton
import triton.language as tl
from triton.language.extra.nereid import assert_pointwise, bounds, depends_on, gradient, is_boundable, load_gradients

LOG2E = tl.constexpr(1.4426950408889634)
INFINITY = tl.constexpr(float("inf"))
# A running maximum starts finite, so that a hidden score never meets it as inf - inf.
LOWEST = tl.constexpr(-3.4028234663852886e38)
HIDDEN, EDGE, WHOLE = tl.constexpr(0), tl.constexpr(1), tl.constexpr(2)
# A log-sum-exp this large has lost too many bits to give back the weights.
COARSE = tl.constexpr(2048.0)
LEAST_SHARE = tl.constexpr(512)  # keys of one split; runtime/attention/Schedule.cpp has it too
MIXES = tl.constexpr("a hook sees one block of positions at a time, so it cannot combine or move elements along them")
FP8_LIFT = tl.constexpr(128.0)  # moves weights of at most 1 to the top of fp8's range
SURVEYED = tl.constexpr(128)  # blocks that are classified at a time


class Hooks(NamedTuple):
    score: tuple
    mask: tuple
    activation: tuple
    weight: tuple
    sink: tuple
    query: tuple
    key: tuple
    value: tuple
    output: tuple
    key_blocks: tuple


class Site(NamedTuple):
    """What every hook is told."""
    hooks: Hooks
    extras: tuple
    batch: tl.tensor
    head: tl.tensor


class Sequence(NamedTuple):
    """One side of one batch entry."""
    batch: tl.tensor
    start: tl.tensor
    length: tl.tensor


# Hooks


@triton.jit
def chain(functions, site, x, row, column, AXES: tl.constexpr = 2):
    for function, extra in zip(functions, site.extras):
        if function is not None:
            y = tl.broadcast_to(tl.cast(function(x, site.batch, site.head, row, column, extra), tl.float32), x.shape)
            assert_pointwise(y, (x, row, column), AXES, MIXES)
            x = y
    return x


@triton.jit
def at_pairs(function, site, q_pos, k_pos, extra, dtype: tl.constexpr):
    result = tl.cast(function(site.batch, site.head, q_pos, k_pos, extra), dtype)
    assert_pointwise(tl.broadcast_to(result, (q_pos + k_pos).shape), (q_pos, k_pos), 2, MIXES)
    return result


@triton.jit
def shows(function, site, row, column, extra, BY_KEYS: tl.constexpr = False):
    q_pos, k_pos = (column, row) if BY_KEYS else (row, column)
    return at_pairs(function, site, q_pos, k_pos, extra, tl.int1)


@triton.jit
def visible(site, row, column, BY_KEYS: tl.constexpr = False):
    seen = tl.full((row + column).shape, True, tl.int1)
    for function, extra in zip(site.hooks.mask, site.extras):
        if function is not None:
            seen &= shows(function, site, row, column, extra, BY_KEYS)
    return seen


@triton.jit
def named_blocks(function, site, q_pos, extra):
    """A row of block numbers for each query, and the keys in such a block."""
    column = tl.reshape(q_pos, (q_pos.numel, 1))
    named = function(site.batch, site.head, column, extra)
    tl.static_assert(not isinstance(named, tl.tensor) and len(named) == 2,
                     "the hook 'key_blocks' must return the blocks' numbers and their size")
    blocks, size = named[0] + tl.zeros_like(column), tl.cast(named[1], tl.int32)
    tl.static_assert(blocks.dtype.is_int() and len(blocks.shape) == 2 and blocks.shape[0] == q_pos.numel and len(size.shape) == 0,
                     "the hook 'key_blocks' must return a row of integers for each query, and one size")
    assert_pointwise(blocks, (column,), 1, MIXES)
    return blocks, tl.maximum(size, 1)


@triton.jit
def names(blocks, block):
    return tl.max((blocks == block).to(tl.int32), 1)


@triton.jit
def selected(function, site, q_pos, k_pos, first_key, last_key, extra):
    blocks, size = named_blocks(function, site, q_pos, extra)
    seen = tl.full((q_pos + k_pos).shape, False, tl.int1)
    for block in range(first_key // size, last_key // size + 1):
        seen |= (tl.reshape(names(blocks, block), q_pos.shape) != 0) & (k_pos >= block * size) & (k_pos - block * size < size)
    return seen


@triton.jit
def selection_state(site, q_pos, first_key, last_key):
    """The state of one block of scores, by the `key_blocks` hooks alone."""
    state = tl.cast(WHOLE, tl.int32)
    for function, extra in zip(site.hooks.key_blocks, site.extras):
        if function is not None:
            blocks, size = named_blocks(function, site, q_pos, extra)
            some, each = tl.zeros((q_pos.numel,), tl.int32), tl.full((q_pos.numel,), 1, tl.int32)
            for block in range(first_key // size, last_key // size + 1):
                some, each = some | names(blocks, block), each & names(blocks, block)
            state = tl.minimum(state, tl.max(some) + tl.min(each))
    return state


@triton.jit
def weighted(site, x, q_pos, k_pos, seen=None):
    for function, extra in zip(site.hooks.weight, site.extras):
        if function is not None:
            x *= at_pairs(function, site, q_pos, k_pos, extra, tl.float32)
    # A hook need not be finite where the mask hides it.
    return x if seen is None or len(site.hooks.weight) == 0 else tl.where(seen, x, 0.0)


@triton.jit
def transformed(functions, site, x, position, D: tl.constexpr):
    """Rows of a tensor after their hooks, with zeros in the channels that pad the tile."""
    if len(functions) > 0:
        channel = tl.arange(0, x.shape[1])[None, :]
        if D == x.shape[1]:
            x = chain(functions, site, x.to(tl.float32), position, channel, AXES=1)
        else:
            x = chain(functions, site, x.to(tl.float32), position, tl.minimum(channel, D - 1), AXES=1)
            x = tl.where(channel < D, x, 0.0)
    return x


@triton.constexpr_function
def unit_of(hooks):
    """Plain scores are kept times log2(e), which folds into their scale. A hook's stay as they are:
    it may return a huge stand-in for minus infinity, which must cancel exactly."""
    return 1.0 if hooks.score else LOG2E


@triton.jit
def power(site, x):
    return tl.exp(x) if len(site.hooks.score) > 0 else tl.exp2(x)


# Addresses


@triton.constexpr_function
def padded(channels):
    return max(triton.next_power_of_2(channels), 16)


@triton.jit
def sequence_of(side, batch):
    starts, longest = side
    if starts is None:
        return Sequence(batch, 0, longest)
    else:
        start = tl.load(starts + batch)
        return Sequence(batch, start, tl.minimum(tl.load(starts + batch + 1) - start, longest))


@triton.jit
def first_slot(side, sequence, BLOCK: tl.constexpr):
    """Numbers the blocks of all sequences, so that a workspace can have a slot for each."""
    if side[0] is None:
        return sequence.batch.to(tl.int64) * tl.cdiv(side[1], BLOCK)
    else:
        return (sequence.start // BLOCK + sequence.batch).to(tl.int64)


@triton.jit
def row_pointers(tensor, sequence, head, first, ROWS: tl.constexpr):
    start = sequence.batch.to(tl.int64) * tensor[1] + head.to(tl.int64) * tensor[2]
    return tensor[0] + start + (sequence.start + first).to(tl.int64) * tensor[3] + tl.arange(0, ROWS) * tensor[3]


@triton.jit
def block_of(tensor, sequence, head, first, ROWS: tl.constexpr, D: tl.constexpr):
    channel = tl.arange(0, padded(D))[None, :]
    inside = (first + tl.arange(0, ROWS))[:, None] < sequence.length
    if D < padded(D):
        inside &= channel < D
    return row_pointers(tensor, sequence, head, first, ROWS)[:, None] + channel * tensor[4], inside


@triton.jit
def load_block(tensor, sequence, head, first, ROWS: tl.constexpr, D: tl.constexpr):
    pointers, inside = block_of(tensor, sequence, head, first, ROWS, D)
    return tl.load(pointers, mask=inside, other=0.0)


@triton.jit
def store_block(tensor, sequence, head, first, x, D: tl.constexpr):
    pointers, inside = block_of(tensor, sequence, head, first, x.shape[0], D)
    tl.store(pointers, x, mask=inside)


@triton.jit
def positions(first, length, SIZE: tl.constexpr):
    """Past the end of the sequence they repeat the last, so that a hook can index a table."""
    return tl.minimum(first + tl.arange(0, SIZE), length - 1)


# Wide heads. Rows that would not fit a program are not held: a product reads them again in steps of
# channels, and neighbouring programs each sum one piece of the result's channels.
PIECE = tl.constexpr(256)  # runtime/attention/Engine.h has it too
CHANNEL_STEP = tl.constexpr(64)


class Rows(NamedTuple):
    """A block of a wide tensor, not yet loaded."""
    pointers: tl.tensor
    stride: tl.tensor
    inside: tl.tensor


@triton.jit
def row_and_channel(D: tl.constexpr, WIDE: tl.constexpr, LAST_FIRST: tl.constexpr = False):
    """A program's row of blocks, and where its piece of `D` channels starts."""
    index = tl.num_programs(0) - 1 - tl.program_id(0) if LAST_FIRST else tl.program_id(0)
    return (index // triton.cdiv(D, PIECE), index % triton.cdiv(D, PIECE) * PIECE) if WIDE else (index, None)


@triton.jit
def rows_of(tensor, sequence, head, first, ROWS: tl.constexpr, D: tl.constexpr, WIDE: tl.constexpr):
    if WIDE:
        return Rows(row_pointers(tensor, sequence, head, first, ROWS)[:, None], tensor[4],
                    (first + tl.arange(0, ROWS))[:, None] < sequence.length)
    else:
        return load_block(tensor, sequence, head, first, ROWS, D)


@triton.jit
def channels_of(rows, start, WIDTH: tl.constexpr, D: tl.constexpr):
    channel = start + tl.arange(0, WIDTH)[None, :]
    return rows.pointers + channel * rows.stride, rows.inside & (channel < D)


@triton.jit
def piece_of(rows, start, D: tl.constexpr, WIDTH: tl.constexpr = PIECE):
    if start is None:
        return rows
    else:
        return tl.load(*channels_of(rows, start, WIDTH, D), other=0.0)


@triton.jit
def store_piece(tensor, sequence, head, first, start, x, D: tl.constexpr):
    if start is None:
        store_block(tensor, sequence, head, first, x, D)
    else:
        pointers, inside = channels_of(rows_of(tensor, sequence, head, first, x.shape[0], D, True), start, PIECE, D)
        tl.store(pointers, x, mask=inside)


@triton.jit
def products(a, b, D: tl.constexpr):
    """Of each row of `a` with each row of `b`."""
    if isinstance(a, tl.tensor):
        return tl.dot(a, b.T)
    else:
        acc = tl.zeros((a.inside.numel, b.inside.numel), tl.float32)
        for start in range(0, D, CHANNEL_STEP):
            acc = tl.dot(piece_of(a, start, D, CHANNEL_STEP), piece_of(b, start, D, CHANNEL_STEP).T, acc)
        return acc


# Plans. `lists` is `(pointer, slots for each head, columns)`. A slot holds two counts, the whole
# blocks from the front, and the edge blocks from the back.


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
    """For a selection, or a mask that reads tensors: evaluates it on each block that intervals leave in doubt."""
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
            limit = None
            if len(hooks.key_blocks) > 0:
                m, n = positions(row * ROWS, down.length, ROWS), positions(column * COLUMNS, across.length, COLUMNS)
                q_pos, k_pos = (n, m) if BY_KEYS else (m, n)
                limit = state
                if state != HIDDEN:
                    limit = selection_state(site, q_pos, tl.min(k_pos), tl.max(k_pos))
                state = tl.where(limit == HIDDEN, limit, state)
            if state == EDGE:
                state = inspect(site, row * ROWS, down.length, column, across.length, ROWS, COLUMNS, BY_KEYS)
            tl.store(slot + column, state if limit is None else tl.minimum(state, limit))


@triton.jit(do_not_specialize=["lists", "row_side", "column_side", "batches", "heads"])
def plan(lists, states, row_side, column_side, batches, heads, extras,
         ROWS: tl.constexpr, COLUMNS: tl.constexpr, BY_KEYS: tl.constexpr, HOOKS: tl.constexpr):
    """Lists the blocks of each row. Rows are queries, or keys if BY_KEYS."""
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
                if states is None:
                    state = estimate(site, row * ROWS, down.length, column, across.length, ROWS, COLUMNS, BY_KEYS)
                    # Intervals say little about branches, floats and bits.
                    top, left = tl.arange(0, 1)[:, None] + row, column[None, :]
                    if not is_boundable(visible(site, top, left, BY_KEYS), top, left):
                        for one in range(first, tl.minimum(first + SURVEYED, end)):
                            if tl.sum(tl.where(column == one, state, 0)) == EDGE:
                                state = tl.where(column == one, inspect(site, row * ROWS, down.length, one, across.length,
                                                                        ROWS, COLUMNS, BY_KEYS), state)
                else:
                    found = slot_of((states, lists[1], lists[2]), site, row_side, down, row, ROWS)
                    state = tl.load(found + column, mask=column < end).to(tl.int32)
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
def route_of(lists, site, side, sequence, row, column_length, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """A list of blocks, and the ranges of steps that visit its whole ones and its edges."""
    if lists is None:
        wholes = column_length // COLUMNS
        return None, (0, wholes), (wholes, tl.cdiv(column_length, COLUMNS))
    else:
        slot = slot_of(lists, site, side, sequence, row, ROWS)
        return slot + 2, (0, tl.load(slot)), (lists[2] - tl.load(slot + 1), lists[2])


@triton.jit
def start_of(route, step, COLUMNS: tl.constexpr):
    return (step if route[0] is None else tl.load(route[0] + step)) * COLUMNS


@triton.jit(do_not_specialize=["lists", "q_side", "k_side"])
def draw_plan(picture, lists, q_side, k_side, extras, BM: tl.constexpr, BN: tl.constexpr, HOOKS: tl.constexpr):
    """Marks the blocks that `forward` visits, in a tensor of zeros."""
    row, site = tl.program_id(0), Site(Hooks(*HOOKS), extras, tl.program_id(2), tl.program_id(1))
    queries, keys = sequence_of(q_side, site.batch), sequence_of(k_side, site.batch)
    route = route_of(lists, site, q_side, queries, row, keys.length, BM, BN)
    for stage in tl.static_range(2):
        for step in range(route[1 + stage][0], route[1 + stage][1]):
            cell = row_pointers(picture, queries, site.head, row, 1) + start_of(route, step, 1) * picture[4]
            tl.store(cell, WHOLE - stage)


# Forward


@triton.jit
def absorb(site, state, product, scale, q_pos, k_pos, seen):
    """One step of the online softmax. Gives the block's weights, and the state to add them to."""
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
        p = power(site, x - new_peak[:, None])
        decay = power(site, peak - new_peak)
        acc, peak, total = acc * decay[:, None], new_peak, total * decay + tl.sum(p, 1)
    return weighted(site, p, q_pos, k_pos, seen), (acc, peak, total)


@triton.jit
def empty_state(ROWS: tl.constexpr, DV: tl.constexpr):
    return tl.zeros((ROWS, padded(DV)), tl.float32), tl.full((ROWS,), LOWEST, tl.float32), tl.zeros((ROWS,), tl.float32)


@triton.jit
def sink_logit(function, site, q_pos, extra):
    logit = tl.broadcast_to(tl.cast(function(site.batch, site.head, q_pos, extra), tl.float32), q_pos.shape)
    assert_pointwise(logit, (q_pos,), 1, MIXES)
    return logit * unit_of(site.hooks)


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
def columns_of(site, rows, first, length, SIZE: tl.constexpr, AT_EDGE: tl.constexpr, BY_KEYS: tl.constexpr = False):
    """The positions of a block's columns, and at an edge which of its scores are seen."""
    n = (first + tl.arange(0, SIZE))[None, :]
    if not AT_EDGE:
        return n, None
    else:
        inside, seen = tl.minimum(n, length - 1), n < length
        for function, extra in zip(site.hooks.mask, site.extras):
            if function is not None:
                shown = shows(function, site, rows, inside, extra, BY_KEYS)
                # Only an index must stay inside. Positions that keep counting are cheaper to compare.
                if not depends_on(shown, inside, through_memory=True):
                    shown = shows(function, site, rows, n, extra, BY_KEYS)
                seen &= shown
        for function, extra in zip(site.hooks.key_blocks, site.extras):
            if function is not None:
                if BY_KEYS:
                    seen &= selected(function, site, inside, rows, tl.min(rows), tl.max(rows), extra)
                else:
                    seen &= selected(function, site, rows, n, first, tl.minimum(first + SIZE, length) - 1, extra)
        return inside, seen


@triton.jit
def add_values(acc, p, v_block):
    if v_block.dtype.is_fp8():
        # Some chips keep few bits in a sum of such products, too few to carry along a whole row.
        return tl.fma(tl.dot((p * FP8_LIFT).to(v_block.dtype), v_block), 1 / FP8_LIFT, acc)
    else:
        return tl.dot(p.to(v_block.dtype), v_block, acc)


@triton.jit(do_not_specialize=["lse", "lists", "q_side", "k_side"])
def forward(q, k, v, out, lse, lists, q_side, k_side, group, scale, extras,
            D: tl.constexpr, DV: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, HOOKS: tl.constexpr):
    # Under most masks the last rows see the most keys, and long programs should start first.
    WIDE: tl.constexpr = max(D, DV) > PIECE
    row, channel = row_and_channel(DV, WIDE, LAST_FIRST=True)
    site = Site(Hooks(*HOOKS), extras, tl.program_id(2), tl.program_id(1))
    queries, keys = sequence_of(q_side, site.batch), sequence_of(k_side, site.batch)
    if q_side[0] is None or row * BM < queries.length:
        route = route_of(lists, site, q_side, queries, row, keys.length, BM, BN)
        q_block = rows_of(q, queries, site.head, row * BM, BM, D, WIDE)
        q_pos, kv_head = positions(row * BM, queries.length, BM)[:, None], site.head // group
        state = empty_state(BM, PIECE if WIDE else DV)
        for at_edge in tl.static_range(2):
            for step in range(route[1 + at_edge][0], route[1 + at_edge][1]):
                first = start_of(route, step, BN)
                product = products(q_block, rows_of(k, keys, kv_head, first, BN, D, WIDE), D)
                k_pos, seen = columns_of(site, q_pos, first, keys.length, BN, at_edge)
                p, state = absorb(site, state, product, scale, q_pos, k_pos, seen)
                v_block = piece_of(rows_of(v, keys, kv_head, first, BN, DV, WIDE), channel, DV)
                state = add_values(state[0], p, v_block), state[1], state[2]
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


# Backward. `notes` is `(levels, details, slots for each head)`, and a slot has PAD queries. A query's
# level is what its scores are measured against. `details` has three planes for each head:
DELTA = tl.constexpr(0)  # The query's output times the output's gradient.
SHIFT = tl.constexpr(1)  # For a coarse query, its largest score, which the level then leaves out. Otherwise 0.
SHIFTED = tl.constexpr(2)  # At a sequence's first query: whether any of them has a shift.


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
def weights_again(site, product, level, shifts, has_shifts, scale, q_pos, k_pos):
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
        p = tl.exp(z - level)
    else:
        # No level is large, so the product need not be rounded first.
        p = tl.exp2(tl.fma(product, scale * LOG2E, level * -1.0))
    return x, y, p


@triton.jit
def differentiate(site, product, d_weights, level, delta, shifts, has_shifts, scale, q_pos, k_pos, seen):
    """A block's weights, and the gradient of its scaled scores."""
    hooks = site.hooks
    x, y, p = weights_again(site, product, level, shifts, has_shifts, scale, q_pos, k_pos)
    shown = p if seen is None else tl.where(seen, p, 0.0)
    d_p = weighted(site, d_weights, q_pos, k_pos, seen)
    d_x = gradient(p, x, d_p) if len(hooks.activation) > 0 else gradient(y, x, shown * (d_p - delta))
    # A hook may have no finite slope where the mask hides it.
    if seen is not None and len(hooks.score) + len(hooks.activation) > 0:
        d_x = tl.where(seen, d_x, 0.0)
    return weighted(site, shown, q_pos, k_pos, seen), d_x


@triton.jit
def load_notes(notes, q_side, queries, head, at, PAD: tl.constexpr):
    """The levels and deltas of some queries, and the pointers to their shifts."""
    if notes is None:
        return None, None, None
    else:
        return (tl.load(note_at(notes, q_side, queries, head, PAD) + at),
                tl.load(note_at(notes, q_side, queries, head, PAD, DELTA) + at),
                note_at(notes, q_side, queries, head, PAD, SHIFT) + at)


@triton.jit
def any_shifts(notes, q_side, queries, head, PAD: tl.constexpr):
    if notes is None:
        return False
    else:
        return tl.load(note_at(notes, q_side, queries, head, PAD, SHIFTED), mask=queries.length > 0) != 0


@triton.jit(do_not_specialize=["lists", "q_side", "k_side"])
def backward_queries(q, k, v, d_out, d_q, notes, lists, q_side, k_side, group, scale, extras, D: tl.constexpr,
                     DV: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, PAD: tl.constexpr, HOOKS: tl.constexpr):
    WIDE: tl.constexpr = max(D, DV) > PIECE
    row, channel = row_and_channel(D, WIDE, LAST_FIRST=True)
    site = Site(Hooks(*HOOKS), extras, tl.program_id(2), tl.program_id(1))
    queries, keys = sequence_of(q_side, site.batch), sequence_of(k_side, site.batch)
    if q_side[0] is None or row * BM < queries.length:
        route = route_of(lists, site, q_side, queries, row, keys.length, BM, BN)
        q_block = rows_of(q, queries, site.head, row * BM, BM, D, WIDE)
        d_block = rows_of(d_out, queries, site.head, row * BM, BM, DV, WIDE)
        level, delta, shifts = load_notes(notes, q_side, queries, site.head, row * BM + tl.arange(0, BM)[:, None], PAD)
        has_shifts = any_shifts(notes, q_side, queries, site.head, PAD)
        q_pos, kv_head = positions(row * BM, queries.length, BM)[:, None], site.head // group
        acc = tl.zeros((BM, PIECE if WIDE else padded(D)), tl.float32)
        for at_edge in tl.static_range(2):
            for step in range(route[1 + at_edge][0], route[1 + at_edge][1]):
                first = start_of(route, step, BN)
                k_block = rows_of(k, keys, kv_head, first, BN, D, WIDE)
                product = products(q_block, k_block, D)
                d_weights = products(d_block, rows_of(v, keys, kv_head, first, BN, DV, WIDE), DV)
                k_pos, seen = columns_of(site, q_pos, first, keys.length, BN, at_edge)
                _, d_x = differentiate(site, product, d_weights, level, delta, shifts, has_shifts, scale, q_pos,
                                       k_pos, seen)
                acc = tl.dot(d_x.to(q[0].dtype.element_ty), piece_of(k_block, channel, D), acc)
        store_piece(d_q, queries, site.head, row * BM, channel, acc * scale, D)


@triton.jit(do_not_specialize=["lists", "q_side", "k_side"])
def backward_keys(q, k, v, d_out, d_k, d_v, notes, lists, q_side, k_side, group, scale, extras, D: tl.constexpr,
                  DV: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, PAD: tl.constexpr, HOOKS: tl.constexpr):
    """Works on transposed scores, so that they feed the next products from registers. `d_k` or `d_v` may be None."""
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
            route = route_of(lists, site, k_side, keys, row, queries.length, BN, BM)
            has_shifts = any_shifts(notes, q_side, queries, site.head, PAD)
            for at_edge in tl.static_range(2):
                for step in range(route[1 + at_edge][0], route[1 + at_edge][1]):
                    first = start_of(route, step, BM)
                    q_block = rows_of(q, queries, site.head, first, BM, D, WIDE)
                    product = products(k_block, q_block, D)
                    d_block = rows_of(d_out, queries, site.head, first, BM, DV, WIDE)
                    d_weights = products(v_block, d_block, DV)
                    level, delta, shifts = load_notes(notes, q_side, queries, site.head,
                                                      first + tl.arange(0, BM)[None, :], PAD)
                    q_pos, seen = columns_of(site, k_pos, first, queries.length, BM, at_edge, BY_KEYS=True)
                    p, d_x = differentiate(site, product, d_weights, level, delta, shifts, has_shifts, scale,
                                           q_pos, k_pos, seen)
                    p, d_x = p.to(q[0].dtype.element_ty), d_x.to(q[0].dtype.element_ty)
                    if d_v is not None:
                        v_acc = tl.dot(p, piece_of(d_block, channel, DV), v_acc)
                    if d_k is not None:
                        k_acc = tl.dot(d_x, piece_of(q_block, channel, D), k_acc)
        if d_k is not None:
            store_piece(d_k, keys, kv_head, row * BN, channel, k_acc * scale, D)
        if d_v is not None:
            store_piece(d_v, keys, kv_head, row * BN, channel, v_acc, DV)


# Gradients of extras. `PATHS` leads to each tensor that gets one, and `sums` has `(pointer, elements)` for
# each. Many programs add to one element, and integers give the same sum in any order. So a sum is a
# fixed-point number that holds any float32: plane `i` counts units of 2 ** (32 * i - 149), and no
# carry leaves it. One more plane counts infinities, the negative ones in its upper half.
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
        level, delta, shifts = load_notes(notes, q_side, queries, site.head, at, PAD)
        has_shifts = any_shifts(notes, q_side, queries, site.head, PAD)
        q_pos, kv_head = positions(row * BM, queries.length, BM)[:, None], site.head // group
        for function, extra in zip(hooks.sink, extras):
            if function is not None:
                logit = sink_logit(function, site, q_pos, extra)
                shift = tl.load(shifts) * (1.0 if len(hooks.score) > 0 else tl.abs(scale) * LOG2E)
                learn(site, sums, PATHS, logit, power(site, logit - shift - level) * delta * (-1 / unit_of(hooks)))
        for at_edge in tl.static_range(2):
            for step in range(route[1 + at_edge][0], route[1 + at_edge][1]):
                first = start_of(route, step, BN)
                product = products(q_block, rows_of(k, keys, kv_head, first, BN, D, WIDE), D)
                d_weights = products(d_block, rows_of(v, keys, kv_head, first, BN, DV, WIDE), DV)
                k_pos, seen = columns_of(site, q_pos, first, keys.length, BN, at_edge)
                live = at < queries.length if seen is None else seen & (at < queries.length)
                _, y, p = weights_again(site, product, level, shifts, has_shifts, scale, q_pos, k_pos)
                factor = weighted(site, tl.full(p.shape, 1.0, tl.float32), q_pos, k_pos)
                learn(site, sums, PATHS, factor, tl.where(live, p * d_weights, 0.0))
                if len(hooks.activation) > 0:
                    learn(site, sums, PATHS, p, tl.where(live, d_weights * factor, 0.0))
                else:
                    learn(site, sums, PATHS, y, tl.where(live, p * (d_weights * factor - delta), 0.0))


# Decoding. A program's rows are the new tokens of all the query heads that share its key head.
# `cache` is `(table, its stride, lengths, their stride, the most tokens that the table can hold)`.


@triton.jit
def decode_rows(hooks, extras, cache, batch, kv_head, first, group, tokens, ROWS: tl.constexpr):
    row = first + tl.arange(0, ROWS)[:, None]
    live = row < group * tokens
    row = tl.minimum(row, group * tokens - 1)
    length = tl.clamp(tl.load(cache[2] + batch * cache[3]), 0, cache[4])
    site = Site(hooks, extras, batch, kv_head * group + row // tokens)
    return site, row % tokens, tl.maximum(length - tokens + row % tokens, 0), live, length


@triton.jit
def token_pointers(tensor, site, token):
    return tensor[0] + site.batch.to(tl.int64) * tensor[1] + site.head.to(tl.int64) * tensor[2] + token * tensor[3]


@triton.jit
def store_tokens(out, lse, site, token, q_pos, live, state, DV: tl.constexpr):
    result, log_total = finish(site, state, q_pos, DV)
    channel = tl.arange(0, padded(DV))[None, :]
    tl.store(token_pointers(out, site, token) + channel * out[4], result, mask=live & (channel < DV))
    if lse is not None:
        tl.store(token_pointers(lse, site, token), log_total, mask=live)


@triton.jit
def visible_blocks(site, q_pos, length, BN: tl.constexpr):
    """The range of blocks outside which the mask surely hides every key from every row."""
    first, last = 0, tl.cdiv(length, BN)
    if len(site.hooks.mask) > 0:
        head, top = tl.min(site.head), tl.min(q_pos)
        last_head, bottom, end = tl.max(site.head), tl.max(q_pos), last
        first, last = end, 0
        for start in range(0, end, SURVEYED):
            block = start + tl.arange(0, SURVEYED)[None, :]
            left = tl.minimum(block * BN, length - 1)
            seen = visible(Site(site.hooks, site.extras, site.batch, head), tl.full((1, 1), top, tl.int32), left)
            _, sometimes = bounds(seen, (head, last_head), (top, bottom), (left, tl.minimum(left + BN, length) - 1))
            first = tl.minimum(first, tl.min(tl.where(sometimes, block, end)))
            last = tl.maximum(last, tl.max(tl.where(sometimes & (block < end), block + 1, 0)))
    return first, last


@triton.jit
def load_pages(functions, site, pages, page, n, length, dtype: tl.constexpr, D: tl.constexpr, PAGE: tl.constexpr,
               START: tl.constexpr = 0):
    """The channels from `START` to `D`."""
    channel = tl.arange(START, START + padded(D - START))[None, :]
    rows = pages[0] + site.head.to(tl.int64) * pages[2] + (page.to(tl.int64) * pages[1] + n % PAGE * pages[3])
    inside = n[:, None] < length
    x = tl.load(rows[:, None] + channel * pages[4], other=0.0,
                mask=inside & (channel < D) if D - START < channel.numel else inside)
    if len(functions) > 0:
        x = tl.where(inside, transformed(functions, site, x, tl.minimum(n, length - 1)[:, None], D), 0.0)
    return x.to(dtype)


@triton.constexpr_function
def front_of(channels):
    """A wide row is held as two tiles, the first of this many channels: 576 are 512 and 64, not 1024."""
    return channels if channels <= PIECE else 1 << channels.bit_length() - 1


@triton.jit
def halves(x):
    return tl.split(tl.permute(tl.reshape(x, (x.shape[0], 2, x.shape[1] // 2)), (0, 2, 1)))


@triton.jit
def cut(x, D: tl.constexpr):
    """Padded rows as their front, and their tail or None."""
    if front_of(D) == D:
        return x, None
    else:
        front, tail = halves(x)
        for _ in tl.static_range((front_of(D) // padded(D - front_of(D))).bit_length() - 1):
            tail = halves(tail)[0]
        return front, tail


@triton.jit
def load_keys(site, k, page, n, length, dtype: tl.constexpr, D: tl.constexpr, PAGE: tl.constexpr):
    if front_of(D) == D or len(site.hooks.key) > 0:
        return cut(load_pages(site.hooks.key, site, k, page, n, length, dtype, D, PAGE), D)
    else:
        return (load_pages((), site, k, page, n, length, dtype, front_of(D), PAGE),
                load_pages((), site, k, page, n, length, dtype, D, PAGE, front_of(D)))


@triton.jit(do_not_specialize=["lse", "cache", "splits"])
def decode(q, k, v, out, lse, cache, parts, group, tokens, splits, scale, extras, D: tl.constexpr, DV: tl.constexpr,
           PAGE: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, HOOKS: tl.constexpr):
    """Up to `splits` programs take equal shares of the keys, and leave their states in `parts`. `v` is None
    where the values are the front of the keys."""
    hooks, kv_head, batch = Hooks(*HOOKS), tl.program_id(0), tl.program_id(2)
    split, first_row = tl.program_id(1) % splits, tl.program_id(1) // splits * BM
    site, token, q_pos, live, length = decode_rows(hooks, extras, cache, batch, kv_head, first_row, group, tokens, BM)
    if not has_share(split, length):
        return
    channel = tl.arange(0, padded(D))[None, :]
    q_block = tl.load(token_pointers(q, site, token) + channel * q[4], mask=channel < D, other=0.0)
    if length > 0:
        q_block = transformed(hooks.query, site, q_block, q_pos, D).to(q_block.dtype)
    q_block, q_tail = cut(q_block, D)
    first, last = visible_blocks(site, q_pos, length, BN)
    share = tl.maximum(tl.cdiv(tl.maximum(last - first, 0), splits), tl.cdiv(LEAST_SHARE, BN))
    kv_site, state = Site(hooks, extras, batch, kv_head), empty_state(BM, DV)
    for block in range(first + split * share, tl.minimum(first + (split + 1) * share, last)):
        if len(hooks.key_blocks) == 0 or selection_state(site, q_pos, block * BN, tl.minimum(block * BN + BN, length) - 1) != HIDDEN:
            n = block * BN + tl.arange(0, BN)
            page = tl.load(cache[0] + batch.to(tl.int64) * cache[1] + n // PAGE, mask=n < length, other=0)
            k_block, k_tail = load_keys(kv_site, k, page, n, length, q_block.dtype, D, PAGE)
            product = tl.dot(q_block, k_block.T)
            if k_tail is not None:
                product = tl.dot(q_tail, k_tail.T, product)
            k_pos, seen = columns_of(site, q_pos, block * BN, length, BN, True)
            p, state = absorb(site, state, product, scale, q_pos, k_pos, seen)
            v_block = k_block if v is None else load_pages(hooks.value, kv_site, v, page, n, length, q_block.dtype, DV, PAGE)
            state = tl.dot(p.to(v_block.dtype), v_block, state[0]), state[1], state[2]
    if parts is None:
        store_tokens(out, lse, site, token, q_pos, live, state, DV)
    else:
        at = part_index(site, token, group, tokens, splits) + split
        tl.store(parts[0] + at * padded(DV) + tl.arange(0, padded(DV))[None, :], state[0], mask=live)
        tl.store(parts[1] + at, state[1][:, None], mask=live)
        tl.store(parts[2] + at, state[2][:, None], mask=live)


@triton.jit
def has_share(split, length):
    return split * LEAST_SHARE < tl.maximum(length, 1)


@triton.jit
def part_index(site, token, group, tokens, splits):
    return ((site.batch.to(tl.int64) * tl.num_programs(0) * group + site.head) * tokens + token) * splits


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


@triton.jit(do_not_specialize=["lse", "cache", "splits"])
def merge_splits(out, lse, cache, parts, group, tokens, splits, extras, DV: tl.constexpr, CHUNK: tl.constexpr,
                 HOOKS: tl.constexpr):
    site, token, q_pos, live, length = decode_rows(Hooks(*HOOKS), extras, cache, tl.program_id(2), tl.program_id(0),
                                                   tl.program_id(1), group, tokens, 1)
    state = empty_state(1, DV)
    for first in range(0, splits, CHUNK):
        split = first + tl.arange(0, CHUNK)[:, None]
        at = part_index(site, token, group, tokens, splits) + split
        state = merge_chunk(site, state, parts, at, (split < splits) & has_share(split, length), DV)
    store_tokens(out, lse, site, token, q_pos, live, state, DV)


# A serving step. `step` is `(starts, sequences, the tokens that q can hold)`. An item of work is one block
# of a sequence's rows against one split of its keys, and each key head has the same items. `agenda` has
# three vectors, with an entry for each sequence and one more:
ITEMS = tl.constexpr(0)  # The number of its first item.
PARTS = tl.constexpr(1)  # The same, counting only the items that leave a state to merge.
SPLITS = tl.constexpr(2)
LISTED = tl.constexpr(256)  # sequences that are read at a time


@triton.jit
def scores_read_head(hooks, extras):
    """Unless they do, a block's rows can belong to several heads, and a hook still gets one."""
    head, origin = tl.program_id(0) * 0, tl.zeros((16, 1), tl.int32)
    site = Site(hooks, extras, tl.program_id(1) * 0, head)
    x = chain(hooks.score, site, tl.zeros((16, 16), tl.float32), origin, origin.T)
    x = weighted(site, chain(hooks.activation, site, x, origin, origin.T), origin, origin.T)
    return depends_on(x, head) or mask_reads(site)[1]


@triton.jit
def new_tokens(step, cache, batch, group, BM: tl.constexpr, apart):
    """Where a sequence's new tokens start in q, how many they are, its length, and its blocks of rows."""
    exists = batch < step[1]
    start = tl.clamp(tl.load(step[0] + batch, mask=exists, other=0), 0, step[2])
    tokens = tl.clamp(tl.load(step[0] + batch + 1, mask=exists, other=0), start, step[2]) - start
    length = tl.clamp(tl.load(cache[2] + batch * cache[3], mask=exists, other=0), 0, cache[4])
    return start, tokens, length, group * tl.cdiv(tokens, BM) if apart else tl.cdiv(group * tokens, BM)


@triton.jit(do_not_specialize=["agenda", "step", "cache", "programs"])
def plan_step(agenda, step, cache, group, programs, extras, BM: tl.constexpr, HOOKS: tl.constexpr):
    """Splits the keys of each sequence that is longer than an even share of all the work. That adds at most
    `programs` items, and at most twice as many leave a state."""
    apart = scores_read_head(Hooks(*HOOKS), extras)
    work, items, parts = tl.cast(0, tl.int64), 0, 0
    for first in range(0, step[1], LISTED):
        _, _, length, blocks = new_tokens(step, cache, first + tl.arange(0, LISTED), group, BM, apart)
        work += tl.sum(blocks.to(tl.int64) * length)
    share = tl.maximum(tl.cdiv(work, programs), LEAST_SHARE)
    for first in range(0, step[1] + 1, LISTED):
        batch = first + tl.arange(0, LISTED)
        _, _, length, blocks = new_tokens(step, cache, batch, group, BM, apart)
        splits = tl.maximum(tl.cdiv(length, share), 1).to(tl.int32)
        own, merged = blocks * splits, tl.where(splits > 1, blocks * splits, 0)
        tl.store(agenda[ITEMS] + batch, items + tl.cumsum(own) - own, mask=batch <= step[1])
        tl.store(agenda[PARTS] + batch, parts + tl.cumsum(merged) - merged, mask=batch <= step[1])
        tl.store(agenda[SPLITS] + batch, splits, mask=batch <= step[1])
        items, parts = items + tl.sum(own), parts + tl.sum(merged)


@triton.jit
def locate(firsts, sequences, number):
    """The sequence that has the item of this number, and the item's number in it."""
    batch = -1
    for first in range(0, sequences, LISTED):
        at = first + tl.arange(0, LISTED)
        batch += tl.sum((tl.load(firsts + at, mask=at < sequences, other=number + 1) <= number).to(tl.int32))
    return batch, number - tl.load(firsts + batch)


@triton.jit
def step_rows(block, row, group, tokens, BM: tl.constexpr, apart):
    """The member of the group and the token of some rows of a block, and which of them exist. Blocks count
    from the last tokens, which see the most keys and so should start first."""
    if apart:
        token = (tl.cdiv(tokens, BM) - 1 - block // group) * BM + row
        return block % group + 0 * row, tl.minimum(token, tokens - 1), token < tokens
    else:
        index = (tl.cdiv(group * tokens, BM) - 1 - block) * BM + row
        inside = tl.minimum(index, group * tokens - 1)
        return inside % group, inside // group, index < group * tokens


@triton.jit
def whole_run(site, q_pos, first, last, length, BN: tl.constexpr):
    """The last run of blocks from `first` to `last` in which every row surely sees every key."""
    last = tl.maximum(tl.minimum(last, length // BN), first)
    start, end = first, first if len(site.hooks.key_blocks) > 0 else last
    if len(site.hooks.mask) > 0 and len(site.hooks.key_blocks) == 0:
        top, bottom, after_gap, end = tl.min(q_pos), tl.max(q_pos), first, first
        for chunk in range(first, last, SURVEYED):
            block = chunk + tl.arange(0, SURVEYED)[None, :]
            left = tl.minimum(block, last - 1) * BN
            always, _ = bounds(visible(site, tl.full((1, 1), top, tl.int32), left), (top, bottom), (left, left + BN - 1))
            always &= block < last
            found = tl.max(tl.where(always, block + 1, 0))
            if found > 0:
                start, end = tl.max(tl.where(~always & (block < found), block + 1, after_gap)), found
            after_gap = tl.max(tl.where(always, after_gap, block + 1))
    return start, end


@triton.jit
def attend_pages(site, kv_head, state, q_block, q_tail, k, v, cache, n, length, scale, q_pos, k_pos, seen,
                 D: tl.constexpr, DV: tl.constexpr, PAGE: tl.constexpr):
    """A key whose `n` is `length` or more is not read, nor is its entry in the page table."""
    kv_site = Site(site.hooks, site.extras, site.batch, kv_head)
    page = tl.load(cache[0] + site.batch.to(tl.int64) * cache[1] + n // PAGE, mask=n < length, other=0)
    k_block, k_tail = load_keys(kv_site, k, page, n, length, q_block.dtype, D, PAGE)
    product = tl.dot(q_block, k_block.T)
    if k_tail is not None:
        product = tl.dot(q_tail, k_tail.T, product)
    p, state = absorb(site, state, product, scale, q_pos, k_pos, seen)
    v_block = k_block if v is None else load_pages(site.hooks.value, kv_site, v, page, n, length, q_block.dtype, DV, PAGE)
    return tl.dot(p.to(v_block.dtype), v_block, state[0]), state[1], state[2]


@triton.jit(do_not_specialize=["lse", "cache", "step", "agenda"])
def serve(q, k, v, out, lse, cache, step, agenda, parts, group, scale, extras, D: tl.constexpr, DV: tl.constexpr,
          PAGE: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, HOOKS: tl.constexpr):
    hooks, kv_head = Hooks(*HOOKS), tl.program_id(1)
    apart = scores_read_head(hooks, extras)
    if tl.program_id(0) >= tl.load(agenda[ITEMS] + step[1]):
        return
    batch, item = locate(agenda[ITEMS], step[1], tl.program_id(0))
    splits, row = tl.load(agenda[SPLITS] + batch), tl.arange(0, BM)[:, None]
    start, tokens, length, _ = new_tokens(step, cache, batch, group, BM, apart)
    member, token, live = step_rows(item // splits, row, group, tokens, BM, apart)
    q_pos, token = tl.maximum(length - tokens + token, 0), (start + token).to(tl.int64)
    rows = Site(hooks, extras, batch, kv_head * group + member)
    heads = tl.min(rows.head), tl.max(rows.head) + 1
    site = Site(hooks, extras, batch, heads[0])

    channel = tl.arange(0, padded(D))[None, :]
    q_block = tl.load(token_pointers(q, rows, token) + channel * q[4], mask=channel < D, other=0.0)
    if len(hooks.query) > 0 and length > 0:
        for head in range(heads[0], heads[1]):
            hooked = transformed(hooks.query, Site(hooks, extras, batch, head), q_block, q_pos, D)
            q_block = tl.where(rows.head == head, hooked.to(q_block.dtype), q_block)
    q_block, q_tail = cut(q_block, D)

    first, last = visible_blocks(site, q_pos, length, BN)
    share = tl.cdiv(tl.maximum(last - first, 0), splits)
    first, last = first + item % splits * share, tl.minimum(first + (item % splits + 1) * share, last)
    run, state = whole_run(site, q_pos, first, last, length, BN), empty_state(BM, DV)
    for block in range(run[0], run[1]):
        n = block * BN + tl.arange(0, BN)
        state = attend_pages(site, kv_head, state, q_block, q_tail, k, v, cache, n, length, scale, q_pos, n[None, :],
                             None, D, DV, PAGE)
    for index in range(first, last - (run[1] - run[0])):
        edge = tl.where(index < run[0], index, index + run[1] - run[0]) * BN
        k_pos, seen = columns_of(site, q_pos, edge, length, BN, True)
        is_read = tl.max(seen.to(tl.int32), 0)
        if tl.max(is_read) > 0:
            state = attend_pages(site, kv_head, state, q_block, q_tail, k, v, cache,
                                 tl.where(is_read > 0, edge + tl.arange(0, BN), length), length, scale, q_pos, k_pos,
                                 seen, D, DV, PAGE)

    if splits > 1:
        at = step_part(agenda, batch, item, row, BM)
        tl.store(parts[0] + at * padded(DV) + tl.arange(0, padded(DV))[None, :], state[0], mask=live)
        tl.store(parts[1] + at, state[1][:, None], mask=live)
        tl.store(parts[2] + at, state[2][:, None], mask=live)
    elif len(hooks.sink) + len(hooks.output) == 0:
        store_tokens(out, lse, rows, token, q_pos, live, state, DV)
    else:
        for head in range(heads[0], heads[1]):
            store_tokens(out, lse, Site(hooks, extras, batch, head), token, q_pos, live & (rows.head == head), state, DV)


@triton.jit
def step_part(agenda, batch, item, row, BM: tl.constexpr):
    return ((tl.load(agenda[PARTS] + batch) + item).to(tl.int64) * tl.num_programs(1) + tl.program_id(1)) * BM + row


@triton.jit(do_not_specialize=["lse", "cache", "step", "agenda"])
def merge_step(out, lse, cache, step, agenda, parts, group, extras, DV: tl.constexpr, BM: tl.constexpr,
               CHUNK: tl.constexpr, HOOKS: tl.constexpr):
    """A block has programs for each of its splits, and they deal out its rows."""
    hooks = Hooks(*HOOKS)
    apart = scores_read_head(hooks, extras)
    if tl.program_id(0) >= tl.load(agenda[PARTS] + step[1]):
        return
    batch, item = locate(agenda[PARTS], step[1], tl.program_id(0))
    splits = tl.load(agenda[SPLITS] + batch)
    start, tokens, length, _ = new_tokens(step, cache, batch, group, BM, apart)
    for row in range(item % splits + splits * tl.program_id(2), BM, splits * tl.num_programs(2)):
        member, token, live = step_rows(item // splits, row, group, tokens, BM, apart)
        if live:
            site, state = Site(hooks, extras, batch, tl.program_id(1) * group + member), empty_state(1, DV)
            for first in range(0, splits, CHUNK):
                split = first + tl.arange(0, CHUNK)[:, None]
                at = step_part(agenda, batch, item - item % splits + split, row, BM)
                state = merge_chunk(site, state, parts, at, split < splits, DV)
            one = tl.full((1, 1), token, tl.int32)
            store_tokens(out, lse, site, (start + one).to(tl.int64), tl.maximum(length - tokens + one, 0), live, state, DV)
