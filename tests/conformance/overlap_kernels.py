"""Loops whose loads may pass their stores only if the program finds the arguments apart."""

import triton
import triton.language as tl


@triton.jit
def running_sum(x, out, n, stride, SPELLING: tl.constexpr):
    columns = tl.arange(0, 128)
    total = tl.zeros((128,), tl.int32)
    source, target = x + columns, out + columns
    for step in range(n):
        if SPELLING == "indexed":
            source, target = x + step * stride + columns, out + step * stride + columns
        elif SPELLING == "wrapped":
            source, target = x + (step % 5) * stride + columns, out + min(step, 6) * stride + columns
        total += tl.load(source)
        tl.store(target, total)
        if SPELLING == "carried":
            source, target = source + stride, target + stride


@triton.jit
def in_rounds(x, out, n, rounds):
    """Each round reads what the one before it wrote, reversed, but never what it writes itself."""
    columns = tl.arange(0, 128)
    for turn in range(rounds):
        for step in range(n):
            value = tl.load(x + (turn * n + n - 1 - step) * 128 + 127 - columns)
            tl.store(out + (turn * n + step) * 128 + columns, value + 1)


@triton.jit
def states(keys, values, out, n):
    tile = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    state = tl.zeros((64, 64), tl.float32)
    for step in range(n):
        state += tl.dot(tl.load(keys + step * 4096 + tile), tl.load(values + step * 4096 + tile))
        tl.store(out + step * 4096 + tile, tl.clamp(state, -2, 2).to(tl.float16))


@triton.jit
def hashed(x, out, n):
    columns = tl.arange(0, 128)
    for step in range(n):
        slot = (step.to(tl.uint64) * 0x9E3779B97F4A7C15) // (1 << 61)
        tl.store(out + step * 128 + columns, tl.load(x + slot.to(tl.int64) * 128 + columns) + 1)


@triton.jit
def steered(a, b, side, out, table, current, following, n, rounds, BY: tl.constexpr):
    """What each round loads first feeds no product: it places the stores, or ends the inner loop."""
    tile = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for turn in range(rounds):
        found = tl.load(table + tl.load(current + turn))
        for step in range(n if BY == "place" else found - turn * n + n):
            total += tl.dot(tl.load(a + step * 4096 + tile), tl.load(b + step * 4096 + tile))
            total += tl.load(side + step * 4096 + tile)
            tl.store(out + ((found if BY == "place" else turn * n) + step) * 4096 + tile, total)
        tl.store(following + turn, turn + 1)


@triton.jit
def rows_in_place(x, out, n, width, x_stride, out_stride):
    columns = tl.arange(0, 512)
    total = tl.zeros((512,), tl.int32)
    for row in range(n):
        total += tl.load(x + row * x_stride + columns, mask=columns < width, other=0)
        tl.store(out + row * out_stride + columns, total, mask=columns < width)


@triton.jit
def centre_rows(x, gains, out, totals, rows, share, width, BLOCK: tl.constexpr, REDUCE: tl.constexpr):
    """Each program takes a share of the rows, as a norm's backward pass does."""
    first, i = tl.program_id(0) * share, tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK,), tl.float32)
    for row in range(first, tl.minimum(first + share, rows)):
        value = tl.load(x + row * width + i, mask=i < width, other=0) * tl.load(gains + row)
        total += value
        tl.store(out + row * width + i, tl.max(value) - value if REDUCE else -value, mask=i < width)
    tl.store(totals + tl.program_id(0) * BLOCK + i, total)
