"""A serving step.

`step` is `(starts, sequences, the tokens that q can hold)`. An item of work is one block of a sequence's rows
against one split of its keys, and each key head has the same items. `agenda` has three vectors, with an entry
for each sequence and one more.
"""

from typing import NamedTuple

import triton
import triton.language as tl
from triton.language.extra.nereid import bounds, depends_on

from hooks import Hooks, Site, chain, columns_of, visible, weighted
from pages import LEAST_SHARE, add_page_values, load_queries, page_scores, places_of, store_tokens, visible_blocks, within
from plans import SURVEYED, mask_reads
from softmax import absorb, empty_state, merge_chunk
from tensors import declare_results, padded

ITEMS = tl.constexpr(0)  # The number of its first item.
PARTS = tl.constexpr(1)  # The same, counting only the items that leave a state to merge.
SPLITS = tl.constexpr(2)
LISTED = tl.constexpr(256)  # sequences that are read at a time
FIELDS = tl.constexpr(8)  # of a `Record`; runtime/attention/Schedule.cpp has it too
ALIGNED = tl.constexpr(16)  # A run of keys starts at a multiple of this, since a bulk copy is clipped at only one end.
SCATTERED = tl.constexpr(32)  # keys that are taken at a time, where only the mask can tell which may be read


class Record(NamedTuple):
    """An item's keys. Some row sees each of those from `low` up to `high`, and all rows see the whole blocks among
    them. Any others that are seen lie from `lowest` up to `highest`.

    Take blocks of 64, and queries 500 to 509 that see keys 0 to 3 and a window of 200. Then `low` is 304 and `high`
    is 510, blocks 5 and 6 are whole, and `lowest` is 0.
    """
    batch: tl.tensor
    item: tl.tensor
    lowest: tl.tensor
    low: tl.tensor
    whole_start: tl.tensor
    whole_end: tl.tensor
    high: tl.tensor
    highest: tl.tensor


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
def item_rows(hooks, extras, step, cache, batch, block, group, BM: tl.constexpr):
    """For a block of rows: what hooks of scores are told, what hooks of rows are, and each row's place in q, its
    position, and whether it exists. Last comes the sequence's length."""
    apart, first_head = scores_read_head(hooks, extras), tl.program_id(1) * group
    start, tokens, length, _ = new_tokens(step, cache, batch, group, BM, apart)
    member, token, live = step_rows(block, tl.arange(0, BM)[:, None], group, tokens, BM, apart)
    return (Site(hooks, extras, batch, first_head + block % group if apart else first_head),
            Site(hooks, extras, batch, first_head + member), (start + token).to(tl.int64),
            tl.maximum(length - tokens + token, 0), live, length)


@triton.jit
def record_of(records, hooks, extras):
    """Key heads share a record, unless the mask may differ between them."""
    kv_head = tl.program_id(1) if scores_read_head(hooks, extras) else 0
    return records + (tl.program_id(0).to(tl.int64) * tl.num_programs(1) + kv_head) * FIELDS


@triton.jit
def read_keys(site, q_pos, first, length, SIZE: tl.constexpr):
    """The positions of some keys, which of their scores are seen, and which of the keys are."""
    k_pos, seen = columns_of(site, q_pos, first, length, SIZE, True)
    return k_pos, seen, tl.max(seen.to(tl.int32), 0) > 0


