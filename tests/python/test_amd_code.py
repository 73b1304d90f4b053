"""What the AMD code of the yardstick's kernels is made of."""

import re
from functools import cache

import nereid
import pytest
from support import ROOT

B, H, N = "*bf16:16", "*fp16:16", "i32:16"
LAUNCHES = {
    "matmul": ("gemm", "matmul", f"{B}, {B}, {B}, {N}, {N}, {N}, {N}, 1, {N}, 1, {N}, 64, 64, 64"),
    "mlp": ("gemm", "fused_mlp", f"{H}, {H}, {H}, {H}, {N}, 64, 256, 64, 64"),
    "attention": ("attention", "forward", f"{B}, {B}, {B}, {B}, *fp32:16, {N}, fp32, 64, 64, 64, False, 1, 0, 0"),
    "transpose": ("streaming", "transpose", f"{B}, {B}, {N}, {N}, 64"),
    "decode": ("attention", "paged_decode", f"{B}, {B}, {B}, *i32:16, *i32:16, {B}, {N}, fp32, 8, 4, 128, 16, 64"),
    "softmax": ("streaming", "softmax", f"{B}, {B}, {N}, {N}, 1024"),
}


@cache
def compiled(launch, target):
    file, kernel, signature = LAUNCHES[launch]
    module = nereid.load(ROOT / f"tests/benchmarks/kernels/{file}.py")
    return getattr(module, kernel).compile(signature, target=target, num_warps=4, num_stages=2)


@pytest.mark.parametrize("target", ["gfx942", "gfx1201"])
@pytest.mark.parametrize("launch", ["mlp", "attention"])
def test_the_result_of_one_product_feeds_the_next_without_lds(launch, target):
    wave = compiled(launch, target).text("wave")
    products = re.findall(r"wave\.mma .* : (tensor|!wave\.buffer)", wave)
    assert products and set(products[1::2]) == {"tensor"}
    assert not re.search(r"wave\.convert \S+ \{wave\.offset", wave[: wave.rindex("wave.mma")])
    # What is written to LDS is a load: either directly, or carried from the previous iteration.
    for value in re.findall(r"wave\.write (%\w+)", wave):
        assert value.startswith("%arg") or f"{value} = tile.load" in wave
    assert ".private_segment_fixed_size: 0" in compiled(launch, target).text("asm")


