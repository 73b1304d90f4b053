"""Kernels in the language of Triton 3.9, on classes of their own."""

import triton
import triton.language as tl


@triton.aggregate
class Moments:
    total: tl.tensor
    squares: tl.tensor
    WIDTH: tl.constexpr = 16

    @staticmethod
    @triton.jit
    def empty(WIDTH: tl.constexpr):
        return Moments(tl.zeros((WIDTH,), tl.float32), tl.zeros((WIDTH,), tl.float32), WIDTH)

    @triton.jit
    def add(self, x):
        return tl.aggregate_replace(self, total=self.total + x, squares=self.squares + x * x)

    @triton.constexpr_function
    def both_widths(self):
        return 2 * self.WIDTH

    @triton.jit
    def save(self, out):
        tl.store(out + tl.arange(0, self.both_widths()), tl.cat(self.total, self.squares))


@triton.jit
def moments_of_chosen_rows(x, chosen, out, rows, WIDTH: tl.constexpr):
    moments = Moments.empty(WIDTH)
    for row in range(rows):
        if tl.load(chosen + row) != 0:
            moments = moments.add(tl.load(x + row * WIDTH + tl.arange(0, moments.WIDTH)))
    moments.save(out)


@triton.aggregate
class Row:
    base: tl.tensor
    N: tl.constexpr = 8

    @triton.jit
    def pointers(self):
        return self.base + tl.arange(0, self.N)

    @triton.jit
    def read(self):
        return tl.load(self.pointers())


@triton.aggregate
class SpacedRow(Row):
    STEP: tl.constexpr = 2

    @triton.jit
    def pointers(self):
        return self.base + self.STEP * tl.arange(0, self.N)


@triton.jit
def inherited(x, out):
    i = tl.arange(0, 8)
    tl.store(out + i, Row(x).read())
    tl.store(out + 8 + i, SpacedRow(x).read())
    tl.store(out + 16 + i, SpacedRow(STEP=3, base=x + 1).read())


@triton.aggregate
class Complex:
    re: tl.tensor
    im: tl.tensor

    @triton.jit
    def __add__(self, other):
        return Complex(self.re + other.re, self.im + other.im)

    @triton.jit
    def __mul__(self, other):
        return Complex(self.re * other.re - self.im * other.im, self.re * other.im + self.im * other.re)

    @triton.jit
    def __rmul__(self, scale):
        return Complex(scale * self.re, scale * self.im)

    @triton.jit
    def __neg__(self):
        return Complex(-self.re, -self.im)

    @triton.jit
    def __gt__(self, size):
        return self.re * self.re + self.im * self.im > size * size

    @triton.jit
    def __getitem__(self, index: tl.constexpr):
        return self.im if index else self.re


@triton.jit
def complex_steps(re, im, is_large, steps):
    i = tl.arange(0, 32)
    c = Complex(tl.load(re + i), tl.load(im + i))
    z = c
    done = 0
    while done < steps:
        z = 0.5 * (z * z)
        z += -c
        done += 1
    tl.store(re + i, z[0])
    tl.store(im + i, z[1])
    tl.store(is_large + i, 1.0 < z)


@triton.aggregate
class Scale:
    BY: tl.constexpr
    SHAPE: tl.constexpr

    @triton.constexpr_function
    def __init__(self, exponent):
        self.BY = tl.constexpr(2**exponent)
        self.SHAPE = tl.constexpr((2, 4))

    @triton.jit
    def apply(self, x):
        return tl.sum(tl.reshape(x * self.BY, self.SHAPE), 0)


EIGHTFOLD = tl.constexpr(Scale(3))


@triton.aggregate
class Scaled:
    row: Row
    scale: Scale

    @triton.jit
    def read(self):
        return self.scale.apply(self.row.read())


@triton.constexpr_function
def half_of(row):
    return row.N // 2


@triton.jit
def nested(x, out, second):
    scaled = Scaled(Row(x), Scale(1))
    if second:
        scaled = tl.aggregate_replace(scaled, row=Row(x + 8))
    i = tl.arange(0, half_of(scaled.row))
    tl.store(out + i, scaled.read())
    tl.store(out + 4 + i, EIGHTFOLD.apply(scaled.row.read()))


class stamp:
    """Appends its digit to a number in memory, on the way in and on the way out."""

    __triton_builtin__ = True

    def __init__(self, where, digit, _semantic=None):
        self.where, self.digit, self.semantic = where, digit, _semantic

    def append(self):
        old = tl.load(self.where, _semantic=self.semantic)
        shifted = tl.mul(old, 10, _semantic=self.semantic)
        tl.store(self.where, tl.add(shifted, self.digit, _semantic=self.semantic), _semantic=self.semantic)
        return old

    def __enter__(self):
        return self.append()

    def __exit__(self, kind, value, traceback):
        self.append()


@triton.jit
def managers(log, seen):
    with stamp(log, 1), stamp(log, 2) as before, stamp(log, 3):
        tl.store(log, tl.load(log) * 10 + 9)
        kept = before + 100
    tl.store(seen, kept)
