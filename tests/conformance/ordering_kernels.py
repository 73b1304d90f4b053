import triton
import triton.language as tl


@triton.jit
def fill_then_copy(x, out, n, B: tl.constexpr):
    i = tl.arange(0, B)
    tl.store(out + i, -1.0)
    tl.store(out + i, tl.load(x + i, mask=i < n), mask=i < n)


@triton.jit
def store_twice(first, second, B: tl.constexpr):
    i = tl.arange(0, B)
    tl.store(first + i, 1.0)
    tl.store(second + (B - 1 - i), 2.0)


@triton.jit
def sliding_stores(out, n, step, B: tl.constexpr):
    for t in range(n):
        tl.store(out + t * step + tl.arange(0, B), t)


@triton.jit
def bump(x, index, B: tl.constexpr):
    p = x + tl.load(index + tl.arange(0, B))
    tl.store(p, tl.load(p) + 1)


@triton.jit
def copy(x, out, B: tl.constexpr):
    i = tl.arange(0, B)
    tl.store(out + i, tl.load(x + i))


@triton.jit
def add_then_exchange(x, B: tl.constexpr):
    i = tl.arange(0, B)
    tl.atomic_add(x + i, 1, sem="relaxed")
    tl.atomic_xchg(x + (B - 1 - i), 7, sem="relaxed")


@triton.jit
def through_integer(x, n, B: tl.constexpr):
    i = tl.arange(0, B)
    for t in range(n):
        following = (x.to(tl.int64) + (t + 1) * B * 4).to(tl.pointer_type(tl.float32))
        tl.store(following + i, tl.load(x + t * B + i) + 1)


@triton.jit
def recurrence(source, destination, n, B: tl.constexpr):
    i = tl.arange(0, B)
    for t in range(n):
        tl.store(destination + (t + 1) * B + i, tl.load(source + t * B + i) + 1)


@triton.jit
def product(a, b, K):
    i = tl.arange(0, 64)
    acc = tl.zeros((64, 64), tl.float32)
    for k in range(0, K, 64):
        acc += tl.dot(tl.load(a + i[:, None] * K + k + i[None, :]), tl.load(b + (k + i[:, None]) * 64 + i[None, :]))
    return acc


@triton.jit
def write_then_multiply(written, a, b, c, K):
    i = tl.arange(0, 64)
    at = i[:, None] * 64 + i[None, :]
    tl.store(written + at, tl.full((64, 64), 2, tl.float16))
    tl.store(c + at, product(a, b, K))


@triton.jit
def multiply_then_write(a, b, first, second, seen, K):
    i = tl.arange(0, 64)
    at = i[:, None] * 64 + i[None, :]
    acc = product(a, b, K)
    tl.store(first + at, acc)
    tl.store(second + at, acc + 1)
    tl.store(seen + i, tl.sum(acc, 1) * 0 + 5)


@triton.jit
def checked_scatter(out, index, n):
    at = tl.load(index + tl.arange(0, 128))
    tl.device_assert(at < n, "index out of range")
    tl.store(out + at, 1.0)


@triton.jit
def checked_gather(x, starts, out, steps, n):
    total = tl.zeros((256,), tl.float32)
    for t in tl.range(steps, num_stages=3):
        start = tl.load(starts + t)
        tl.device_assert(start < n, "start out of range")
        total += tl.load(x + start + tl.arange(0, 256))
    tl.store(out + tl.arange(0, 256), total)


@triton.jit
def fail_under_lock(lock, limit):
    while tl.atomic_cas(lock, 0, 1) != 0:
        pass
    tl.device_assert(tl.program_id(0) >= limit, "too early")
    tl.atomic_xchg(lock, 0)
