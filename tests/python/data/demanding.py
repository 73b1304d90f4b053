"""Kernels that take long, or ask much of a launch."""

import triton
import triton.language as tl


@triton.jit
def spin(out, n):
    v = tl.arange(0, 128)
    for i in range(n):
        v = v * v + i
    tl.store(out + tl.arange(0, 128), v)


@triton.jit
def unrolled(x, y, n, COPIES: tl.constexpr):
    i = tl.arange(0, 128)
    for j in tl.static_range(COPIES):
        tl.store(y + j * n + i, tl.load(x + j * n + i, mask=i < n) * 2, mask=i < n)


@triton.autotune([triton.Config({"COPIES": 3000 + i}) for i in range(8)], key=[])
@triton.jit
def slow_to_tune(x, y, n, COPIES: tl.constexpr):
    unrolled(x, y, n, COPIES)


@triton.jit
def meet(arrived, out):
    """A barrier across the grid."""
    tl.atomic_add(arrived, 1)
    rounds = 0
    while tl.atomic_add(arrived, 0) < tl.num_programs(0):
        rounds += 1
    tl.store(out + tl.program_id(0), tl.load(arrived, volatile=True) + min(rounds, 0))


@triton.jit
def last_row(out):
    tl.atomic_max(out, tl.program_id(1))


@triton.jit
def accumulate(total, x):
    i = tl.arange(0, 64)
    tl.atomic_add(total + i, tl.load(x + i))


@triton.jit
def checked(out, n):
    tl.device_assert(tl.load(n) < 10, "n is too large")
    tl.store(out, 1)
