"""The schedules that serving kernels get, and how the options steer the scheduler."""

import re
import runpy
import warnings
from functools import cache

import nereid
import numpy as np
import pytest
from support import ROOT, needs_ptxas

pytestmark = pytest.mark.filterwarnings("ignore:.*has no instructions for float8")

KERNELS = ROOT / "tests/conformance/serving_kernels.py"
with warnings.catch_warnings():
    # Only that suite registers its marks.
    warnings.simplefilter("ignore", pytest.PytestUnknownMarkWarning)
    SERVING = runpy.run_path(str(ROOT / "tests/conformance/test_serving.py"))
LAUNCHES = SERVING["LAUNCHES"]
HOPPER, AMD = "sm_90a", "gfx942"
BOTH = [HOPPER, AMD]
BULK, GATHERED, EARLY = "loads this by bulk copy", "a producer gathers this", "one iteration early"

ASSERTING = """
import triton
import triton.language as tl

@triton.jit
def product(a, b, out, K, CHECK: tl.constexpr):
    if CHECK:
        tl.device_assert(K > 0, "nothing to sum")
    i, j = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for k in range(0, K, 64):
        total = tl.dot(tl.load(a + i * K + k + j), tl.load(b + (k + i) * 64 + j), total)
    tl.store(out + i * 64 + j, total)
"""

DESCRIBED = """
import triton
import triton.language as tl

@triton.jit
def product(a, out, K):
    total = tl.zeros((64, 64), tl.float32)
    for k in range(0, K, 64):
        total = tl.dot(a.load([0, k]), a.load([64, k]).T, total)
    tl.store(out + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :], total)
"""


@cache
def compiled(launch, target):
    name, signature, warps, stages = LAUNCHES[launch]
    kernel = getattr(nereid.load(KERNELS), name)
    return kernel.compile(signature, target, num_warps=warps, num_stages=stages)


def gemm(tile, target, **options):
    signature = f"{SERVING['GEMM']}, 4, {tile}"
    return nereid.load(KERNELS).persistent_gemm.compile(signature, target, num_warps=4, **options)


def said(kernel, about=None):
    """All remarks, or those on the lines of serving_kernels.py that contain `about`."""
    remarks = kernel.remarks()
    if about:
        lines = KERNELS.read_text().splitlines()
        remarks = [remark for remark in remarks if about in lines[remark.line - 1]]
    return "\n".join(remark.message for remark in remarks)


def producer_threads(kernel):
    roles = re.search(r"wave\.roles .* threads \[\d+, (\d+)\]", kernel.text("wave"))
    return int(roles[1]) if roles else 0


def slots(kernel):
    """The length of the longest ring."""
    return max(map(int, re.findall(r"wave\.alloc (\d+)", kernel.text("wave"))))


def waves(kernel):
    return int(re.search(r"#wave\.resources<waves = (\d+)", kernel.text("wave"))[1])


@pytest.mark.parametrize("launch", ["experts-64", "experts-128", "scaled-experts-64"])
def test_a_producer_gathers_the_tokens_of_an_expert_and_copies_its_weights_in_bulk(launch):
    kernel = compiled(launch, HOPPER)
    assert producer_threads(kernel) == 128
    assert GATHERED in said(kernel, "x = tl.load(left")
    assert BULK in said(kernel, "w = tl.load(right")


def test_experts_of_sixteen_rows_take_a_ring_and_no_producer():
    kernel = compiled("experts-16", HOPPER)
    assert producer_threads(kernel) == 0
    for load in "x = tl.load(left", "w = tl.load(right":
        assert "pipelined by asynchronous copy" in said(kernel, load)


@pytest.mark.parametrize("launch", ["experts-64", "persistent", "split-k", "descriptor", "packed"])
def test_amd_loads_both_operands_early_and_delays_half_of_the_product(launch):
    kernel = compiled(launch, AMD)
    assert said(kernel).count(EARLY) >= 2
    assert "half of the product runs while" in said(kernel, "tl.dot(")


@pytest.mark.parametrize("target", BOTH)
@pytest.mark.parametrize("launch", ["scaled-64", "scaled-16", "scaled-experts-64"])
def test_block_scales_are_multiplied_together(launch, target):
    assert "the two scales are multiplied together first" in said(compiled(launch, target))


@pytest.mark.parametrize("launch", ["scaled-64", "scaled-experts-64"])
def test_block_scales_are_loaded_ahead_with_the_operands(launch):
    kernel = compiled(launch, HOPPER)
    assert said(kernel, "_scales + ").count(GATHERED) == 2
    # They ride in the operands' slots, so one slot is filled in each step.
    wave = kernel.text("wave")
    assert len(set(re.findall(r"wave\.publish (%\w+).* (?:bytes|copies)", wave))) == 1
    assert said(compiled(launch, AMD), "_scales + ").count(EARLY) == 2


