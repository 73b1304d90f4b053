"""Math functions, casts and integer edge cases, against float64 NumPy and Python's own arithmetic."""

import math

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

f16, f32, f64, i32, i64 = np.float16, np.float32, np.float64, np.int32, np.int64
bf16 = ml_dtypes.bfloat16
FP8 = [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2fnuz]
BLOCK = 128
beyond_triton = pytest.mark.beyond_triton

KERNEL = """
import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def apply(x_ptr, y_ptr, out_ptr):
    i = tl.program_id(0) * {block} + tl.arange(0, {block})
    x, y = tl.load(x_ptr + i), tl.load(y_ptr + i)
    tl.store(out_ptr + i, {expression})
"""


@pytest.fixture
def evaluate(run, tmp_path):
    """evaluate("x + y", x, y, dtype) runs the expression on each element."""

    def apply(expression, x, y=None, dtype=None):
        path = tmp_path / f"kernel{len(list(tmp_path.glob('*.py')))}"
        path.with_suffix(".py").write_text(KERNEL.format(block=BLOCK, expression=expression))
        blocks = -(-len(x) // BLOCK)
        padded = [np.resize(operand, blocks * BLOCK).copy() for operand in (x, x if y is None else y)]
        out = np.zeros(blocks * BLOCK, dtype or x.dtype)
        run(f"{path}:apply", *padded, out, grid=(blocks,), num_warps=1)
        return out[: len(x)]

    with np.errstate(all="ignore"):
        yield apply


def assert_within(got, want, ulps):
    rounded = want.astype(got.dtype)
    finite = np.isfinite(rounded)
    assert_array_equal(got[~finite], rounded[~finite])
    errors = np.abs(got[finite] - want[finite]) / np.spacing(np.abs(rounded[finite])).astype(f64)
    worst = np.argmax(errors)
    assert errors[worst] <= ulps, f"{got[finite][worst]} is not {want[finite][worst]}"


def assert_same_values(got, want):
    """Equal as numbers, NaN for NaN, and with the same sign on a zero."""
    got, want = got.astype(f64), want.astype(f64)
    assert_array_equal(got, want)
    assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


def between(low, high):
    return np.linspace(low, high, 509)


def both_signs(low, high):
    return np.concatenate([np.geomspace(low, high, 256), -np.geomspace(low, high, 253)])


SPECIAL = [0.0, np.inf, -np.inf, np.nan]
POSITIVE = np.concatenate([np.geomspace(1e-44, 3e38, 250), between(0.5, 2), [-1, -1e-42, 1], SPECIAL])
NORMAL = np.concatenate([np.geomspace(1e-37, 3e38, 508), SPECIAL])
AROUND_ZERO = np.concatenate([both_signs(1e-30, 100), between(-5, 5), SPECIAL])

# The call, the reference, the inputs and the most error in units of the last place.
UNARY = [
    ("tl.exp2", np.exp2, np.append(between(-126, 129), SPECIAL), 3),
    ("tl.exp", np.exp, np.append(between(-4, 4), SPECIAL), 8),
    ("libdevice.exp", np.exp, np.append(between(-110, 90), SPECIAL), 4),
    ("tl.log", np.log, POSITIVE, 3),
    ("tl.log2", np.log2, POSITIVE, 3),
    ("tl.sqrt", np.sqrt, NORMAL, 2),
    ("tl.rsqrt", lambda x: 1 / np.sqrt(x), NORMAL, 3),
    ("tl.erf", np.vectorize(math.erf), AROUND_ZERO, 4),
    ("libdevice.tanh", np.tanh, AROUND_ZERO, 8),
    ("tl.sin", np.sin, both_signs(1e-10, 1e30), 4),
    ("tl.cos", np.cos, both_signs(1e-10, 1e30), 4),
    ("libdevice.tan", np.tan, between(-10, 10), 5),
    ("libdevice.asin", np.arcsin, between(-1.1, 1.1), 4),
    ("libdevice.atan", np.arctan, AROUND_ZERO, 5),
    ("libdevice.sinh", np.sinh, AROUND_ZERO, 4),
    ("libdevice.log1p", np.log1p, AROUND_ZERO, 4),
    ("libdevice.expm1", np.expm1, AROUND_ZERO, 4),
    ("libdevice.erfc", np.vectorize(math.erfc), between(-4, 8), 16),
    ("libdevice.lgamma", np.vectorize(math.lgamma), between(2.5, 100), 16),
]
BINARY = [
    ("x / y", np.divide, both_signs(1e-30, 1e30), both_signs(1e-44, 3e38), 3),
    ("x % y", np.fmod, both_signs(1e-3, 1e20), between(0.1, 7), 0),
    ("libdevice.pow(x, y)", np.power, np.geomspace(1e-3, 1e3, 509), between(-9, 9), 16),
    ("libdevice.atan2(x, y)", np.arctan2, both_signs(1e-3, 1e3), between(-9, 9.1), 6),
]


@pytest.mark.parametrize("dtype", [f32, f64])
@pytest.mark.parametrize("name, reference, x, ulps", UNARY, ids=[row[0] for row in UNARY])
def test_unary_function(evaluate, name, reference, x, ulps, dtype):
    x = x.astype(dtype)
    assert_within(evaluate(f"{name}(x)", x), reference(x.astype(f64)), ulps)


@pytest.mark.parametrize("dtype", [f32, f64])
@pytest.mark.parametrize("call, reference, x, y, ulps", BINARY, ids=[row[0] for row in BINARY])
def test_binary_function(evaluate, call, reference, x, y, ulps, dtype):
    x, y = x.astype(dtype), y.astype(dtype)
    assert_within(evaluate(call, x, y), reference(x.astype(f64), y.astype(f64)), ulps)


@pytest.mark.parametrize("name, reference", [
    ("fast_sinf", np.sin), ("fast_cosf", np.cos), ("fast_logf", np.log), ("fast_log2f", np.log2), ("fast_expf", np.exp),
])
def test_fast_function(evaluate, name, reference):
    x = between(0.1, 3).astype(f32)
    np.testing.assert_allclose(evaluate(f"libdevice.{name}(x)", x), reference(x.astype(f64)), rtol=1e-6, atol=2e-6)


@pytest.mark.parametrize("expression, reference", [
    ("tl.floor(x / y)", lambda x, y: np.floor(x / y)),
    ("libdevice.trunc(tl.abs(-x / y))", lambda x, y: np.trunc(x / y)),
    ("(x / y * 127).to(tl.int32)", lambda x, y: np.trunc(x / y * 127)),
    ("tl.ceil(x / tl.max(y))", lambda x, y: np.ceil(x / y.max())),
    ("libdevice.rint(x / (2 * y))", lambda x, y: np.rint(x / (2 * y))),
], ids=range(5))
def test_an_exact_quotient_rounds_to_the_right_whole_number(evaluate, backend, expression, reference):
    if not backend.startswith("gfx"):
        pytest.skip("NVIDIA's division is approximate in Triton too")
    y = np.arange(1, BLOCK + 1, dtype=f32) * f32(0.5) + 18.5
    x = (y.max() if "max" in expression else y) * (np.arange(BLOCK, dtype=f32) % 7 + 1)
    assert_array_equal(evaluate(expression, x, y), reference(x, y))


@pytest.mark.parametrize("dtype", [f32, f64])
def test_lgamma_at_its_poles(evaluate, dtype):
    assert_array_equal(evaluate("libdevice.lgamma(x)", np.array([-np.inf, np.inf, 0, -3], dtype)), np.inf)


def test_rounding_to_whole_numbers(evaluate):
    x = np.array([0.5, 1.5, 2.5, -0.5, -2.5, 0.49999997, -0.2, 8388609, 1e30], f32)
    assert_same_values(evaluate("libdevice.round(x)", x), np.array([1, 2, 3, -1, -3, 0, -0.0, 8388609, 1e30], f32))
    assert_same_values(evaluate("libdevice.rint(x)", x), np.rint(x))
    assert_array_equal(evaluate("libdevice.llrint(x)", x[:-1], dtype=i64), np.rint(x[:-1]))


@pytest.mark.parametrize("dtype", [f16, bf16])
@pytest.mark.parametrize("operator", ["+", "-", "*"])
def test_narrow_arithmetic_rounds_once(evaluate, operator, dtype):
    x, y = np.random.default_rng(0).normal(size=(2, 512)).astype(dtype)
    exact = {"+": np.add, "-": np.subtract, "*": np.multiply}[operator](x.astype(f32), y.astype(f32))
    assert_same_values(evaluate(f"x {operator} y", x, y), exact.astype(dtype))


def finite_values(dtype):
    """Every non-negative finite value of a narrow float type, in order, which is also that of their bits."""
    size = np.dtype(dtype).itemsize
    values = np.arange(1 << (8 * size - 1)).astype(f"u{size}").view(dtype).astype(f64)
    return values[np.isfinite(values)]


def around_ties(values, source):
    """The midpoints of neighbouring values and the source's next value each side, with what each rounds to."""
    low, high = values[:-1], values[1:]
    middle = ((low + high) / 2).astype(source)
    even = np.where(np.arange(len(low)) % 2 == 0, low, high)
    x = np.concatenate([np.nextafter(middle, source(0)), middle, np.nextafter(middle, source(np.inf))])
    return x, np.concatenate([low, even, high]), np.tile(low, 3)


@beyond_triton
@pytest.mark.parametrize("source", [f32, f64])
@pytest.mark.parametrize("dtype", [*FP8, f16, bf16])
def test_narrowing_rounds_ties_to_even(evaluate, dtype, source):
    x, nearest, _ = around_ties(finite_values(dtype)[:2048], source)
    got = evaluate("x.to(out_ptr.dtype.element_ty)", np.append(x, -x), dtype=dtype)
    assert_array_equal(got.astype(f64), np.append(nearest, -nearest))


@beyond_triton
@pytest.mark.parametrize("dtype", [*FP8, f16, bf16])
def test_narrowing_toward_zero(evaluate, dtype):
    values = finite_values(dtype)
    x, _, below = around_ties(values[-512:], f32)
    x, below = np.append(x, np.finfo(f32).max), np.append(below, values[-1])
    got = evaluate("x.to(out_ptr.dtype.element_ty, fp_downcast_rounding='rtz')", np.append(x, -x), dtype=dtype)
    assert_array_equal(got.astype(f64), np.append(below, -below))


@beyond_triton
@pytest.mark.parametrize("fp8", FP8)
def test_fp8_saturates_and_keeps_nan(evaluate, fp8):
    largest = finite_values(fp8)[-1]
    got = evaluate("x.to(out_ptr.dtype.element_ty)", np.array([1e9, -np.inf, np.nan, -1e-20], f32), dtype=fp8)
    assert_array_equal(got.astype(f64), [largest, -largest, np.nan, 0])


@beyond_triton
@pytest.mark.parametrize("dtype", [f16, bf16, f32])
@pytest.mark.parametrize("fp8", FP8)
def test_every_fp8_widens(evaluate, fp8, dtype):
    x = np.arange(256, dtype=np.uint8).view(fp8)
    assert_same_values(evaluate("x.to(out_ptr.dtype.element_ty)", x, dtype=dtype), x)


def test_every_kind_of_nan_narrows_to_nan(evaluate):
    x = np.array([0x7F800001, 0x7FFFFFFF, 0xFFFFFFFF, 0xFFC00000, 0x7FFF8000], np.uint32).view(f32)
    assert np.isnan(evaluate("x.to(tl.bfloat16)", x, dtype=bf16).astype(f32)).all()
    assert np.isnan(evaluate("(x * 3).to(tl.bfloat16)", x, dtype=bf16).astype(f32)).all()


@pytest.mark.parametrize("dtype", [f16, bf16])
@pytest.mark.parametrize("source", [np.int8, np.uint8, i32])
def test_small_integers_become_floats_exactly(evaluate, source, dtype):
    x = np.arange(-128, 128).astype(source)
    assert_array_equal(evaluate("x", x, dtype=dtype).astype(f64), x)
    assert_array_equal(evaluate("((x >> 2) & 15).to(tl.int32) - 8", x, dtype=dtype).astype(f64), (x >> 2 & 15).astype(int) - 8)


@beyond_triton
def test_lanes_that_divide_by_zero_or_shift_too_far_leave_the_others_alone(evaluate):
    x, y = np.arange(-60, 68, dtype=i32), np.tile(np.array([0, 3, -7, 40], i32), 32)
    quotient = np.trunc(x / np.where(y == 0, 1, y))
    assert_array_equal(evaluate("tl.where(y != 0, x // y, -1)", x, y), np.where(y != 0, quotient, -1))
    assert_array_equal(evaluate("tl.where(y == 3, x << y, x // tl.where(y == 3, 0, 1))", x, y), np.where(y == 3, x * 8, x))


@pytest.mark.parametrize("dtype", [i32, i64])
def test_counting_bits(evaluate, dtype):
    width = 8 * np.dtype(dtype).itemsize
    x = np.array([0, 1, -1, 12, 1 << 20, -(1 << 30)], dtype)
    unsigned = [int(value) % (1 << width) for value in x]
    assert evaluate("libdevice.popc(x)", x).tolist() == [bin(value).count("1") for value in unsigned]
    assert evaluate("libdevice.clz(x)", x).tolist() == [width - value.bit_length() for value in unsigned]
    assert evaluate("libdevice.ffs(x)", x).tolist() == [(value & -value).bit_length() for value in unsigned]


@beyond_triton
@pytest.mark.parametrize("dtype", [f16, bf16])
def test_a_constant_negative_zero_beside_a_variable(evaluate, dtype):
    x = (np.arange(BLOCK) % 5 - 2).astype(dtype)
    factor = np.where(np.arange(BLOCK) % 2 == 0, x.astype(f64), -0.0)
    assert_same_values(evaluate("x * tl.where(i % 2 == 0, y, -0.0)", x), x.astype(f64) * factor)
    assert_array_equal(evaluate("tl.cumsum(x, 0, dtype=x.dtype)", x).astype(f64), x.astype(f64).cumsum())


@pytest.mark.parametrize("dtype, unit", [(np.float16, 2.0**-24), (np.float16, 64.0), (ml_dtypes.bfloat16, 2.0**100)])
def test_a_product_of_widened_tiles_keeps_their_range(run, dtype, unit):
    x = np.random.default_rng(0).integers(-255, 256, (64, 64)) * unit
    out = np.zeros((64, 64), np.float32)
    run("kernels:running_sums_by_product", x.astype(dtype), out)
    np.testing.assert_array_equal(out, x.cumsum(0))


@pytest.mark.beyond_triton
def test_a_product_with_one_column(run):
    a, b = (np.random.default_rng(0).integers(-4, 5, shape).astype(np.float16) for shape in ((32, 32), 32))
    out = np.zeros(32, np.float32)
    run("kernels:product_with_one_column", a, b, out)
    assert_array_equal(out, a.astype(float) @ b)
