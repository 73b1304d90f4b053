"""Kernels for the builtins and control flow that the front end expands. Only parsed."""

import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def tile(pointer, R: tl.constexpr, C: tl.constexpr):
    return pointer + tl.arange(0, R)[:, None] * C + tl.arange(0, C)[None, :]


@triton.jit
def random_streams(words, uniform, normal, seed, first, N: tl.constexpr):
    i = tl.arange(0, N)
    a, b, c, d = tl.randint4x(seed, first + i)
    tl.store(words + i, a)
    tl.store(words + N + i, b)
    tl.store(words + 2 * N + i, c)
    tl.store(words + 3 * N + i, d)
    tl.store(uniform + i, tl.rand(seed, first + i))
    tl.store(normal + i, tl.randn(seed, first + i))


@triton.jit
def philox_block(state, seed):
    a, b, c, d = tl.philox(
        seed, tl.load(state), tl.load(state + 1), tl.load(state + 2), tl.load(state + 3)
    )
    tl.store(state, a)
    tl.store(state + 1, b)
    tl.store(state + 2, c)
    tl.store(state + 3, d)


@triton.jit
def order(x, ascending, flipped, best, R: tl.constexpr, C: tl.constexpr, K: tl.constexpr):
    values = tl.load(tile(x, R, C))
    tl.store(tile(ascending, R, C), tl.sort(values))
    tl.store(tile(flipped, R, C), tl.flip(tl.flip(values, 0), 1))
    tl.store(tile(best, R, K), tl.topk(values, K))


@triton.jit
def pick(x, index, out, AXIS: tl.constexpr, R: tl.constexpr, C: tl.constexpr):
    tl.store(tile(out, R, C), tl.gather(tl.load(tile(x, 16, 32)), tl.load(tile(index, R, C)), AXIS))