@pytest.mark.parametrize("target", BOTH)
@pytest.mark.parametrize("launch", ["scaled-64", "packed"])
def test_the_group_of_a_step_takes_no_division(launch, target):
    assert "the quotient is carried" in said(compiled(launch, target), "// group_k")


@pytest.mark.parametrize("launch", ["scaled-16", "scaled-experts-16"])
def test_fp8_with_sixteen_rows_is_swapped_onto_wgmma(launch):
    kernel = compiled(launch, HOPPER)
    assert "the operands are swapped" in said(kernel)
    assert set(re.findall(r"wgmma\.mma_async\S*\.(m\w+)\.", kernel.text("asm"))) == {"m64n16k32"}


@pytest.mark.parametrize(
    "launch, target", [("scaled-64", HOPPER), ("experts-16", HOPPER), ("scaled-16", AMD)]
)
def test_other_products_are_not_swapped(launch, target):
    assert "swapped" not in said(compiled(launch, target))


@pytest.mark.parametrize("target", BOTH)
@pytest.mark.parametrize("launch", ["paged-16", "paged-64", "latent-16", "padded-80"])
def test_the_scale_of_a_softmax_is_folded(launch, target):
    assert "the scale is folded into the exponent" in said(compiled(launch, target))


@pytest.mark.parametrize("target", BOTH)
@pytest.mark.parametrize("launch", ["paged-16", "paged-64"])
def test_each_page_number_is_loaded_once(launch, target):
    kernel = compiled(launch, target)
    assert "elements that repeat are loaded once" in said(kernel, "page = tl.load(")
    # A tile of 32 positions has two pages of 16.
    assert set(re.findall(r"tile\.load .* -> tensor<(\w+)xi32", kernel.text("wave").split("_merged")[0])) == {"2"}


@pytest.mark.parametrize(
    "launch, target, how",
    [
        ("paged-64", HOPPER, "a bulk copy for each page"),
        ("paged-16", HOPPER, "pipelined by asynchronous copy"),
        ("paged-64", AMD, EARLY),
    ],
)
def test_pages_are_loaded_ahead(launch, target, how):
    for load in "key = tl.load(keys", "value = tl.load(values":
        assert how in said(compiled(launch, target), load)


@pytest.mark.parametrize("target", BOTH)
@pytest.mark.parametrize("size", [40, 80])
def test_padded_heads_are_trimmed(size, target):
    kernel = compiled(f"padded-{size}", target)
    assert f"K is only padding from {size} on" in said(kernel, "tl.dot(query, key)")
    assert f"columns are only padding from {size} on" in said(kernel, "tl.dot(weights")
    assert f"columns = {size} " in kernel.text("wave")


@pytest.mark.parametrize("target", BOTH)
def test_whole_heads_are_not_trimmed(target):
    assert "padding" not in said(compiled("paged-64", target))


@pytest.mark.parametrize("launch, loads", [("persistent", 2), ("split-k", 2), ("padded-80", 3)])
def test_a_lone_thread_copies_every_operand_in_bulk(launch, loads):
    kernel = compiled(launch, HOPPER)
    assert producer_threads(kernel) == 1
    assert said(kernel).count(BULK) == loads


@pytest.mark.parametrize("launch", ["persistent", "descriptor", "padded-80", "scaled-64"])
def test_results_are_stored_in_bulk(launch):
    wave = compiled(launch, HOPPER).text("wave")
    assert "wave.store_bulk" in wave and "tile.store" not in wave


def test_a_descriptor_read_at_an_unaligned_offset_says_why_it_is_no_bulk_copy():
    found = said(compiled("descriptor", HOPPER), "left.load(")
    assert found.count(BULK) == 1 and "may not be a multiple of 16 bytes" in found


def test_a_producer_serves_both_loops_of_a_scan():
    kernel = compiled("scan", HOPPER)
    assert f"{BULK}, through a ring of 1" in said(kernel, "query = tl.load(")
    assert re.search(f"{BULK}, through a ring of [2-4]", said(kernel, "value = tl.load("))


def test_a_load_under_a_branch_passes_the_stores_of_a_recurrence_only_after_a_check():
    kernel = compiled("states", HOPPER)
    assert BULK in said(kernel, "guess = ") and BULK in said(kernel, "key = tl.load(")
    assert any("finds them apart" in remark.message for remark in kernel.remarks())