@pytest.mark.parametrize("target", ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"])
def test_operands_move_by_buffer_loads_and_wide_lds_reads(target):
    assembly = compiled("matmul", target).text("asm")
    assert re.search(r"buffer_load_(dwordx4|b128)", assembly)
    assert not re.search(r"global_load|ds_(read|load)_u16|v_accvgpr|s_cbranch_execnz", assembly)
    assert bool(re.search(r"buffer_load_dwordx4 .* lds", assembly)) == (target == "gfx950")
    assert ("ds_read_b64_tr_b16" in assembly) == (target == "gfx950")


@pytest.mark.parametrize("target, across_rows", [
    ("gfx942", "ds_swizzle"), ("gfx950", "v_permlane32_swap"), ("gfx1201", "v_permlanex16"),
])
def test_reductions_use_each_chips_lane_exchange(target, across_rows):
    assembly = compiled("softmax", target).text("asm")
    assert "quad_perm" in assembly and across_rows in assembly


@pytest.mark.parametrize("target", ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201", "gfx1250"])
@pytest.mark.parametrize("launch", ["matmul", "mlp", "attention", "transpose"])
def test_tiles_in_lds_have_no_bank_conflicts(launch, target):
    assert [remark.rendered for remark in compiled(launch, target).remarks() if "bank" in remark.message] == []


def test_a_bank_conflict_is_a_remark_at_its_line():
    """Sixteen rows each write one float into a record of 16 bytes, which is twice round the banks."""
    found = [remark for remark in compiled("decode", "gfx942").remarks() if "tl.max(score, 1)" in remark.rendered]
    assert [remark.message for remark in found] == ["2-way bank conflicts in writing shared memory"]


@pytest.mark.parametrize("target", ["gfx942", "sm_90a"])
def test_a_profiler_finds_the_name_and_the_lines(target):
    code = compiled("softmax", target).binary()
    assert b"softmax" in code and b".debug_line" in code and b"streaming.py" in code


SIGNED_ZEROS = """
import triton
import triton.language as tl

@triton.jit
def zeros(x, y, out, KIND: tl.constexpr):
    i = tl.arange(0, 512)
    a, b = tl.load(x + i), tl.load(y + i)
    if KIND == "packed":
        tl.store(out + i, tl.where(i % 2 == 1, a, -0.0))
    elif KIND == "narrowed":
        tl.store(out + i, a * b)
    else:
        tl.store(out + i, (0.0 - a) * b)
"""


@pytest.mark.parametrize("target", ["gfx942", "gfx1100", "gfx1201"])
@pytest.mark.parametrize("kind, source, result, wrong, right", [
    ("packed", "fp16", "fp16", r"v_and_b32\w* v\d+, 0xffff0000", r"0x8000|s_bitset1_b32 s\d+, 15"),
    ("packed", "bf16", "bf16", r"v_and_b32\w* v\d+, 0xffff0000", r"0x8000|s_bitset1_b32 s\d+, 15"),
    ("narrowed", "fp32", "fp16", r"v_fma_mix\w+ .*, 0\b", r"fma\w+ .*, -?\|?s\[?\d+"),
    ("subtracted", "fp32", "fp32", r"mul\w+ .*(-v|neg_lo)", r"sub\w*_f32|pk_add_f32"),
    ("subtracted", "fp16", "fp16", r"mul\w+ .*(-v|neg_lo)", r"sub\w*_f16|pk_add_f16"),
])
def test_the_back_end_keeps_the_sign_of_zero(target, kind, source, result, wrong, right):
    signature = f"*{source}:16, *{source}:16, *{result}:16, '{kind}'"
    assembly = nereid.parse(SIGNED_ZEROS).zeros.compile(signature, target).text("asm")
    assert re.search(right, assembly) and not re.search(wrong, assembly)


def test_one_wave_finishes_its_reads_before_a_direct_copy_overwrites_them():
    module = nereid.load(ROOT / "tests/benchmarks/kernels/gemm.py")
    signature = LAUNCHES["matmul"][2].replace("64, 64, 64", "32, 32, 64")
    assembly = module.matmul.compile(signature, "gfx950", num_warps=1, num_stages=2).text("asm")
    steps = re.findall(r"s_waitcnt vmcnt\(0\)|s_waitcnt lgkmcnt\(0\)|ds_read|offen lds", assembly)
    top = steps.index("s_waitcnt vmcnt(0)")
    assert steps[top + 1 : top + 3] == ["s_waitcnt lgkmcnt(0)", "offen lds"] and "ds_read" in steps[top:]


def test_early_loads_start_after_the_wait_for_a_ring_whose_counter_they_share():
    signature = "*u8:16, " * 4 + "*fp32:16, " + "i32:16, " * 6 + "'e2m1', 'e2m1', 32, 128, 128, 256"
    kernel = nereid.load(ROOT / "tests/benchmarks/kernels/gemm.py").matmul_scaled.compile(signature, "gfx950", num_warps=8)
    loop = kernel.text("wave").partition("scf.for")[2]
    assert loop.index("wave.await") < loop.index("tile.load") < loop.index("wave.mma")


@pytest.mark.parametrize("launch", ["matmul", "mlp", "attention"])
def test_gfx1250_fills_rings_of_views_by_tensor_copies(launch):
    assembly = compiled(launch, "gfx1250").text("asm")
    assert all(name in assembly for name in ["tensor_load_to_lds", "s_wait_tensorcnt", "ds_load_tr16_b128", "_16x16x32_"])
    assert "async" not in assembly


def test_gfx1250_gathers_by_copies_of_each_lane():
    assembly = compiled("decode", "gfx1250").text("asm")
    assert "global_load_async_to_lds_b128" in assembly and "s_wait_asynccnt" in assembly and "tensor_load" not in assembly


def test_rows_that_may_end_inside_a_word_get_no_tensor_copy():
    module = nereid.load(ROOT / "tests/benchmarks/kernels/gemm.py")
    assert "tensor_load" not in module.matmul.compile(LAUNCHES["matmul"][2].replace(N, "i32"), "gfx1250").text("asm")


def test_gfx1250_has_room_for_five_stages_of_48_kib():
    module = nereid.load(ROOT / "tests/benchmarks/kernels/gemm.py")
    signature = LAUNCHES["matmul"][2].replace("64, 64, 64", "128, 64, 128")
    kernel = module.matmul.compile(signature, "gfx1250", num_stages=5, pin_schedule=True)
    assert 5 * 48 * 1024 < kernel.resources().shared_bytes <= 320 * 1024
