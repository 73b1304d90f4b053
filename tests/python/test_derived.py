"""`gradient` and `bounds`, the builtins that derive one program from another."""

import math
import random

import numpy as np
import pytest

import nereid

HEADER = """
import triton
import triton.language as tl
from triton.language.extra import libdevice
from triton.language.extra.nereid import bounds, depends_on, gradient
"""
ERF = np.vectorize(math.erf)
FUNCTIONS = {
    **{f"libdevice.{name}(x)": getattr(np, name.replace("a", "arc", name.startswith("a"))) for name in (
        "exp exp2 expm1 log log2 log10 log1p sqrt cbrt sin cos tan asin acos atan sinh cosh tanh asinh atanh".split())},
    "libdevice.acosh(x + 1)": lambda x: np.arccosh(x + 1),
    "libdevice.exp10(x) + libdevice.fast_sinf(x)": lambda x: 10**x + np.sin(x),
    "libdevice.sinpi(x) * libdevice.cospi(x / 3)": lambda x: np.sin(np.pi * x) * np.cos(np.pi * x / 3),
    "tl.erf(x) - 2 * libdevice.erfc(x) + libdevice.normcdf(x)": lambda x: 3 * ERF(x) + ERF(x / 2**0.5) / 2,
    "tl.rsqrt(x) + libdevice.rcp_rn(x)": lambda x: x**-0.5 + 1 / x,
    "libdevice.pow(x, 1 - x) + libdevice.pow(-x, 3)": lambda x: x ** (1 - x) - x**3,
    "libdevice.hypot(x, x * x) + libdevice.atan2(x, 1 - x)": lambda x: np.hypot(x, x * x) + np.arctan2(x, 1 - x),
    "tl.fma(x, x, x) + tl.div_rn(x, x + 1)": lambda x: x * x + x + x / (x + 1),
    "tl.abs(x - 0.5) + tl.floor(4 * x) + libdevice.copysign(x, -1.0)": lambda x: abs(x - 0.5) - x,
    "tl.clamp(x, 0.3, 0.6) + tl.where(x > 0.5, x * x, -x)": lambda x: x.clip(0.3, 0.6) + np.where(x > 0.5, x * x, -x),
    "tl.sigmoid(x - 200) + tl.sigmoid(x)": lambda x: 1 / (1 + np.exp(-x)),
    "x.to(tl.float64).to(tl.float32) * tl.sum(x)": lambda x: x * x.sum(),
    "x * tl.max(x, 1)[:, None] - tl.min(x, 0)[None, :]": lambda x: x * x.max(1)[:, None] - x.min(0),
    "x.T * tl.interleave(*tl.split(tl.reshape(x * x, (4, 2, 2)))[::-1])":
        lambda x: x.T * (x * x).reshape(4, 2, 2)[..., ::-1].reshape(4, 4),
    "tl.gather(x * x, (x * 3.9).to(tl.int32), 1) * x": lambda x: np.take_along_axis(x * x, (x * 3.9).astype(int), 1) * x,
    "x * tl.gather(x, tl.arange(0, 4)[None, :] // 3, 0)": lambda x: x * x[np.arange(4) // 3, np.arange(4)],
    "tl.load(x_ptr + at, mask=at < 5, other=x * x)": lambda x: np.where(np.arange(16).reshape(4, 4) < 5, 0, x * x),
    "x * x if tl.program_id(0) == 0 else tl.exp(x)": lambda x: x * x,
    "x * x if tl.program_id(0) == 1 else tl.exp(x)": np.exp,
}


def test_gradients_match_central_differences():
    source = HEADER + """
@triton.jit
def kernel(x_ptr, weights_ptr, out):
    at = tl.arange(0, 4)[:, None] * 4 + tl.arange(0, 4)[None, :]
    x, weights = tl.load(x_ptr + at), tl.load(weights_ptr + at)
""" + "".join(f"    tl.store(out + {16 * i} + at, gradient({text}, x, weights))\n" for i, text in enumerate(FUNCTIONS))
    rng = np.random.default_rng(0)
    x, weights = rng.uniform(0.1, 0.9, (2, 4, 4)).astype(np.float32)
    out = np.zeros((len(FUNCTIONS), 16), np.float32)
    nereid.parse(source).kernel[1](x, weights, out, target="gfx942")
    for got, (text, function) in zip(out, FUNCTIONS.items()):
        steps = np.eye(16).reshape(16, 4, 4) * 1e-6
        expected = [((function(x + step) - function(x - step)) * weights).sum() / 2e-6 for step in steps]
        np.testing.assert_allclose(got, expected, rtol=1e-3, atol=1e-4, err_msg=text)


def integer_expression(rng, depth):
    if depth == 0:
        return rng.choice(["a", "b", "a", "b", f"(zero + {rng.choice([-9, 1, 5, 64, 2**30])})"])
    x, y, z = (integer_expression(rng, rng.randrange(depth)) for _ in range(3))
    divisor, order = rng.choice([1, 3, 16, -4]), rng.choice(["<", "<=", ">", ">=", "==", "!="])
    return rng.choice([
        *(f"({x} {op} {y})" for op in "+-*&|^"), f"({x} // {divisor})", f"({x} % {divisor})", f"({x} >> 2)",
        f"({x} << 29)", f"tl.abs({x})", f"tl.minimum({x}, {y})", f"tl.maximum({x}, {y})", f"{x}.to(tl.int8).to(tl.int32)",
        f"tl.where({x} {order} {y}, {z}, {y})", f"(({x} {order} {y}) | ~({y} < {z}) & ({x} > 0)).to(tl.int32)",
        f"({x}.to(tl.uint32) {order} {y}.to(tl.uint32)).to(tl.int32)", f"({x}.to(tl.uint32) // 7 % 9).to(tl.int32)",
        f"({x}.to(tl.int64) * {y} * {z} >> 3).to(tl.int32)", f"({x} * 1e-3).to(tl.int32)"])


@pytest.mark.parametrize("seed", range(4))
def test_bounds_hold_over_the_whole_box(seed):
    """Each program bounds random expressions over one box, and also evaluates them on all of it."""
    rng = random.Random(seed)
    expressions = [integer_expression(rng, 3) for _ in range(25)]
    source = HEADER + "".join(f"""
@triton.jit
def f{i}(a, b, zero):
    return {text}
""" for i, text in enumerate(expressions)) + f"""
@triton.jit
def kernel(boxes, out):
    a, a_last, b, b_last = [tl.load(boxes + tl.program_id(0) * 4 + i) for i in (0, 1, 2, 3)]
    steps, zero = tl.arange(0, 256), tl.program_id(1)
    out += tl.program_id(0) * 100
    for f in ({", ".join(f"f{i}" for i in range(25))}):
        low, high = bounds(f(a, b, zero), (a, a_last), (b, b_last))
        values = f(tl.minimum(a + steps // 16, a_last), tl.minimum(b + steps % 16, b_last), zero) + 0 * steps
        for number in (low, tl.min(values), tl.max(values), high):
            tl.store(out, number)
            out += 1
"""
    corners = np.int32([[rng.choice([-40, -8, -1, 0, 3, 120, 2**31 - 17]) for _ in range(2)] for _ in range(40)])
    sides = np.int32([[rng.choice([0, 0, 1, 15]) for _ in range(2)] for _ in range(40)])
    out = np.zeros((40, 25, 4), np.int32)
    nereid.parse(source).kernel[40](np.stack([corners, corners + sides], 2), out, num_warps=1, target="sm_80")
    for i, text in enumerate(expressions):
        low, least, most, high = out[:, i].T
        assert ((low <= least) & (most <= high)).all(), text
        assert (low == high)[~sides.any(1)].all(), text


def test_dependence_follows_data_and_control():
    source = HEADER + """
@triton.jit
def kernel(out, a, b):
    chosen = 1
    if a > 0:
        chosen = 2
    for number in (depends_on(tl.load(out + a), a), depends_on(chosen, a), depends_on(chosen, b), depends_on(3, a),
                   depends_on(tl.load(out + a) + b, a, True), depends_on(tl.load(out + a) + b, b, through_memory=True)):
        tl.store(out, number)
        out += 1
"""
    out = np.zeros(6, np.int32)
    nereid.parse(source).kernel[1](out, 2, 3)
    assert out.tolist() == [1, 1, 0, 0, 1, 0]
