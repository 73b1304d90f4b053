"""Kernels that compare, divide and search positions."""

import triton
import triton.language as tl


@triton.jit
def compared(out, bounds):
    start, end = tl.load(bounds) * 32, tl.load(bounds + 1)
    index, place = start + tl.arange(0, 32), tl.arange(0, 32)
    answers = (index[:, None] <= index[None, :]) + 2 * (index < end)[:, None] + 4 * (index == end)[None, :]
    tl.store(out + place[:, None] * 32 + place[None, :], answers + 8 * (end * 32 > index)[None, :])


@triton.jit
def hinted(x, rows, USE: tl.constexpr):
    place = tl.arange(0, 256)
    row = tl.max_contiguous(tl.multiple_of((tl.program_id(0) * 256 + place) % rows, 256), 256)
    value = tl.load(x + row)
    if USE == "mask":
        value = tl.where(row % 32 < 16, value, -value)
    elif USE == "difference":
        value += place - (row & 7)
    else:
        value += row % 256
    tl.store(x + row, value)


@triton.jit
def largest(x, best, index):
    value, place = tl.max(tl.load(x + tl.arange(0, 2)[:, None] * 4 + tl.arange(0, 4)[None, :]), 1, return_indices=True)
    tl.store(best + tl.arange(0, 2), value.to(tl.float32))
    tl.store(index + tl.arange(0, 2), place)
