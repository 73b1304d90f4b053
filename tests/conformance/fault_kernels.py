"""Kernels that the simulator must stop. A comment marks each line that a message names."""

import triton
import triton.language as tl


@triton.jit
def unmasked(x, out, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    values = tl.load(x + columns)  # reads
    tl.store(out + columns, values)  # writes


@triton.jit
def far_row(x, out, row, stride, n):
    start = row * stride  # multiplies
    columns = tl.arange(0, 64)
    tl.store(out + columns, tl.load(x + start + columns, mask=columns < n))  # uses


@triton.jit
def marching(x, out, stride, steps):
    offsets = tl.arange(0, 4)
    for step in range(steps):
        tl.store(out + tl.arange(0, 4), tl.load(x + offsets, mask=step == steps - 1))
        offsets += stride  # advances


@triton.jit
def hashed(table, out, factor):
    keys = tl.arange(0, 64)
    tl.store(out + keys, tl.load(table + (keys * factor >> 20 & 63)))


@triton.jit
def false_promise(x, out, start):
    columns = tl.arange(0, 1024)
    tl.store(out + columns, tl.load(x + tl.multiple_of(start, 16) + columns))  # trusts


@triton.jit
def wait_for(counter, count):
    tl.atomic_add(counter, 1)
    while tl.atomic_add(counter, 0) < count:  # spins
        pass
