"""Which instructions take products in microscaling formats, and the example that uses them."""

import re
from functools import cache

import ml_dtypes
import nereid
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import ROOT, needs_ptxas, python

pytestmark = pytest.mark.filterwarnings("ignore:.*converted in software")
EXAMPLE = ROOT / "examples/mxfp4"
POINTERS = {"e2m1": "*u8:16", "e4m3": "*u8:16", "bf16": "*bf16:16"}


@cache
def compiled(target, a, b, block=32):
    scales = "*u8:16" if block == 32 else "*fp8e4nv:16"
    signature = f"{POINTERS[a]}, {POINTERS[b]}, {scales}, {scales}, *fp32:16, {'i32:16, ' * 6}'{a}', '{b}', {block}, 64, 64, 128"
    return nereid.load(ROOT / "tests/benchmarks/kernels/gemm.py").matmul_scaled.compile(signature, target)


def is_decoded(kernel):
    return any("decoded to 16 bits" in remark.message for remark in kernel.remarks())


NATIVE = [
    ("gfx950", "e2m1", "e2m1", 32, r"v_mfma_scale_f32_32x32x64_f8f6f4 .* cbsz:4 blgp:4"),
    ("gfx950", "e4m3", "e2m1", 32, r"v_mfma_scale_f32_32x32x64_f8f6f4 .* cbsz:4$"),
    ("gfx1250", "e4m3", "e4m3", 32, r"v_wmma_scale_f32_16x16x128_f8f6f4"),
    ("gfx1250", "e2m1", "e2m1", 16, r"v_wmma_scale16_f32_16x16x128_f8f6f4 .*SCALE_FMT_E4M3"),
    ("sm_120a", "e4m3", "e2m1", 32, r"m16n8k32.*mxf8f6f4.block_scale.scale_vec::1X.f32.e4m3.e2m1"),
    ("sm_120a", "e2m1", "e2m1", 32, r"m16n8k64.*block_scale.scale_vec::2X.*ue8m0"),
    ("sm_121a", "e2m1", "e2m1", 16, r"m16n8k64.*block_scale.scale_vec::4X.*ue4m3"),
]


@pytest.mark.parametrize("target, a, b, block, instruction", NATIVE)
def test_a_scaled_instruction_takes_operands_straight_from_a_ring(target, a, b, block, instruction):
    kernel = compiled(target, a, b, block)
    assert re.search(instruction, kernel.text("asm"), re.MULTILINE) and not is_decoded(kernel)
    assert re.search(r"wave\.mma .* : !wave\.buffer<[^!]*, !wave\.buffer", kernel.text("wave"))
    assert "wave.write" not in kernel.text("wave")


@needs_ptxas
@pytest.mark.parametrize("target, a, b, block", [row[:4] for row in NATIVE if row[0].startswith("sm")])
def test_ptxas_assembles_them_without_spills(target, a, b, block):
    assert compiled(target, a, b, block).resources().spill_bytes == 0


@needs_ptxas
@pytest.mark.parametrize("target", ["sm_100a", "sm_103a", "sm_120a", "sm_121a"])
def test_ptxas_takes_the_conversion_of_fp4(target):
    kernel = compiled(target, "bf16", "e2m1")
    assert "cvt.rn.f16x2.e2m1x2" in kernel.text("asm") and kernel.resources().registers


@pytest.mark.parametrize("target, a, b, block, conversion", [
    ("gfx950", "bf16", "e2m1", 32, "v_cvt_scalef32_pk_bf16_fp4"), ("gfx950", "bf16", "e4m3", 32, "v_cvt_scalef32_pk_bf16_fp8"),
    ("gfx950", "e2m1", "e2m1", 16, "v_cvt_scalef32_pk_bf16_fp4"), ("gfx1250", "bf16", "e2m1", 32, "v_cvt_scale_pk8_bf16_fp4"),
])
def test_other_formats_are_decoded_by_the_chips_conversions(target, a, b, block, conversion):
    kernel = compiled(target, a, b, block)
    assert is_decoded(kernel) and conversion in kernel.text("asm")