@triton.jit
def count(x, out, n, N: tl.constexpr, BINS: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(out + tl.arange(0, BINS), tl.histogram(tl.load(x + i), BINS, mask=i < n))


@triton.jit
def rearrange(x, woven, joined, scalars):
    i = tl.arange(0, 16)
    a, b = tl.load(x + i), tl.load(x + 16 + i)
    tl.store(woven + tl.arange(0, 32), tl.interleave(a, b))
    tl.store(joined + tl.arange(0, 32), tl.cat(a, b, can_reorder=True))
    first, second = tl.split(tl.load(x + tl.arange(0, 2)))
    tl.store(scalars + tl.arange(0, 2), tl.join(second, first))


@triton.jit
def row_statistics(x, probabilities, products, lowest, at):
    values = tl.load(tile(x, 8, 32))
    tl.store(tile(probabilities, 8, 32), tl.softmax(values, 1, keep_dims=True))
    tl.store(tile(products, 8, 32), tl.cumprod(values, 0, reverse=True))
    value, index = tl.min(values, 0, return_indices=True)
    tl.store(lowest + tl.arange(0, 32), value)
    tl.store(at + tl.arange(0, 32), index)


@triton.jit
def descriptor_copy(x, out, R, C, stride, shift):
    source = tl.make_tensor_descriptor(x, (R, C), (stride, 1), (16, 32))
    target = tl.make_tensor_descriptor(out, (R, C), (stride, 1), (16, 32))
    row, col = tl.program_id(0) * 16, tl.program_id(1) * 32
    target.store((row, col), source.load((row + shift, col)) + 1)


@triton.jit
def block_pointer_matmul(a, b, out, M, K):
    lhs = tl.make_block_ptr(a, (M, K), (K, 1), (0, 0), (32, 32), (1, 0))
    rhs = tl.make_block_ptr(b, (K, 32), (32, 1), (0, 0), (32, 32), (1, 0))
    acc = tl.zeros((32, 32), tl.float32)
    for _ in range(0, K, 32):
        x = tl.load(lhs, boundary_check=(0, 1), padding_option="zero")
        acc = tl.dot(x, tl.load(rhs, boundary_check=(0,), padding_option="zero"), acc)
        lhs, rhs = lhs.advance((0, 32)), tl.advance(rhs, (32, 0))
    tl.store(tile(out, 32, 32), acc)


@triton.jit
def scaled_dot(a, a_scale, b, b_scale, out):
    product = tl.dot_scaled(
        tl.load(tile(a, 32, 64)),
        tl.load(tile(a_scale, 32, 2)),
        "e4m3",
        tl.load(tile(b, 32, 32)),
        tl.load(tile(b_scale, 32, 2)),
        "e2m1",
    )
    tl.store(tile(out, 32, 32), product)


@triton.jit
def precise_dot(a, b, out, PRECISION: tl.constexpr):
    product = tl.dot(tl.load(tile(a, 32, 32)), tl.load(tile(b, 32, 32)), input_precision=PRECISION)
    tl.store(tile(out, 32, 32), product)


@triton.jit
def update(x, cells, old):
    i = tl.arange(0, 32)
    value = tl.load(x + i)
    tl.store(old + i, tl.atomic_max(cells + i, value, sem="relaxed"))
    tl.atomic_min(cells + 32 + i, value, mask=i < 20, scope="cta")
    tl.atomic_xor(cells + 64 + i, value, sem="release")
    tl.atomic_xchg(cells + 96 + i, value)
    tl.atomic_cas(cells + 128 + i, value, value + 1)


@triton.jit
def apply(x, out, NAME: tl.constexpr, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(out + i, getattr(libdevice, NAME)(tl.load(x + i)))


@triton.jit
def narrow_math(x, out, N: tl.constexpr):
    i = tl.arange(0, N)
    value = tl.load(x + i)
    tl.store(out + i, tl.abs(value))
    tl.store(out + N + i, tl.minimum(tl.maximum(value, -2), 3))
    tl.store(out + 2 * N + i, -value)


@triton.jit
def classify(x):
    if x < 0:
        if x < -10:
            return 0, x
        x = -x
    elif x == 0:
        return 1, x
    for bound in tl.static_range(4, 12, 4):
        if x < bound:
            return bound, x
    return 99, x * 2


@triton.jit
def early_returns(x, out):
    at = tl.program_id(0)
    kind, value = classify(tl.load(x + at))
    tl.store(out + 2 * at, kind)
    if kind == 1:
        return
    tl.store(out + 2 * at + 1, value)


@triton.jit
def list_range(bounds, out):
    total = 0
    for i in range(tl.load(bounds), tl.load(bounds + 1), tl.load(bounds + 2)):
        tl.store(out + total, i)
        total += 1


@triton.jit
def fibonacci(pair, steps):
    for _ in range(steps, 0, -1):
        pair = (pair[1], pair[0] + pair[1])
    return pair[0]


@triton.jit
def carry_constants(out, n):
    tl.store(out, fibonacci((0, 1), n) if n >= 0 else -1)


@triton.jit
def checked(x, n):
    i = tl.arange(0, 8)
    tl.device_assert(tl.load(x + i) > 0, "must be positive", mask=i < n)


WAVE = triton.runtime.driver.active.get_current_target().warp_size


@triton.autotune([triton.Config({"TUNED": WAVE})], key=[])
@triton.heuristics({"DERIVED": lambda args: 2 * WAVE})
@triton.jit
def wave_constants(
    out, TUNED: tl.constexpr, DERIVED: tl.constexpr, DEFAULT: tl.constexpr = 3 * WAVE
):
    tl.store(out + 0, TUNED)
    tl.store(out + 1, DERIVED)
    tl.store(out + 2, DEFAULT)


@triton.jit
def many_loads(x, out, n):
    total = tl.zeros((64,), tl.float32)
    for row in range(n):
        for part in tl.static_range(12):
            total += (part + 1) * tl.load(x + (row * 12 + part) * 64 + tl.arange(0, 64))
    tl.store(out + tl.arange(0, 64), total)
