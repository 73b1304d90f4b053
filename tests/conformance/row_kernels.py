"""Rows that start anywhere. Only parsed, unless the suite runs on Triton."""

import triton
import triton.language as tl


@triton.jit
def weighted_row_sum(x, out, n, BLOCK: tl.constexpr):
    x += tl.program_id(0) * n
    total = 0
    for start in range(0, n, BLOCK):
        i = start + tl.arange(0, BLOCK)
        total += tl.sum(tl.load(x + i, mask=i < n, other=3).to(tl.int32) * (i % 7))
    tl.store(out + tl.program_id(0), total)


@triton.jit
def row_argmax(x, out, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * n + i, mask=i < n, other=-100)
    tl.store(out + tl.program_id(0), tl.argmax(row, 0))


@triton.jit
def largest_negation(x, out, BLOCK: tl.constexpr):
    row = tl.load(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))
    tl.store(out + tl.program_id(0), tl.max(-row))
