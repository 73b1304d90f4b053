"""Decoding. A program's rows are the new tokens of all the query heads that share its key head."""

import triton
import triton.language as tl

from hooks import HIDDEN, Hooks, Site, columns_of, selection_state, transformed
from pages import LEAST_SHARE, add_page_values, load_queries, page_scores, places_of, store_tokens, visible_blocks
from softmax import absorb, empty_state, merge_chunk
from tensors import padded


@triton.jit
def decode_rows(hooks, extras, cache, batch, kv_head, first, group, tokens, ROWS: tl.constexpr):
    row = first + tl.arange(0, ROWS)[:, None]
    live = row < group * tokens
    row = tl.minimum(row, group * tokens - 1)
    length = tl.clamp(tl.load(cache[2] + batch * cache[3]), 0, cache[4])
    site = Site(hooks, extras, batch, kv_head * group + row // tokens)
    return site, row % tokens, tl.maximum(length - tokens + row % tokens, 0), live, length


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
    queries = load_queries(q, site, token, D)
    # `transform_tokens` has applied the hook to a wide row.
    if len(hooks.query) > 0 and length > 0:
        queries = transformed(hooks.query, site, queries[0], q_pos, D).to(queries[0].dtype), None
    first, last = visible_blocks(site, q_pos, length, BN)
    share = tl.maximum(tl.cdiv(tl.maximum(last - first, 0), splits), tl.cdiv(LEAST_SHARE, BN))
    kv_site, state = Site(hooks, extras, batch, kv_head), empty_state(BM, DV)
    for block in range(first + split * share, tl.minimum(first + (split + 1) * share, last)):
        if len(hooks.key_blocks) == 0 or selection_state(site, q_pos, block * BN, tl.minimum(block * BN + BN, length) - 1) != HIDDEN:
            n, span = block * BN + tl.arange(0, BN), (None, length)
            places = places_of(cache, batch, n, span, PAGE)
            product, k_block = page_scores(kv_site, queries, k, places, n, span, D)
            k_pos, seen = columns_of(site, q_pos, block * BN, length, BN, True)
            p, state = absorb(site, state, product, scale, q_pos, k_pos, seen)
            state = add_page_values(kv_site, state, p, k_block, v, places, n, span, DV)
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
