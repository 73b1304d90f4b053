"""Sources to which Triton 3.6 and 3.9 give two meanings."""

import json

import ml_dtypes
import nereid
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import DATA, NEWEST_TRITON, cli, needs_newest_triton, python

bf16, f16, f32 = ml_dtypes.bfloat16, np.float16, np.float32

# An expression, and the types of its x and y.
TYPED_APART = [
    ("tl.maximum(x, y)", "bf16", "bf16"), ("tl.minimum(x, y)", "bf16", "bf16"), ("tl.clamp(x, y, y)", "bf16", "bf16"),
    ("tl.cumsum(x)", "bf16", "bf16"), ("tl.cumprod(x)", "bf16", "bf16"), ("tl.cumprod(x)", "i8", "i8"),
    ("tl.max(x, 0, return_indices=True)[0]", "bf16", "bf16"),
    ("x < 300", "u8", "u8"), ("x == -1", "u32", "u32"), ("tl.maximum(x, 0)", "i8", "i8"),
    ("tl.minimum(1.5, x)", "fp16", "fp16"), ("tl.clamp(x, 0.0, 6.0)", "fp16", "fp16"), ("max(x, 1)", "u16", "u16"),
    ("tl.fma(x, 2.0, y)", "fp16", "fp16"), ("tl.fdiv(x, y)", "fp16", "fp16"), ("tl.umulhi(x, 2**31)", "i32", "i32"),
    ("x + three()", "i8", "i8"),
]
TYPED_ALIKE = [
    ("tl.max(x)", "bf16", "bf16"), ("tl.min(x)", "fp16", "fp16"), ("tl.sum(x)", "bf16", "bf16"),
    ("tl.softmax(x)", "bf16", "bf16"), ("tl.maximum(x, 0.5)", "i8", "i8"), ("tl.maximum(x, y)", "fp16", "i32"),
    ("tl.div_rn(x, 3.0)", "fp32", "fp32"), ("x + one_or_two(tl.load(ys) > 0)", "i8", "i8"), ("-x", "fp16", "fp16"),
    ("x if isinstance(3, tl.constexpr) else y", "i8", "i16"), ("tl.swizzle2d(x, y, 4, 4, 2)[0]", "i8", "i8"),
]
ONLY_IN_THE_NEWEST = [
    ("plus_declared(x)", "i8", "i8"), ("tl.clamp(x, -1, y)", "i8", "i16"), ("0 < x <= y", "i8", "i32"),
    ("tl.cumprod(x, dtype=tl.float32)", "fp16", "fp16"), ("tl.atomic_load(xs + i)", "u1", "u1"),
    ("tl.atomic_poll(xs, 1)", "i16", "i16"), ("tl.fdiv(x, 3, approx=True)", "fp16", "fp16"), ("x / y", "fp8e5", "fp8e5"),
    ("tl.dot(x[:, None] * y, y[:, None] * x, x[:, None] + y)", "fp16", "fp16"),
]


@needs_newest_triton
def test_a_live_function_has_the_types_of_the_installed_triton(tmp_path):
    def types(cases, release, env):
        (tmp_path / release).mkdir()
        done = python(DATA / "typed_by_both.py", tmp_path / release, input=json.dumps(cases), env=env)
        version, found = json.loads(done.stdout)
        assert version.startswith(release)
        assert [(case, *pair) for case, pair in zip(cases, found) if pair[0] != pair[1]] == []
        return [by_triton for by_triton, _ in found]

    both = TYPED_APART + TYPED_ALIKE
    old, new = types(both, "3.6", None), types(both + ONLY_IN_THE_NEWEST, "3.9", NEWEST_TRITON)
    assert [case for case, one, other in zip(both, old, new) if one != other] == TYPED_APART
    assert "error" not in new[len(TYPED_APART):]


SOURCE = """
import triton
import triton.language as tl

@triton.jit
def sixteen():
    return 16

@triton.jit
def kernel(xs, out):
    i = tl.arange(0, 16)
    x = tl.load(xs + i)
    tl.store(out + i, {})
"""
on_both_releases = pytest.mark.parametrize("version", [None, "3.9"])
on_both_vendors = pytest.mark.parametrize("target", ["sm_90a", "gfx942"])


def evaluate(expression, x, version, target="sm_90a"):
    out = np.zeros(16)
    nereid.parse(SOURCE.format(expression), triton_version=version).kernel[(1,)](np.resize(x, 16), out, target=target)
    return out


@on_both_vendors
@on_both_releases
@pytest.mark.parametrize("expression, x, old, new", [
    ("tl.maximum(x, x) + 256", bf16(1), 257, 256),
    ("tl.clamp(x, x, x) + 256", bf16(1), 257, 256),
    ("tl.minimum(x, 0.1)", f16(1), f32(0.1), f16(0.1)),
    ("tl.minimum(x, 0.1)", np.float64(1), f32(0.1), 0.1),
    ("tl.maximum(x, 0) + 100", np.int8(100), 200, -56),
    ("x == 0.1", f16(0.1), False, True),
    ("0.1 < x", np.float64(0.1000000001), False, True),
    ("tl.fma(x, 0.1, 0.0)", f16(1), f32(0.1), f16(0.1)),
    ("tl.fdiv(x, 0.1)", np.float64(1), 1 / np.float64(f32(0.1)), 10),
    ("x * sixteen()", np.int8(16), 256, 0),
    ("tl.max(x) + 256", bf16(1), 257, 257),
], ids=str)
def test_rounding_and_wrapping(expression, x, old, new, version, target):
    assert_array_equal(evaluate(expression, x, version, target), np.float64(new if version else old))


