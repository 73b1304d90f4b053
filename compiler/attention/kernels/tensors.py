"""Addresses.

A tensor is `(pointer, batch stride, head stride, position stride, channel stride)`.
A side, the queries or the keys, is `(starts, longest)`; `starts` is None unless it is packed.

Rows of a wide head would not fit a program, and are not held: a product reads them again in steps of
channels, and neighbouring programs each sum one piece of the result's channels.
"""

from typing import NamedTuple

import triton
import triton.language as tl
from triton.language.extra.nereid import assume_exclusive

PIECE = tl.constexpr(256)  # runtime/attention/Engine.h has it too
CHANNEL_STEP = tl.constexpr(64)


class Sequence(NamedTuple):
    """One side of one batch entry."""
    batch: tl.tensor
    start: tl.tensor
    length: tl.tensor


class Rows(NamedTuple):
    """A block of a wide tensor, not yet loaded."""
    pointers: tl.tensor
    stride: tl.tensor
    inside: tl.tensor


@triton.constexpr_function
def padded(channels):
    return max(triton.next_power_of_2(channels), 16)


@triton.jit
def declare_results(*tensors):
    """Results overlap nothing else, so the waves need not meet between their last loads and their stores."""
    for tensor in tensors:
        if tensor is not None:
            assume_exclusive(tensor[0])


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
