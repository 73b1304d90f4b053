"""A serving step.

`step` is `(starts, sequences, the tokens that q can hold)`. An item of work is one block of a sequence's rows
against one split of its keys, and each key head has the same items. `agenda` has three vectors, with an entry
for each sequence and one more.
"""

import triton
import triton.language as tl
from triton.language.extra.nereid import bounds, depends_on

from hooks import Hooks, Site, chain, columns_of, transformed, visible, weighted
from pages import LEAST_SHARE, attend_pages, cut, store_tokens, token_pointers, visible_blocks
from plans import SURVEYED, mask_reads
from softmax import empty_state, merge_chunk
from tensors import padded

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