@on_both_vendors
@on_both_releases
def test_scans_of_bfloat16(version, target):
    """Only the second element is a sum or a product that could round, so the order has no say."""
    kept = bf16 if version else f32
    x = np.array([256, 1] + [0] * 14, bf16)
    assert_array_equal(evaluate("tl.cumsum(x)", x, version, target), np.cumsum(x.astype(kept)).astype(float))
    x = np.array([17, 17] + [1] * 14, bf16)
    assert_array_equal(evaluate("tl.cumprod(x)", x, version, target), np.cumprod(x.astype(kept)).astype(float))


@on_both_vendors
@on_both_releases
@pytest.mark.parametrize("dtype", [np.float64, f32, f16, bf16, ml_dtypes.float8_e5m2])
@pytest.mark.filterwarnings("ignore:.*converted in software")
def test_the_sign_of_a_negated_zero(dtype, version, target):
    x = np.resize([0.0, -0.0, 1.5, -2], 16)
    want = -x if version else 0 - x
    assert evaluate("(-x).to(tl.float32)", x.astype(dtype), version, target).tobytes() == want.tobytes()


@on_both_vendors
@on_both_releases
@pytest.mark.parametrize("factor", ["x", "2**31", "2**63", "3**40"])
def test_the_high_half_of_a_64_bit_product(factor, version, target):
    x = np.random.default_rng(0).integers(0, 2**64, 16, np.uint64)
    want = [(each * eval(factor, {"x": each}) >> 64) % 1000003 for each in x.tolist()]
    assert_array_equal(evaluate(f"tl.umulhi(x, {factor}) % 1000003", x, version, target), want)


def test_a_literal_that_does_not_fit_a_comparison():
    assert evaluate("x < 300", np.uint8(200), "3.6").all()
    with pytest.raises(nereid.Error, match=r":13:\d+: error: 300 does not fit in uint8"):
        evaluate("x < 300", np.uint8(200), "3.9")


def test_a_returned_constant_can_be_a_shape():
    assert_array_equal(evaluate("tl.arange(0, sixteen())", f32(0), "3.9"), np.arange(16))
    with pytest.raises(nereid.Error, match="compile-time integer"):
        evaluate("tl.arange(0, sixteen())", f32(0), "3.6")


@on_both_releases
def test_what_both_releases_get_by_the_newer_rule(version):
    x = np.random.default_rng(0).integers(1, 9, 16).astype(f32)
    weights = np.exp(x.reshape(4, 4))
    for keep in ("", ", keep_dims=False", ", keep_dims=True"):
        assert_allclose(evaluate(f"tl.softmax(x.reshape(4, 4), 1{keep}).ravel()", x, version),
                        (weights / weights.sum(1, keepdims=True)).ravel(), rtol=1e-5)
    divided = nereid.parse(SOURCE.format("tl.fdiv(3.0, x, ieee_rounding=True)"), triton_version=version)
    assert "div.rn.f32" in divided.kernel.compile("*fp32, *fp32", "sm_90a").text("asm")
    product = "tl.max(tl.dot(x[:, None] + 0 * x, 0 * x[:, None] + x, tl.full((16, 16), 0.25, tl.float16)), 1)"
    assert_array_equal(evaluate(product, f16(8), version), f16(16 * 64 + 0.25))


def test_a_block_pointer_outlives_its_removal():
    x = np.arange(16, dtype=f32)
    block = "tl.load(tl.make_block_ptr(xs, [10], [1], [0], [16], [0]), boundary_check=(0,))"
    assert_array_equal(evaluate(block, x, "3.9"), np.where(x < 10, x, 0))


@on_both_releases
def test_an_address_space(version):
    assert evaluate(f"xs.dtype.address_space == {'global' if version else 1!r}", f32(0), version).all()


def test_the_command_line_chooses_the_release(tmp_path):
    (tmp_path / "k.py").write_text(SOURCE.format("x < 300"))
    words = "compile", tmp_path / "k.py", "-n", "kernel", "-s", "*u8, *u8", "--target", "gfx942", "--emit", "tile"
    assert "300" in cli(*words).stdout
    assert "300 does not fit" in cli(*words, "--triton-version", "3.9", status=1).stderr


@pytest.mark.parametrize("dtype, padding, rounds", [(f32, "nan", False), (f32, "zero", True), (f16, "nan", False)])
def test_the_options_of_a_host_descriptor(dtype, padding, rounds):
    module = nereid.parse(SOURCE.replace("tl.load(xs + i)", "xs.load([0])").format("x"))
    x, out = np.array([1 + 2**-11, 1 + 3 * 2**-11, 1 + 2**-11 + 2**-20, -np.inf, np.nan, 3, 4, 5], dtype), np.zeros(16)
    module.kernel[(1,)](nereid.TensorDescriptor(x, [8], [1], [16], padding, rounds), out, target="sm_90a")
    want = x.astype(f16) if rounds else x  # fp16 has as many digits as TF32
    assert_array_equal(out, [*want, *[np.nan if padding == "nan" else 0] * 8])
