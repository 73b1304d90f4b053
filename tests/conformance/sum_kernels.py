"""Sums that pass through products in the ways that decide where they are kept."""

import triton
import triton.language as tl


@triton.jit
def box(pointer, rows: tl.constexpr, columns: tl.constexpr):
    return pointer + tl.arange(0, rows)[:, None] * columns + tl.arange(0, columns)[None, :]


@triton.jit
def step(a, b, total, i, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, SHIFT: tl.constexpr = 0):
    """Adds `(a[i] + SHIFT) @ b[i]`."""
    x = tl.load(box(a + i * M * K, M, K))
    if SHIFT:
        x = (x.to(tl.float32) + SHIFT).to(x.dtype)
    return tl.dot(x, tl.load(box(b + i * K * N, K, N)), total, out_dtype=total.dtype)


@triton.jit
def ranges(a, b, ends, marks, out, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, SHIFT: tl.constexpr):
    """Each program sums two loops, and either may be empty. `marks` may be `ends`."""
    own = ends + 2 * tl.program_id(0)
    total = tl.zeros((M, N), out.dtype.element_ty)
    for i in range(tl.load(own)):
        total = step(a, b, total, i, M, N, K, SHIFT)
    for i in range(tl.load(own + 1)):
        total = step(a, b, total, i, M, N, K, SHIFT)
    tl.store(marks + 2 * tl.program_id(0), -1)
    tl.store(box(out + tl.program_id(0) * M * N, M, N), total)


@triton.jit
def nested(a, b, out, outer, inner, M: tl.constexpr):
    total = tl.load(box(out, M, 64))
    for i in range(outer):
        for j in range(inner):
            total = step(a, b, total, i * inner + j, M, 64, 32)
    tl.store(box(out, M, 64), total)


@triton.jit
def side_by_side(a, b, out, count, N: tl.constexpr, SHIFT: tl.constexpr):
    """Three sums in one loop, of which the last takes two products in each step."""
    first = tl.zeros((128, N), tl.float32)
    second = tl.zeros((128, N), tl.float32)
    third = tl.zeros((128, N), tl.float32)
    for i in range(count):
        first = step(a, b, first, i, 128, N, 16, SHIFT)
        second = step(a, b, second, i + 1, 128, N, 16)
        third = step(a, b, step(a, b, third, i + 2, 128, N, 16), i + 3, 128, N, 16, SHIFT)
    tl.store(box(out, 128, N), first + 2 * second + 4 * third)


@triton.jit
def one_step_behind(a, b, out, count):
    """Each product is used only after the next has started."""
    last = tl.zeros((64, 64), tl.float32)
    total = tl.zeros((64, 64), tl.float32)
    for i in range(count):
        fresh = step(a, b, tl.full((64, 64), 1, tl.float32), i, 64, 64, 32)
        total = 2 * total + last
        last = fresh
    tl.store(box(out, 64, 64), total - last)


@triton.jit
def written_out(a, b, out, COUNT: tl.constexpr):
    """Independent products, which all start before any is used."""
    results = ()
    for i in tl.static_range(COUNT):
        results += (step(a, b, tl.zeros((64, 32), tl.float32), i, 64, 32, 16),)
    for i in tl.static_range(COUNT):
        tl.store(box(out + i * 64 * 32, 64, 32), results[COUNT - 1 - i])


@triton.jit
def two_types(a, b, c, d, out, count):
    total = tl.zeros((128, 64), tl.float32)
    for i in range(count):
        total = step(c, d, step(a, b, total, i, 128, 64, 32), i, 128, 64, 32)
    tl.store(box(out, 128, 64), total)
