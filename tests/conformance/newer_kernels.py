"""Kernels on the builtins and the syntax that Triton has added since 3.6, and on `map_elementwise`."""

import triton
import triton.language as tl


@triton.jit
def atomic_copy(x, out, n, N: tl.constexpr, LOAD: tl.constexpr, STORE: tl.constexpr, SCOPE: tl.constexpr):
    i = tl.arange(0, N)
    tl.atomic_store(out + i, tl.atomic_load(x + i, i < n, LOAD, SCOPE), i < n, STORE, SCOPE)
    (out + N).atomic_store((x + N).atomic_load())


@triton.jit
def relay(flags, rows, N: tl.constexpr, TIMEOUT: tl.constexpr):
    """Each program waits for the one after it, so none can end until the last has started."""
    me, i = tl.program_id(0), tl.arange(0, N)
    row = i
    if me + 1 < tl.num_programs(0):
        arrived = tl.atomic_poll(flags + me + 1, 1, timeout_ns=TIMEOUT)
        row = tl.load(rows + (me + 1) * N + N - 1 - i) + arrived
    tl.store(rows + me * N + i, row)
    tl.atomic_store(flags + me, 1)


@triton.jit
def gather_flags(flags, out, N: tl.constexpr):
    if tl.program_id(0) == 0:
        i = tl.arange(0, N)
        seen = tl.atomic_poll(flags + i, i + 1)
        tl.store(out + i, tl.load(flags + i) * seen)
    else:
        tl.atomic_store(flags + tl.program_id(0) - 1, tl.program_id(0))


@triton.jit
def poll_until(flags, out, timeout, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(out + i, (flags + i).atomic_poll(7, "relaxed", "sys", timeout))


@triton.jit
def shapes(x, rows, columns, sums):
    tile = tl.load(x + tl.arange(0, 32)).reshape(4, 8)
    i = tl.arange(0, 64)
    tl.store(rows + i, tl.cat(tile, tile + 100).reshape(64))
    tl.store(columns + i, tl.cat(tile, tile + 100, dim=-1).reshape(64))
    tl.static_assert(tl.unsqueeze(tile, -1).shape[2] == 1)
    tl.store(sums + tl.arange(0, 4), tl.squeeze(tl.sum(tl.unsqueeze(tile, 1), 2), -1))


@triton.jit
def least(x, out, N: tl.constexpr, K: tl.constexpr):
    rows = tl.arange(0, 4)[:, None]
    best = tl.topk(tl.load(x + rows * N + tl.arange(0, N)), K, descending=False)
    tl.store(out + rows * K + tl.arange(0, K), best)


@triton.jit
def new_options(x, products, clamped, quotients):
    i = tl.arange(0, 16)
    value = tl.load(x + i)
    tl.store(products + i, tl.cumprod(value, dtype=tl.int64))
    tl.store(clamped + i, tl.clamp(value, -3, 5))
    tl.store(quotients + i, tl.fdiv(value.to(tl.float32), 7.0, approx=True))


@triton.jit
def zeros_from(x, out, n):
    i = tl.arange(0, 16)
    tl.store(out + i, tl.expect_zero(tl.load(x + i), i >= n))


@triton.jit
def weighted(*values, scale=1):
    total = values[0]
    for k in tl.static_range(1, len(values)):
        total += values[k]
    return total * scale


@triton.jit
def syntax(x, out, low, *, HIGH: tl.constexpr):
    i = tl.arange(0, 16)
    tl.store(out + i, low <= (value := tl.load(x + i)) < HIGH < 100)
    tl.store(out + 16 + i, weighted(*[value + k for k in (1, 2, 3, 4) if k % 2 == 0], scale=3))


@triton.jit
def counts(out):
    tl.store(out, tl.extra.cuda.num_warps())
    tl.store(out + 1, tl.sum(tl.full((tl.extra.cuda.num_threads(),), 1, tl.int32)))
    tl.store(out + 2, tl.extra.hip.num_warps())
    tl.store(out + 3, tl.extra.hip.num_threads())


@triton.jit
def clocks(out):
    if tl.target_info.is_hip():
        start, unit, end = tl.extra.hip.memrealtime(), tl.extra.hip.smid(), tl.extra.hip.memrealtime()
    else:
        start, unit, end = tl.extra.cuda.globaltimer(), tl.extra.cuda.smid(), tl.extra.cuda.globaltimer()
    tl.store(out, end - start)
    tl.store(out + 1, unit)
    tl.store(out + 2, tl.target_info.is_hip_gfx1250())


@triton.jit
def euclid(a, b):
    steps = 0
    while b != 0:
        a, b = b, a % b
        steps += 1
    return a, steps.to(tl.float32)


@triton.jit
def divisors(a, b, out, steps):
    rows, columns = tl.arange(0, 8)[:, None], tl.arange(0, 32)[None, :]
    found, count = tl.map_elementwise(euclid, tl.load(a + rows), tl.load(b + columns))
    tl.store(out + rows * 32 + columns, found)
    tl.store(steps + rows * 32 + columns, count)


@triton.jit
def look_up(index, table, size):
    if index < 0:
        return -1
    if index >= size:
        return 1000 // (index - size + 1)
    total = 0
    for k in range(index, -1, -2):
        total += tl.load(table + k)
    return total


@triton.jit
def doubled_thrice(x):
    for k in range(3):
        if x < 50:
            x = 2 * x + k
    return x


@triton.jit
def guarded(indices, table, out, size):
    i = tl.arange(0, 64)
    found = tl.map_elementwise(look_up, tl.load(indices + i), table, size)
    tl.store(out + i, tl.map_elementwise(doubled_thrice, found))


@triton.jit
def four_at_once(a0, a1, a2, a3, b0, b1, b2, b3):
    return a0 + b0, a1 + b1, a2 + b2, a3 + b3, a0 < b0, a1 < b1, a2 < b2, a3 < b3


@triton.jit
def packed(a, b, sums, less):
    i = tl.arange(0, 1024)
    total, is_less = tl.map_elementwise(four_at_once, tl.load(a + i), tl.load(b + i), pack=4)
    tl.store(sums + i, total)
    tl.store(less + i, is_less)