@pytest.mark.parametrize("target", ["sm_120", "sm_90a", "gfx942", "gfx1201"])
def test_a_chip_without_them_gets_neither(target):
    kernel = compiled(target, "e2m1", "e2m1")
    assert is_decoded(kernel) and not re.search(r"block_scale|e2m1x2|\bv_\w+_scale", kernel.text("asm"))


@pytest.mark.parametrize("target", ["sm_80", "sm_90a", "gfx942", "gfx1100", "gfx1250"])
@pytest.mark.parametrize("precision, products", [("bf16x3", 3), ("bf16x6", 6)])
def test_parts_of_bfloat16_run_on_matrix_instructions(target, precision, products):
    source = nereid.load(ROOT / "tests/conformance/scaled_kernels.py").split_product
    kernel = source.compile(f"*fp32:16, *fp32:16, *fp32:16, 64, '{precision}'", target)
    assert kernel.text("wave").count("wave.mma") == products
    assert ["bf16" in name for name in kernel.resources().matrix_instructions] == [True]


MISUSE = """
import triton
import triton.language as tl

@triton.jit
def misuse(out, A: tl.constexpr, DEPTH: tl.constexpr, ROWS: tl.constexpr):
    x, y = tl.zeros((32, 64), tl.uint8), tl.zeros((DEPTH, 32), tl.uint8)
    tl.store(out, tl.sum(tl.dot_scaled(x, tl.zeros((ROWS, 2), tl.uint8), A, y, None, "e2m1")))
"""


@pytest.mark.parametrize("constants, message", [
    ("'e3m2', 32, 32", "a format must be one of"), ("'e4m3', 64, 32", "the inner sides are 64 and 128"),
    ("'e4m3', 32, 16", "does not fit an operand of 32 rows"),
])
def test_misuse_is_an_error_at_the_call(constants, message):
    with pytest.raises(nereid.Error, match=rf":8:\d+: error: .*{message}"):
        nereid.parse(MISUSE).misuse.compile(f"*fp32, {constants}", "gfx950")


@pytest.mark.parametrize("target", ["sm_90a", "gfx950"])
@pytest.mark.parametrize("format, dtype, top", [("e2m1", ml_dtypes.float4_e2m1fn, 2), ("e4m3", ml_dtypes.float8_e4m3fn, 8)])
def test_the_example_quantises_as_the_standard_says(target, format, dtype, top):
    rng = np.random.default_rng(0)
    x = (rng.integers(-64, 65, (20, 4, 32)) * 2.0 ** rng.integers(-40, 40, (20, 4, 1))).astype(np.float32)
    x[3, 1] = 0
    codes, scales = np.zeros((20, 64 if format == "e2m1" else 128), np.uint8), np.zeros((20, 4), np.uint8)
    nereid.load(EXAMPLE / "kernels.py").quantise[1, 1](x, codes, scales, 20, 128, FORMAT=format, BR=32, BK=128, target=target)

    exponents = np.floor(np.log2(np.abs(x).max(2).astype(float).clip(2.0 ** (top - 127)))) - top
    largest = float(ml_dtypes.finfo(dtype).max)
    want = (x / 2 ** exponents[:, :, None]).clip(-largest, largest).astype(dtype)
    if format == "e2m1":
        codes = np.stack([codes & 15, codes >> 4], 2)
    assert_array_equal(scales, exponents + 127)
    assert_array_equal(codes.reshape(x.shape).view(dtype).astype(float), want.astype(float))


def test_the_example_gives_one_answer_on_every_target():
    lines = python("-B", EXAMPLE / "linear.py").stdout.splitlines()
    assert [line.split(":")[0] for line in lines] == list(nereid.TARGETS)
    assert {re.search(r"4\.25 bits a weight, (\S+) from", line)[1] for line in lines} == {"11.8%"}
