"""Kernels in which the scheduler moves something that a small change would forbid it to move."""

import triton
import triton.language as tl


@triton.jit
def block(rows, stride):
    return (rows + tl.arange(0, 64)[:, None]) * stride + tl.arange(0, 64)[None, :]


@triton.jit
def searched_blocks(a, b, out, words, n):
    """The search for the lowest set bit never ends on a zero, and no word that is read is one."""
    total = tl.zeros((64, 64), tl.float32)
    for step in range(n):
        word, lowest = tl.load(words + step), 0
        while (word & 1) == 0:
            word, lowest = word >> 1, lowest + 1
        total += tl.dot(tl.load(a + block(lowest * 64, 64)), tl.load(b + block(step * 64, 64)))
    tl.store(out + block(0, 64), total)


@triton.jit
def counted_down(a, b, out, n):
    total, left = tl.zeros((64, 64), tl.float32), n
    while left > 0:
        total += tl.dot(tl.load(a + block(left * 32, 64)), tl.load(b + block(left * 32, 64)))
        left -= 2
    tl.store(out + block(0, 64), total)


@triton.jit
def biased(a, b, bias, other, out, n, WRITES: tl.constexpr):
    """`other` may be `bias`."""
    j, total = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
    if WRITES == "before":
        tl.store(other + j, j)
    for step in range(n):
        total += tl.dot(tl.load(a + block(step * 64, 64)), tl.load(b + block(step * 64, 64)))
        if WRITES == "within":
            tl.store(other + j, j)
    if WRITES == "after":
        tl.store(other + j, j)
    tl.store(out + block(0, 64), total + tl.load(bias + j)[:, None])


@triton.jit
def shared_by_the_last_axis(a, b, out, n):
    """Programs that differ only along axis 2 stream the same tiles of `b`."""
    head = tl.program_id(0) * tl.num_programs(1) + tl.program_id(1)
    rows = (head * tl.num_programs(2) + tl.program_id(2)) * 64
    left, total = tl.load(a + block(rows, 64)), tl.zeros((64, 64), tl.float32)
    for step in range(n):
        total += tl.dot(left, tl.load(b + block((head * n + step) * 64, 64)))
    tl.store(out + block(rows, 64), total)


@triton.jit
def split_sum(a, b, out, first, last, n):
    """Each program adds its products to `out`, and takes only the rows from `first` to `last`."""
    rows, total = tl.arange(0, 64)[:, None], tl.zeros((64, 64), tl.float32)
    for step in range(tl.program_id(0), n, tl.num_programs(0)):
        left = tl.load(a + block(step * 64, 64), (rows >= first) & (rows < last), 0)
        total += tl.dot(left, tl.load(b + block(step * 64, 64)))
    tl.atomic_add(out + block(0, 64), total, rows < last, sem="relaxed")


@triton.jit
def recomputed_weights(a, b, peaks, out, scale, n):
    """As in attention's backward pass: the scores have two scales, and no use but the exponent."""
    total = tl.zeros((64, 64), tl.float32)
    left, peak = tl.load(a + block(0, 64)), tl.load(peaks + tl.arange(0, 64))
    for step in range(n):
        scores = tl.dot(left, tl.load(b + block(step * 64, 64))) * scale * 0.5
        total += tl.exp2(scores - peak[:, None])
    tl.store(out + block(0, 64), total)


@triton.jit
def gathered_under_a_branch(a, b, out, rows, flags, n):
    """Only a producer needs `rows`, and the computing waves have a ring of their own for `b`."""
    i, total = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
    for step in range(n):
        if tl.load(flags + step) != 0:
            left = tl.load(a + tl.load(rows + step * 64 + i)[:, None] * 64 + i[None, :])
            total = tl.dot(left, tl.load(b + block(step * 64, 64)), total)
        total += tl.load(b + block(step * 64, 64)).to(tl.float32)
    tl.store(out + block(0, 64), total)


@triton.jit
def grows(a, b, out, sizes, count, lengths, new_lengths):
    """Only a producer needs the sum of `sizes`, so it is late to read a length that is replaced."""
    first, total = 0, tl.zeros((64, 64), tl.float32)
    for i in range(count):
        first += tl.load(sizes + i)
    n = tl.load(lengths + tl.program_id(0))
    for step in range(n):
        total += tl.dot(tl.load(a + block((first + step) * 64, 64)), tl.load(b + block(step * 64, 64)))
    tl.store(new_lengths + tl.program_id(0), n + 1)
    tl.store(out + block(tl.program_id(0) * 64, 64), total)


@triton.jit
def bias_after_branches(a, b, out, bias, flags, n):
    total = tl.zeros((64, 64), tl.float32)
    for step in range(n):
        total += tl.dot(tl.load(a + block(step * 64, 64)), tl.load(b + block(step * 64, 64)))
        for i in tl.static_range(5):
            if tl.load(flags + i) != 0:
                total += tl.dot(tl.load(a + block((step + i) * 64, 64)), tl.load(b + block(i * 64, 64)))
        total += tl.load(bias + step * 64 + tl.arange(0, 64)[None, :])
    tl.store(out + block(0, 64), total)


@triton.jit
def differences(x, out, rows, parts):
    """Each branch keeps its load from memory that is not there."""
    columns = tl.arange(0, 64)
    for row in range(rows):
        value = tl.load(x + row * 64 + columns)
        if row > 0:
            value -= tl.load(x + (row - 1) * 64 + columns)
        if parts == 0:
            value *= 2
        else:
            value += tl.load(x + row // parts * 64)
        tl.store(out + row * 64 + columns, value)


@triton.jit
def biased_softmax(a, b, bias, out, scale):
    scores = (tl.dot(tl.load(a + block(0, 64)), tl.load(b + block(0, 64))) * 0.25 - tl.load(bias + block(0, 64))) * scale
    weights = tl.exp(scores - tl.max(scores, 1)[:, None])
    tl.store(out + block(0, 64), weights / tl.sum(weights, 1)[:, None])
