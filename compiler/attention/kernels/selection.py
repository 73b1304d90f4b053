"""Turns the lists of `key_blocks` hooks into states of blocks of scores, sixteen at a time.

A named block is a run of keys, and so two runs of bits: the blocks of scores that it touches, and those that it
covers. With 64 keys in those, block 1 of size 96 holds keys 96 to 191. It touches 0b110 and covers 0b100. A block of
scores is hidden if no query touches it, and whole if every query covers it.
"""

import triton
import triton.language as tl

from hooks import WHOLE, Hooks, Site, named_blocks
from plans import count_rows, slot_of
from tensors import positions, sequence_of

MARKED = tl.constexpr(16)


@triton.jit
def either(a, b):
    return a | b


@triton.jit
def run_of_bits(start, end):
    return ((1 << tl.clamp(end, 0, MARKED)) - 1) & -(1 << tl.clamp(start, 0, MARKED))


@triton.jit
def marks_of(blocks, size, length, first, BN: tl.constexpr):
    """The states of the blocks of scores from number `first` on."""
    exists = (blocks >= 0) & (blocks < (length - 1) // size + 1)
    start = tl.where(exists, blocks, 0).to(tl.int32) * size
    end = start + tl.minimum(size, length - start)
    touched = run_of_bits(start // BN - first, tl.cdiv(end, BN) - first)
    covered = run_of_bits(tl.cdiv(start, BN) - first, tl.where(end == length, tl.cdiv(end, BN), end // BN) - first)
    of_queries = tl.reduce(tl.where(exists, touched | covered << MARKED, 0), 1, either)
    # Complements let one reduction find both what any query does, and what all do.
    bits = tl.reduce(of_queries ^ (-1 << MARKED), 0, either) >> tl.arange(0, MARKED)
    return (bits & 1) + (~bits >> MARKED & 1)


@triton.jit(do_not_specialize=["states", "q_side", "k_side", "batches", "heads"])
def select_blocks(states, q_side, k_side, batches, heads, extras, BM: tl.constexpr, BN: tl.constexpr,
                  BY_KEYS: tl.constexpr, HOOKS: tl.constexpr):
    """`states` has the form of `lists`."""
    hooks = Hooks(*HOOKS)
    total, rows, batches = count_rows(hooks, extras, q_side, batches, heads, BM)
    for item in range(tl.program_id(0), total, tl.num_programs(0)):
        row, site = item % rows, Site(hooks, extras, item // rows % batches, item // rows // batches)
        queries, keys = sequence_of(q_side, site.batch), sequence_of(k_side, site.batch)
        q_pos, end = positions(row * BM, queries.length, BM), tl.where(row * BM < queries.length, tl.cdiv(keys.length, BN), 0)
        for first in range(0, end, MARKED):
            column, state = first + tl.arange(0, MARKED), tl.full((MARKED,), WHOLE, tl.int32)
            for function, extra in zip(hooks.key_blocks, extras):
                if function is not None:
                    state = tl.minimum(state, marks_of(*named_blocks(function, site, q_pos, extra), keys.length, first, BN))
            if BY_KEYS:
                tl.store(slot_of(states, site, k_side, keys, column, BN) + row, state, mask=column < end)
            else:
                tl.store(slot_of(states, site, q_side, queries, row, BM) + column, state, mask=column < end)