@triton.jit(do_not_specialize=["records", "cache", "step", "agenda"])
def plan_items(records, cache, step, agenda, group, extras, BM: tl.constexpr, BN: tl.constexpr, HOOKS: tl.constexpr):
    """Does all the searching beforehand, so that `serve` finds its keys by arithmetic and can load them early."""
    hooks = Hooks(*HOOKS)
    if tl.program_id(0) >= tl.load(agenda[ITEMS] + step[1]) or (tl.program_id(1) > 0 and not scores_read_head(hooks, extras)):
        return
    batch, item = locate(agenda[ITEMS], step[1], tl.program_id(0))
    splits = tl.load(agenda[SPLITS] + batch)
    site, _, _, q_pos, _, length = item_rows(hooks, extras, step, cache, batch, item // splits, group, BM)
    first, last = visible_blocks(site, q_pos, length, BN)
    share = tl.cdiv(tl.maximum(last - first, 0), splits)
    first, last = tl.minimum(first + item % splits * share, last), tl.minimum(first + (item % splits + 1) * share, last)
    run = whole_run(site, q_pos, first, last, length, BN)
    has_run, low, high = run[0] < run[1], first * BN, tl.minimum(last * BN, length)
    lowest, highest = tl.where(has_run, run[0] * BN, high), 0
    for index in range(first, last - (run[1] - run[0])):
        edge = tl.where(index < run[0], index, index + run[1] - run[0]) * BN
        n, is_read = edge + tl.arange(0, BN), read_keys(site, q_pos, edge, length, BN)[2]
        lowest, highest = tl.minimum(lowest, tl.min(tl.where(is_read, n, lowest))), tl.maximum(highest, tl.max(tl.where(is_read, n + 1, 0)))
        if index < run[0]:
            low = tl.maximum(low, tl.max(tl.where(is_read, 0, n + 1)))
        else:
            high = tl.minimum(high, tl.min(tl.where(~is_read & (n > lowest), n, high)))
    low = tl.where(has_run, low, lowest)
    low = tl.where(low < high, tl.cdiv(low, ALIGNED) * ALIGNED, low)
    high = tl.maximum(high, low)
    found = Record(batch, item, lowest, low, tl.where(has_run, run[0], low // BN), tl.where(has_run, run[1], low // BN), high, highest)
    for field in tl.static_range(FIELDS):
        tl.store(record_of(records, hooks, extras) + field, found[field])


@triton.jit
def blocks_over(start, end, SIZE: tl.constexpr):
    return tl.where(start < end, tl.cdiv(end, SIZE) - start // SIZE, 0)


@triton.jit(do_not_specialize=["lse", "cache", "step", "agenda", "records"])
def serve(q, k, v, out, lse, cache, step, agenda, records, parts, group, scale, extras, D: tl.constexpr, DV: tl.constexpr,
          PAGE: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, HOOKS: tl.constexpr):
    """`transform_tokens` has applied any `query` hook."""
    declare_results(out, lse)
    hooks = Hooks(*HOOKS)
    if tl.program_id(0) < tl.load(agenda[ITEMS] + step[1]):
        record = Record(*[tl.load(record_of(records, hooks, extras) + field) for field in range(FIELDS)])
        serve_item(q, k, v, out, lse, cache, step, agenda, record, parts, group, scale, hooks, extras, D, DV, PAGE, BM, BN)


@triton.jit
def attend(site, kv_site, state, queries, k, v, places, n, span, scale, q_pos, k_pos, seen, D: tl.constexpr, DV: tl.constexpr):
    product, k_block = page_scores(kv_site, queries, k, places, n, span, D)
    p, state = absorb(site, state, product, scale, q_pos, k_pos, seen)
    return add_page_values(kv_site, state, p, k_block, v, places, n, span, DV)


@triton.jit
def serve_item(q, k, v, out, lse, cache, step, agenda, record, parts, group, scale, hooks, extras, D: tl.constexpr,
               DV: tl.constexpr, PAGE: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    batch, kv_head, splits = record.batch, tl.program_id(1), tl.load(agenda[SPLITS] + record.batch)
    site, rows, token, q_pos, live, length = item_rows(hooks, extras, step, cache, batch, record.item // splits, group, BM)
    queries, kv_site = load_queries(q, rows, token, D), Site(hooks, extras, batch, kv_head)

    state, wholes = empty_state(BM, DV), record.whole_end - record.whole_start
    span = record.low & -ALIGNED, record.high  # which only shows what holds already
    # These come first: after the other loops, they make `ptxas` wait for every product of the kernel.
    if len(hooks.mask) + len(hooks.key_blocks) > 0:
        STEP: tl.constexpr = min(BN, SCATTERED)
        below = blocks_over(record.lowest, record.low, STEP)
        for index in tl.range(below + blocks_over(record.high, record.highest, STEP), num_stages=1):
            side = tl.where(index < below, 0, record.high), tl.where(index < below, record.low, length)
            edge = tl.where(index < below, record.lowest // STEP + index, record.high // STEP + index - below) * STEP
            n, (k_pos, seen, is_read) = edge + tl.arange(0, STEP), read_keys(site, q_pos, edge, length, STEP)
            is_read &= within(n, side)
            if tl.max(is_read.to(tl.int32)) > 0:
                # A key that is not read moves past the last page, so that the table is not read for it either.
                read = tl.where(is_read, n, tl.cdiv(length, PAGE) * PAGE)
                state = attend(site, kv_site, state, queries, k, v, places_of(cache, batch, read, (None, length), PAGE),
                               read, (None, length), scale, q_pos, k_pos, seen & within(n[None, :], side), D, DV)
    for block in range(record.whole_start, record.whole_end):
        n = block * BN + tl.arange(0, BN)
        state = attend(site, kv_site, state, queries, k, v, places_of(cache, batch, n, None, PAGE), n, None, scale,
                       q_pos, n[None, :], None, D, DV)
    for index in range(record.low // BN, record.low // BN + blocks_over(record.low, record.high, BN) - wholes):
        edge = tl.where(index < record.whole_start, index, index + wholes) * BN
        n, (k_pos, seen) = edge + tl.arange(0, BN), columns_of(site, q_pos, edge, length, BN, True)
        state = attend(site, kv_site, state, queries, k, v, places_of(cache, batch, n, span, PAGE), n, span, scale,
                       q_pos, k_pos, seen & within(n[None, :], span), D, DV)

    if splits > 1:
        at = step_part(agenda, batch, record.item, tl.arange(0, BM)[:, None], BM)
        tl.store(parts[0] + at * padded(DV) + tl.arange(0, padded(DV))[None, :], state[0], mask=live)
        tl.store(parts[1] + at, state[1][:, None], mask=live)
        tl.store(parts[2] + at, state[2][:, None], mask=live)
    elif len(hooks.sink) + len(hooks.output) == 0:
        store_tokens(out, lse, rows, token, q_pos, live, state, DV)
    else:
        for head in range(tl.min(rows.head), tl.max(rows.head) + 1):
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