@pytest.mark.parametrize("target", [pytest.param(HOPPER, marks=needs_ptxas), AMD])
@pytest.mark.parametrize("launch", LAUNCHES)
def test_nothing_spills(launch, target):
    resources = compiled(launch, target).resources()
    assert resources.spill_bytes == 0 and resources.assembler_notes == []
    # ptxas may park a few words of a merged kernel, which has more loops and rings.
    assert all(each.spill_bytes <= 64 and each.assembler_notes == [] for each in resources.merged)


@pytest.mark.parametrize("target", ["sm_80", HOPPER])
def test_a_kernel_that_would_spill_takes_twice_the_waves_unless_pinned(target):
    kernel = gemm("256, 128, 64", target)
    assert waves(kernel) == 8 and "4 waves would spill registers" in said(kernel)
    assert waves(gemm("256, 128, 64", target, pin_schedule=True)) == 4
    assert waves(gemm("128, 128, 64", target)) == 4


@pytest.mark.parametrize("target", ["gfx1100", "gfx1201"])
def test_a_common_gemm_needs_no_scratch_on_rdna(target):
    kernel = gemm("128, 128, 64", target)
    assert kernel.resources().spill_bytes == 0
    assert ".private_segment_fixed_size: 0" in kernel.text("asm")


@pytest.mark.parametrize("stages", [1, 2])
def test_stages_are_added_unless_pinned(stages):
    assert slots(gemm("128, 128, 32", "sm_80", num_stages=stages)) == 3
    assert slots(gemm("128, 128, 32", "sm_80", num_stages=stages, pin_schedule=True)) == stages


def test_only_a_product_that_streams_trades_blocks_for_stages():
    def experts(rows, **options):
        signature = LAUNCHES["scaled-experts-16"][1].replace("16, 64, 128", f"{rows}, 128, 128")
        return nereid.load(KERNELS).experts.compile(signature, HOPPER, num_warps=4, num_stages=3, merge_programs=False, **options)

    assert "3 blocks" in said(experts(16, pin_schedule=True))
    assert "2 blocks" in said(experts(16)) and slots(experts(16)) == 4
    assert "2 blocks" in said(experts(64)) and slots(experts(64)) == 3


def test_a_producer_gives_up_stages_for_a_second_block_unless_pinned():
    assert "a ring of 3" in said(gemm("128, 128, 64", HOPPER, num_stages=5))
    assert "a ring of 5" in said(gemm("128, 128, 64", HOPPER, num_stages=5, pin_schedule=True))


def test_too_many_stages_are_a_warning_only_when_pinned():
    message = "12 stages do not fit shared memory; using 5"
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        kernel = gemm("128, 128, 64", "sm_80", num_stages=12)
    assert [remark.kind for remark in kernel.remarks() if remark.message == message] == ["missed"]
    with pytest.warns(nereid.CompileWarning, match=message):
        kernel = gemm("128, 128, 64", "sm_80", num_stages=12, pin_schedule=True)
    assert slots(kernel) == 5


@pytest.mark.parametrize("check", [False, True])
def test_an_assertion_says_that_it_rules_out_a_producer(check):
    product = nereid.parse(ASSERTING, defines={"TRITON_DEBUG": 1}).product
    kernel = product.compile(f"*fp16:16, *fp16:16, *fp32:16, i32:16, {check}", HOPPER)
    assert producer_threads(kernel) == (0 if check else 1)
    assert ("no producer: nothing may run ahead of an assertion" in said(kernel)) == check


def reordered(name, signature, target=HOPPER):
    kernel = getattr(nereid.load(ROOT / "tests/conformance/reordered_kernels.py"), name)
    return kernel.compile("*fp16:16, *fp16:16, *fp32:16, " + signature, target)


@pytest.mark.parametrize("name, signature", [("searched_blocks", "*i32, i32"), ("counted_down", "i32")])
def test_a_while_does_not_stop_loads_from_running_ahead(name, signature):
    assert said(reordered(name, signature, "sm_80")).count("pipelined by asynchronous copy") == 2


@pytest.mark.parametrize("writes", ["never", "before", "within", "after"])
def test_a_bias_is_loaded_before_the_loop_unless_it_would_pass_a_store(writes):
    kernel = reordered("biased", f"*fp32:16, *fp32:16, i32, '{writes}'")
    assert ("loaded before the loop" in said(kernel)) == (writes in ("never", "before"))


def test_programs_that_stream_the_same_tiles_run_side_by_side():
    assert "along axis 2 share their tiles" in said(reordered("shared_by_the_last_axis", "i32"))
    assert "share their tiles" not in said(reordered("split_sum", "i32, i32, i32"))


