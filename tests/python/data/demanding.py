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


@triton.jit
def shift_rows(x, permutation, y, K, delay):
    """Lets the next kernel start at once, and writes `permutation @ x + 1` late."""
    tl.extra.cuda.gdc_launch_dependents()
    tl.extra.cuda.gdc_wait()
    rows = tl.program_id(0) * 64 + tl.arange(0, 64)[:, None]
    i, j = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
    total = tl.full((64, 64), 1, tl.float32)
    for k in range(0, K, 64):
        total = tl.dot(tl.load(permutation + rows * K + k + j), tl.load(x + (k + i) * 64 + j), total)
    noise = 2
    for n in range(delay):
        noise = noise * noise + n
    tl.store(y + rows * 64 + j, total, mask=noise != 12345)


@triton.jit
def triangle(a, b, out, K):
    """Program `p` sums `p % 8 + 1` products, so programs are of uneven length."""
    i, j = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for k in range(0, (tl.program_id(0) % 8 + 1) * 64, 64):
        total = tl.dot(tl.load(a + i * K + k + j), tl.load(b + (k + i) * 64 + j), total)
    tl.store(out + tl.program_id(0) * 4096 + i * 64 + j, total)
