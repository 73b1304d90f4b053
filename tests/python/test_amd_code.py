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
    products = re.findall(r"wave\.mma .* : (tensor|!wave\.shared)", wave)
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


@pytest.mark.parametrize("target", ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"])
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
