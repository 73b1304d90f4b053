"""Hands Triton's own objects to Nereid, in a process that has Triton's LLVM loaded."""

import nereid
import numpy as np
import samples
import triton
import triton.language as tl
from triton.language import sigmoid
from triton.language.extra import libdevice

OFFSET = tl.constexpr(int(np.arange(101).max()))


@triton.jit
def shifted(x):
    return samples.double(x) + OFFSET


def make(factor):
    configs = [triton.Config({"BLOCK": int(np.int64(block))}) for block in (32, 64)]

    @triton.heuristics({"LAST": lambda args: int(args["x"].argmax())})
    @triton.autotune(configs, key=[])
    @triton.jit
    def kernel(x, out, BLOCK: tl.constexpr, LAST: tl.constexpr):
        i = tl.arange(0, BLOCK)
        value = tl.load(x + i)
        tl.store(out + i, shifted(value) * factor + sigmoid(value) + libdevice.tanh(value) + LAST)

    return kernel


x, out = np.linspace(-1, 1, 32, dtype=np.float32), np.zeros(32, np.float32)
kernel = nereid.jit(make(tl.constexpr(3)))
kernel[(1,)](x, out, target="gfx1201")
np.testing.assert_allclose(out, (2 * x + 100) * 3 + 1 / (1 + np.exp(-x)) + np.tanh(x) + 31, rtol=1e-6)
try:
    kernel[(1,)](x[:8].copy(), out, target="gfx1201")
    raise AssertionError("the load is out of bounds")
except nereid.Error as error:
    assert "live.py:27:17:" in str(error), error

nereid.jit(samples.apply)[(1,)](out, (x, (31, tl.constexpr(1))), shifted, tl.int32, "add", target="sm_80")
assert out[0] == 103


def stored(kernel, *arguments):
    out = np.zeros(1, np.float32)
    nereid.jit(kernel)[(1,)](out, *arguments, target="gfx942")
    return out[0]


samples.GAIN, samples.PAIR = tl.constexpr(7), tl.constexpr((9, 2))
START = 3


@triton.jit
def through_a_module(out, FIRST: tl.constexpr = START):
    tl.store(out, FIRST * 1000 + samples.GAIN * 100 + samples.gained())


START = 4
assert stored(through_a_module) == 3779


def constant(value):
    DIGIT = tl.constexpr(value)

    @triton.jit
    def get():
        return DIGIT

    return get


def closures():
    first, second, DIGIT = constant(1), constant(2), tl.constexpr(5)

    @triton.jit
    def kernel(out):
        tl.store(out, first() * 100 + second() * 10 + DIGIT)

    return kernel


assert stored(closures()) == 125


def tuned_by_calls(table):
    @triton.jit
    def kernel(out, n, BLOCK: tl.constexpr, A: tl.constexpr = 0, B: tl.constexpr = 0):
        tl.store(out, BLOCK * 100 + A * 10 + B)

    rules = {"A": lambda args: table[args["BLOCK"]],
             "B": lambda args: args["n"] % 8}
    return triton.autotune([triton.Config({"BLOCK": 4}), triton.Config({"BLOCK": 64})], key=["n"],
                           prune_configs_by={"early_config_prune": samples.covering})(triton.heuristics(rules)(kernel))


assert [stored(tuned_by_calls({4: 1, 64: 2}), n) for n in (3, 50)] == [413, 6422]


@triton.heuristics({"TWICE": lambda args: 2 * args["n"]})
@nereid.jit(do_not_specialize=["n"], on_compile=(events := []).append)
def wrapped(out, n, TWICE: tl.constexpr):
    tl.store(out, n + TWICE)


wrapped[(1,)](out, 16, target="sm_80")
assert out[0] == 48 and events[0].signature == "*fp32:16, i32, 32"
