"""Calls a variant's hooks.

`HOOKS` has for each field of `Hooks` a function or None for each part of the variant, or nothing
if no part defines it. `extras` has a tuple for each part.
"""

from typing import NamedTuple

import triton
import triton.language as tl
from triton.language.extra.nereid import assert_pointwise, depends_on

LOG2E = tl.constexpr(1.4426950408889634)
HIDDEN, EDGE, WHOLE = tl.constexpr(0), tl.constexpr(1), tl.constexpr(2)
MIXES = tl.constexpr("a hook sees one block of positions at a time, so it cannot combine or move elements along them")
NOT_BLOCKS = tl.constexpr("the hook 'key_blocks' must return a row of integers for each query, and one integer as their size")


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
def own_blocks(function, site, column, extra):
    """What a `key_blocks` hook returns, once its form is known to be right."""
    named = function(site.batch, site.head, column, extra)
    tl.static_assert(isinstance(named, (tuple, list)) and len(named) == 2,
                     "the hook 'key_blocks' must return the blocks' numbers and their size")
    tl.static_assert(isinstance(named[0], (tl.tensor, int)) and isinstance(named[1], (tl.tensor, int)), NOT_BLOCKS)
    blocks, size = tl.to_tensor(named[0]), tl.to_tensor(named[1])
    tl.static_assert(blocks.dtype.is_int() and blocks.dtype != tl.int1 and size.dtype.is_int() and len(size.shape) == 0, NOT_BLOCKS)
    tl.static_assert(len(blocks.shape) < 2 or (len(blocks.shape) == 2 and blocks.shape[0] in (1, column.numel)), NOT_BLOCKS)
    assert_pointwise(blocks + tl.zeros_like(column), (column,), 1, MIXES)
    return blocks, size


@triton.jit
def block_size(size):
    """No sequence is longer than the upper limit, so a larger block holds no more."""
    return tl.maximum(tl.minimum(size, tl.cast(1 << 30, tl.int32)), 1).to(tl.int32)


@triton.jit
def named_blocks(function, site, q_pos, extra):
    """A row of block numbers for each query, and the keys in such a block."""
    column = tl.reshape(q_pos, (q_pos.numel, 1))
    blocks, size = own_blocks(function, site, column, extra)
    return blocks + tl.zeros_like(column), block_size(size)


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


@triton.jit
def sink_logit(function, site, q_pos, extra):
    logit = tl.broadcast_to(tl.cast(function(site.batch, site.head, q_pos, extra), tl.float32), q_pos.shape)
    assert_pointwise(logit, (q_pos,), 1, MIXES)
    return logit * unit_of(site.hooks)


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
