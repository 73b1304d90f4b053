"""What the NVIDIA code of awkward kernels is made of."""

import re

import nereid
import pytest
from support import needs_ptxas

SOURCE = """
import triton
import triton.language as tl
from triton.language.extra import libdevice

@triton.jit
def scores(q, k, table, out, n, window, KIND: tl.constexpr, M: tl.constexpr):
    m, j, d = tl.arange(0, M)[:, None], tl.arange(0, 128)[None, :], tl.arange(0, 128)
    left, total = tl.load(q + m * 128 + d[None, :]), tl.zeros((M, 128), tl.float32)
    for start in range(0, n, 128):
        right = tl.load(k + (start + j) * 128 + d[:, None])
        x = tl.dot(left, right)
        if KIND == "window":
            x = tl.where((start + j <= m) & (m - start - j < window), x, 0.0)
        elif KIND == "dilated":
            x = tl.where((start + j - m) % window == 0, x, 0.0)
        elif KIND == "gathered":
            x += tl.load(table + tl.abs(m - start - j))
        elif KIND == "dense":
            x += tl.load(table + m * n + start + j)
        elif KIND == "atan":
            x = libdevice.atan(x)
        total = tl.dot(x.to(tl.float16), tl.trans(right), total)
    tl.store(out + m * 128 + j, total.to(tl.float16))
"""


def compiled(kind, rows=128, warps=8, stages=2):
    signature = f"*fp16:16, *fp16:16, *fp32:16, *fp16:16, i32:16, i32, '{kind}', {rows}"
    return nereid.parse(SOURCE).scores.compile(signature, "sm_90a", num_warps=warps, num_stages=stages)


def messages(kernel):
    return "\n".join(remark.message for remark in kernel.remarks())


@pytest.mark.parametrize("kind, tests", [("window", 64), ("dilated", 0)])
def test_a_mask_on_positions_is_a_word_whose_bits_are_tested_beside_their_selects(kind, tests):
    code = re.sub(r"\n\s*(//|\.loc).*", "", compiled(kind).text("asm"))
    assert code.count("and.b32 bit") == len(re.findall(r"and\.b32 bit.*\n\s*selp\.f32", code)) == tests


def test_scattered_loads_take_no_ring():
    assert not re.search("asynchronous copy|gathers", messages(compiled("gathered", rows=64, warps=4)))
    assert "a producer gathers this" in messages(compiled("dense", rows=64, warps=4))


def test_a_large_side_tile_gives_up_its_ring_before_the_operands_do():
    found = messages(compiled("dense", rows=256))
    assert "no room for a ring" in found and "stages do not fit" not in found
    assert re.search("a producer loads this|pipelined by asynchronous copy", found)


@needs_ptxas
def test_sixteen_waves_keep_their_registers():
    kernel = compiled("none", rows=256, warps=16)
    assert "a producer" not in messages(kernel) and kernel.resources().registers > 112


def test_the_math_library_makes_no_calls():
    assert not re.search(r"(div|sqrt|rcp)\.rn\.f32", compiled("atan").text("asm"))


ROW = """
import triton
import triton.language as tl

@triton.jit
def row(x, out, N: tl.constexpr, BLOCK: tl.constexpr, ATOMIC: tl.constexpr = False):
    i = tl.arange(0, BLOCK)
    value = tl.load(x + i, mask=i < N, other=0.0).to(tl.float32)
    if ATOMIC:
        tl.atomic_add(out + i, value, sem="relaxed")
    else:
        tl.store(out, tl.sum(tl.where(i < N, tl.exp2(value), 0.0)))
"""


def row(signature, warps):
    return nereid.parse(ROW).row.compile(f"*fp16:16, *fp32:16, {signature}", "sm_90a", num_warps=warps)


def test_registers_past_a_constant_length_cost_nothing():
    code = row("768, 1024", 1).text("asm")
    assert (code.count("ld.global"), code.count("ex2."), code.count("selp")) == (3, 24, 0)


@pytest.mark.parametrize("warps, shuffles", [(8, 5), (32, 8)])
def test_the_lanes_share_the_sums_of_many_waves(warps, shuffles):
    assert row("8192, 8192", warps).text("asm").count("shfl.sync.bfly") == shuffles


def test_the_lanes_of_an_atomic_are_neighbours_in_memory():
    assert re.search(r"tile.atomic.*lanes = \[4, 8, 16, 32, 64\]", row("1024, 1024, True", 1).text("wave"))


HALVES = """
import triton
import triton.language as tl

@triton.jit
def halves(x, out, SCAN: tl.constexpr):
    i = tl.arange(0, 512)
    value = tl.load(x + i)
    if SCAN:
        tl.store(out + i, tl.cumsum(value, 0, dtype=value.dtype))
    else:
        tl.store(out + i, value * tl.where(i % 2 == 0, value, -0.0))
"""


@pytest.mark.parametrize("dtype, scan", [("fp16", True), ("bf16", True), ("fp16", False)])
def test_no_pair_holds_a_constant_negative_zero_which_crashes_the_driver(dtype, scan):
    code = nereid.parse(HALVES).halves.compile(f"*{dtype}:16, *{dtype}:16, {scan}", "sm_90a").text("asm")
    pairs = "".join(re.findall(r"mov\.b32\s+%r\d+, (\{.*\})", code))
    zeros = re.findall(r"mov\.b16\s+(%rs\d+), (?:0x8000|-32768);", code)
    assert "nctaid" in code and not set(zeros) & set(re.findall(r"%rs\d+", pairs))


def test_a_slot_that_threads_have_read_is_fenced_before_the_copy_engine_refills_it():
    lines = [line for line in compiled("none").text("wave").splitlines() if re.search(r"wave\.(read|fence|release)", line)]
    first = next(number for number, line in enumerate(lines) if "wave.read" in line)
    assert "wave.fence_proxy" in lines[first + 1] and "wave.release" in lines[first + 2]


MANY_STRIDES = """
import triton
import triton.language as tl

@triton.jit
def many(a, out, n, stride):
    i, acc = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
    for tap in tl.static_range(9):
        for k in range(0, n, 64):
            left = tl.load(a + i[:, None] * (stride * (2 * tap + 1)) + k + i[None, :])
            acc += tl.dot(left, tl.load(a + i[:, None] * (stride * (2 * tap + 2)) + k + i[None, :]))
    tl.store(out + i[:, None] * 64 + i[None, :], acc)
"""


def test_loads_past_the_limit_on_tensor_maps_go_without():
    kernel = nereid.parse(MANY_STRIDES).many.compile("*fp16:16, *fp32:16, i32:16, i32:16", "sm_90a")
    assert "at most 16 tensor maps" in messages(kernel) and kernel.text("asm").count("prefetch.tensormap") == 16
