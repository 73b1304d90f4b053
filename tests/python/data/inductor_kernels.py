"""Kernels that call each of the jit functions that PyTorch's Inductor keeps for its generated code."""

import triton
import triton.language as tl
from torch._inductor.runtime import triton_helpers as helpers


@triton.jit
def save(out, values):
    for k in tl.static_range(len(values)):
        tl.store(out + k * values[k].numel + tl.arange(0, values[k].numel), tl.ravel(values[k]))


@triton.jit
def rows_of(x):
    return tl.load(x + tl.arange(0, 4)[:, None] * 32 + tl.arange(0, 32)[None, :])


@triton.jit
def division(xs, ys, out):
    x, y = rows_of(xs), rows_of(ys)
    save(out, (helpers.div_floor_integer(x, y), helpers.remainder_integer(x, y)))


@triton.jit
def elementwise(xs, ys, out):
    x, y = rows_of(xs), rows_of(ys)
    mantissa, exponent = helpers.frexp(y)
    save(out, (helpers.minimum(x, y), helpers.maximum(x, y), mantissa, exponent, helpers.exp(x, True), helpers.exp(x, False)))


@triton.jit
def reductions(xs, out):
    x, i = rows_of(xs), tl.broadcast_to(tl.arange(0, 32)[None, :], (4, 32))
    least, least_at = helpers.min_with_index(x, i, 1)
    most, most_at = helpers.max_with_index(x, i, 1)
    save(out, (helpers.min2(x, 1), helpers.max2(x, 1), least, least_at, most, most_at, helpers.any(x > 2, 1),
               helpers.prod(tl.where(i < 4, x, 1), 1), helpers.select_one(x, i == 5, 1)))


@triton.jit
def statistics(xs, out, blocks, FAST: tl.constexpr):
    mean, m2, weight = tl.zeros((4, 32), tl.float32), tl.zeros((4, 32), tl.float32), tl.zeros((4, 32), tl.float32)
    most, total = tl.full((4, 32), float("-inf"), tl.float32), tl.zeros((4, 32), tl.float32)
    for block in range(blocks):
        x = rows_of(xs + 128 * block)
        mean, m2, weight = helpers.welford_reduce(x, mean, m2, weight, block == 0)
        most, total = helpers.online_softmax_combine(most, total, tl.where(x < -1, float("-inf"), x), FAST)
    save(out, helpers.welford(mean, m2, weight, 1) + helpers.online_softmax_reduce(most, total, 1, FAST))


@triton.jit
def random_integers(out, seed, low, high):
    i = tl.arange(0, 64)
    words = tl.randint4x(seed, i)
    save(out, (helpers.randint64(seed, i, low, high), words[0].to(tl.uint32), words[1].to(tl.uint32)))


@triton.jit
def bucketize(xs, edges, order, out, RIGHT: tl.constexpr):
    save(out, (helpers.bucketize_binary_search(rows_of(xs), edges, 7, 7, 1, 0, tl.int64, RIGHT, order, 1, 0),))


@triton.jit
def sort(xs, out, n, STABLE: tl.constexpr, DESCENDING: tl.constexpr):
    i = tl.arange(0, 32)[None, :].to(tl.int16)
    save(out, helpers.sort_with_index(rows_of(xs), i, n, 1, stable=STABLE, descending=DESCENDING))


@triton.jit
def add(a, b):
    return a + b


@triton.jit
def split_scan(xs, out, scratch):
    index = tl.program_id(0)
    i = index * 32 + tl.arange(0, 32)
    x = tl.load(xs + i)
    if x.dtype.primitive_bitwidth == 64:
        before = helpers.exclusive_scan_decoupled_lookback_64(scratch, tl.sum(x), index, add)
    else:
        before = helpers.exclusive_scan_decoupled_lookback(scratch, tl.sum(x), index, add, tl.uint32, tl.uint64)
    tl.store(out + i, tl.cumsum(x) + tl.where(index == 0, 0, before))


@triton.jit
def cooperate(parts, out, semaphore, N: tl.constexpr):
    tl.store(parts + tl.program_id(0), tl.program_id(0) + 1)
    helpers.x_grid_barrier(semaphore)
    i = tl.arange(0, helpers.constexpr_next_power_of_2(N))
    mask = i < N if N != i.numel else None
    total = tl.sum(tl.load(parts + i, mask, other=helpers.if_mask(mask, 0)))
    tl.store(out + tl.program_id(0), helpers.device_assert_then(total < 16, "too many", total))
