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


@triton.jit
def statistics(x, out, rows, N: tl.constexpr, BLOCK: tl.constexpr, ROWS: tl.constexpr):
    """The sum and the first maximum of each row, and the row added to a shared one."""
    r, i = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, BLOCK)[None, :]
    inside = (r < rows) & (i < N)
    value = tl.load(x + r * N + i, mask=inside, other=-1).to(tl.float32)
    tl.store(out + N + r, tl.sum(tl.where(inside, value, 0), 1)[:, None], mask=r < rows)
    tl.store(out + N + rows + r, tl.argmax(value, 1)[:, None], mask=r < rows)
    tl.atomic_add(out + i + 0 * r, value, mask=inside, sem="relaxed")


@triton.jit
def total(x, out, N: tl.constexpr):
    tl.store(out, tl.sum(tl.load(x + tl.arange(0, N))))


@triton.jit
def padded_rows(x, y, sums, rows, width, pitch, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    total = tl.zeros((ROWS, BLOCK), tl.float32)
    for start in range(0, width, BLOCK):
        column = start + tl.arange(0, BLOCK)
        at, inside = row[:, None] * pitch + column[None, :], (row[:, None] < rows) & (column[None, :] < width)
        values = tl.load(x + at, mask=inside, other=3)
        total += values
        tl.store(y + at, values + 1, mask=inside)
    tl.store(sums + row, tl.sum(total, 1), mask=row < rows)


@triton.jit
def first_channels(x, loaded, stored, COUNT: tl.constexpr, WIDTH: tl.constexpr):
    column = tl.arange(0, WIDTH)[None, :]
    at = tl.arange(0, 256)[:, None] * WIDTH + column
    tl.store(loaded + at, tl.load(x + at, mask=column < COUNT, other=5))
    tl.store(stored + at, tl.load(x + at), mask=column < COUNT)
