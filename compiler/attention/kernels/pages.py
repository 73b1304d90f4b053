"""What decoding and serving share: new tokens, and a paged cache.

`cache` is `(table, its stride, lengths, their stride, the most tokens that the table can hold)`.
"""

import triton
import triton.language as tl
from triton.language.extra.nereid import bounds

from hooks import Hooks, Site, transformed, visible
from plans import SURVEYED
from softmax import finish
from tensors import PIECE, load_block, padded, positions, sequence_of, store_block

LEAST_SHARE = tl.constexpr(512)  # keys of one split; runtime/attention/Schedule.cpp has it too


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


@triton.jit(do_not_specialize=["side", "cache"])
def transform_tokens(q, out, side, cache, extras, D: tl.constexpr, ROWS: tl.constexpr, HOOKS: tl.constexpr):
    """Applies the `query` hooks beforehand, where a whole block of rows would not fit the registers."""
    site = Site(Hooks(*HOOKS), extras, tl.program_id(2), tl.program_id(1))
    tokens, length = sequence_of(side, site.batch), tl.minimum(tl.load(cache[2] + site.batch * cache[3]), cache[4])
    for first in range(tl.program_id(0) * ROWS, tl.where(length > 0, tokens.length, 0), tl.num_programs(0) * ROWS):
        q_pos = tl.maximum(length - tokens.length + positions(first, tokens.length, ROWS), 0)[:, None]
        rows = transformed(site.hooks.query, site, load_block(q, tokens, site.head, first, ROWS, D), q_pos, D)
        store_block(out, tokens, site.head, first, rows, D)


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
def within(n, span):
    """`span` is `(start or None, end)`."""
    return n < span[1] if span[0] is None else (n >= span[0]) & (n < span[1])


@triton.jit
def places_of(cache, batch, n, span, PAGE: tl.constexpr):
    """The page and the slot of each key. The table is read for the pages that meet `span`, or with None, for all."""
    number, slot = (n.to(tl.uint32) // PAGE).to(tl.int32), (n.to(tl.uint32) % PAGE).to(tl.int32)
    entries = cache[0] + batch.to(tl.int64) * cache[1] + number
    if span is None:
        return tl.load(entries), slot
    else:
        return tl.load(entries, mask=within(number * PAGE, (None if span[0] is None else span[0] - PAGE + 1, span[1])), other=0), slot


@triton.jit
def load_pages(functions, site, pages, places, n, span, dtype: tl.constexpr, D: tl.constexpr, START: tl.constexpr = 0):
    """The channels from `START` to `D`, of the keys in `span`, or with None, of all."""
    channel = tl.arange(START, START + padded(D - START))[None, :]
    rows = pages[0] + site.head.to(tl.int64) * pages[2] + (places[0].to(tl.int64) * pages[1] + places[1] * pages[3])
    inside = tl.full((n.numel, 1), True, tl.int1) if span is None else within(n[:, None], span)
    x = tl.load(rows[:, None] + channel * pages[4], other=0.0,
                mask=inside & (channel < D) if D - START < channel.numel else inside)
    if len(functions) > 0:
        k_pos = n if span is None else tl.minimum(n, span[1] - 1)
        x = tl.where(inside, transformed(functions, site, x, k_pos[:, None], D), 0.0)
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
def load_queries(q, site, token, D: tl.constexpr):
    """Rows as their front, and their tail or None."""
    FRONT: tl.constexpr = front_of(D)
    rows = token_pointers(q, site, token)
    channel = tl.arange(0, padded(FRONT))[None, :]
    front = tl.load(rows + channel * q[4], mask=channel < D, other=0.0)
    if FRONT == D:
        return front, None
    else:
        channel = tl.arange(FRONT, FRONT + padded(D - FRONT))[None, :]
        return front, tl.load(rows + channel * q[4], mask=channel < D, other=0.0)


@triton.jit
def load_keys(site, k, places, n, span, dtype: tl.constexpr, D: tl.constexpr):
    if front_of(D) == D or len(site.hooks.key) > 0:
        return cut(load_pages(site.hooks.key, site, k, places, n, span, dtype, D), D)
    else:
        return (load_pages((), site, k, places, n, span, dtype, front_of(D)),
                load_pages((), site, k, places, n, span, dtype, D, front_of(D)))


@triton.jit
def page_scores(site, queries, k, places, n, span, D: tl.constexpr):
    """The products of some queries and keys, and the front of those keys."""
    k_block, k_tail = load_keys(site, k, places, n, span, queries[0].dtype, D)
    product = tl.dot(queries[0], k_block.T)
    if k_tail is not None:
        product = tl.dot(queries[1], k_tail.T, product)
    return product, k_block


@triton.jit
def add_page_values(site, state, p, k_block, v, places, n, span, DV: tl.constexpr):
    """`v` is None where the values are the front of the keys."""
    v_block = k_block if v is None else load_pages(site.hooks.value, site, v, places, n, span, k_block.dtype, DV)
    return tl.dot(p.to(v_block.dtype), v_block, state[0]), state[1], state[2]
