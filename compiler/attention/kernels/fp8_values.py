"""The product of weights and values, and what it takes to run in fp8.

A warp group reads 8-bit values only if the keys are their fastest axis. It also wants four neighbouring
weights in a lane, where the product of the scores leaves two pairs, eight keys apart. The order of a sum is
free, so `deal_values` writes each block once, transposed and in the order in which lanes hold the weights:
0, 1, 8, 9, 2, 3, 10, 11 and so on. Its result is `(pointer, slots for each head)`.
"""

import triton
import triton.language as tl

from tensors import first_slot, load_block, padded, sequence_of

FP8_LIFT = tl.constexpr(128.0)  # moves weights of at most 1 to the top of fp8's range
MOST_CHANNELS = tl.constexpr(128)


@triton.jit
def add_values(acc, p, v_block):
    if v_block.dtype.is_fp8():
        # Some chips keep few bits in a sum of such products, too few to carry along a whole row.
        return acc + tl.dot(p.to(v_block.dtype), v_block)
    else:
        return tl.dot(p.to(v_block.dtype), v_block, acc)


@triton.jit
def dealt(x):
    return tl.reshape(tl.permute(tl.reshape(x, (x.shape[0], x.shape[1] // 16, 2, 4, 2)), (0, 1, 3, 2, 4)), x.shape)


@triton.jit
def dealt_start(values, side, keys, head, first, BN: tl.constexpr, DV: tl.constexpr):
    return values[0] + (head.to(tl.int64) * values[1] + first_slot(side, keys, BN) + first // BN) * (padded(DV) * BN)


@triton.jit
def dealt_block(start, CHANNELS: tl.constexpr, BN: tl.constexpr):
    return start + tl.arange(0, CHANNELS)[:, None] * BN + tl.arange(0, BN)[None, :]


@triton.jit
def add_dealt_values(acc, p, start):
    """Wide sums go by halves, since a product's own sums need as many registers again."""
    ROWS: tl.constexpr = acc.shape[0]
    CHANNELS: tl.constexpr = acc.shape[1]
    if CHANNELS <= MOST_CHANNELS:
        return add_values(acc, p, tl.load(dealt_block(start, CHANNELS, p.shape[1])).T)
    else:
        low, high = tl.split(tl.permute(tl.reshape(acc, (ROWS, 2, CHANNELS // 2)), (0, 2, 1)))
        low = add_dealt_values(low, p, start)
        high = add_dealt_values(high, p, start + CHANNELS // 2 * p.shape[1])
        return tl.reshape(tl.permute(tl.join(low, high), (0, 2, 1)), acc.shape)


@triton.jit(do_not_specialize=["side"])
def deal_values(v, values, side, DV: tl.constexpr, BN: tl.constexpr):
    first, head, keys = tl.program_id(0) * BN, tl.program_id(1), sequence_of(side, tl.program_id(2))
    if first < keys.length:
        tl.store(dealt_block(dealt_start(values, side, keys, head, first, BN, DV), padded(DV), BN),
                 dealt(load_block(v, keys, head, first, BN, DV).T))
