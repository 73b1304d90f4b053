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
    assert "live.py:27:" in str(error), error

nereid.jit(samples.apply)[(1,)](out, (x, (31, tl.constexpr(1))), shifted, tl.int32, "add", target="sm_80")
assert out[0] == 103