def test_two_bounds_and_an_atomic_sum_go_to_the_copy_engine():
    kernel = reordered("split_sum", "i32, i32, i32")
    assert said(kernel).count(BULK) == 2 and "cp.reduce.async.bulk" in kernel.text("asm")


@pytest.mark.parametrize("depth, wanted", [(64, 4), (128, 8)])
def test_a_warp_group_that_would_be_alone_gets_a_second(depth, wanted):
    assert waves(gemm(f"128, 128, {depth}", HOPPER)) == wanted


@pytest.mark.parametrize("columns", [128, 100])
def test_a_host_descriptor_whose_rows_end_anywhere(columns):
    kernel = nereid.parse(DESCRIBED).product
    storage = np.random.default_rng(0).integers(-2, 3, (128, 128)).astype(np.float16)
    out = np.zeros((64, 64), np.float32)
    described = nereid.TensorDescriptor(storage, [128, columns], [128, 1], [64, 64])
    kernel[(1,)](described, out, 128, target=HOPPER)
    used = storage[:, :columns].astype(np.float32)
    assert (out == used[:64] @ used[64:].T).all()
    assert said(kernel.compile("tensordesc<fp16[64, 64]>, *fp32:16, i32:16", HOPPER)).count(BULK) == 2


def row_loop(block, reduce=True, **options):
    kernel = nereid.load(ROOT / "tests/conformance/overlap_kernels.py").centre_rows
    signature = f"*fp32:16, *fp32:16, *fp32:16, *fp32:16, i32, i32, i32:16, {block}, {reduce}"
    return " ".join(remark.message for remark in kernel.compile(signature, HOPPER, **options).remarks())


def test_a_loop_over_rows_gets_a_ring():
    assert "asynchronous copy, in 4 stages" in row_loop(2048)


def test_a_loop_that_reduces_nothing_or_is_pinned_gets_no_ring():
    for found in row_loop(2048, reduce=False), row_loop(2048, num_stages=3, pin_schedule=True):
        assert EARLY in found and "asynchronous copy" not in found


def test_a_ring_of_long_rows_has_fewer_stages_or_none():
    assert "in 3 stages" in row_loop(16384, num_warps=16)
    assert "no ring for the rows" in row_loop(65536, num_warps=32)


RECURRENT = """
import triton
import triton.language as tl

@triton.jit
def states(a, b, out, n, scale, M: tl.constexpr):
    m, i, j = tl.arange(0, M)[:, None], tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
    state = tl.zeros((M, 64), tl.float32)
    for step in range(n):
        tl.store(out + (step * M + m) * 64 + j, state)
        x = tl.load(a + (step * 64 + j) * M + m) * scale
        state = tl.dot(x.to(tl.float16), tl.load(b + (step * 64 + i) * 64 + j), state)
"""


@pytest.mark.parametrize("stages, barriers, blocks", [(5, 2, 3), (4, 3, 4)])
def test_a_loop_s_buffers_stay_apart_unless_that_costs_a_block(stages, barriers, blocks):
    kernel = nereid.parse(RECURRENT).states.compile("*fp16:16, *fp16:16, *fp32:16, i32, fp32, 32", HOPPER, num_warps=8,
                                                    num_stages=stages, pin_schedule=True, merge_programs=False)
    assert kernel.text("wave").count("wave.barrier") == barriers
    assert 228 * 1024 // (kernel.resources().shared_bytes + 1024) == blocks


@pytest.mark.parametrize("size, slots", [(128, 2), (64, 1)])
def test_queries_that_stay_in_shared_memory_get_a_second_slot(size, slots):
    """Those of a short head are held in registers, and free their slot at once."""
    events = []
    x = np.zeros((1, 1, 64, size), np.float16)
    variant = nereid.load(ROOT / "examples/attention/causal.py", on_compile=events.append)
    nereid.attention.forward(x, x, x, variant, target=HOPPER)
    found = " ".join(remark.message for event in events if event.kernel == "forward" for remark in event.remarks)
    assert ("through a ring of 1" in found) == (slots == 1) and "through a ring of 2" in found


def test_queries_that_the_consumers_write_need_no_barrier_in_the_loop():
    events = []
    q, cache = np.zeros((1, 1, 512, 128), np.float16), np.zeros((1, 1, 16, 128), np.float16)
    variant = nereid.load(ROOT / "examples/attention/causal.py", on_compile=events.append)
    nereid.attention.serve(q, cache, cache, np.zeros((1, 32), np.int32), np.int32([512]), np.int32([0, 512]), variant, target=HOPPER)
    found = " ".join(remark.message for event in events if event.kernel == "serve" for remark in event.remarks)
    assert "take turns" in found and "take no turns" not in found
