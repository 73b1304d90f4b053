"""The schedules that Blackwell's chips get, and that ptxas takes them."""

import re
import runpy
import warnings
from functools import cache

import nereid
import pytest
from support import BUILD, ROOT, cli, needs_ptxas, stand_in

pytestmark = pytest.mark.filterwarnings("ignore:.*has no instructions for float8")

TENSOR, WAVES = "sm_100a", "sm_120a"
BENCHMARKS, CONFORMANCE = ROOT / "tests/benchmarks", ROOT / "tests/conformance"
with warnings.catch_warnings(), pytest.MonkeyPatch.context() as patch:
    # Only that suite registers its marks, and the benchmark sets variables for its own process.
    warnings.simplefilter("ignore", pytest.PytestUnknownMarkWarning)
    patch.setattr("os.environ", {})
    SERVING = runpy.run_path(str(CONFORMANCE / "test_serving.py"))["LAUNCHES"]
    YARDSTICK = runpy.run_path(str(BENCHMARKS / "offline.py"))["launches_for"](TENSOR)
H, F = "*fp16:16", "*fp32:16"
ISSUED = "a thread of its own issues this"


@cache
def launch(name, target):
    if name in SERVING:
        kernel, signature, warps, stages = SERVING[name]
        return getattr(nereid.load(CONFORMANCE / "serving_kernels.py"), kernel).compile(
            signature, target, num_warps=warps, num_stages=stages)
    place, signature, warps = YARDSTICK[name]
    file, kernel = place.split(":")
    return getattr(nereid.load(BENCHMARKS / f"kernels/{file}.py"), kernel).compile(signature, target, num_warps=warps)


def sums(name, signature, target=TENSOR, **options):
    return getattr(nereid.load(CONFORMANCE / "sum_kernels.py"), name).compile(signature, target, **options)


def ranges(tile, target=TENSOR, types=(H, F), **options):
    return sums("ranges", f"{types[0]}, {types[0]}, *i32:16, *i32:16, {types[1]}, {tile}", target, **options)


def said(kernel):
    return "\n".join(remark.message for remark in kernel.remarks())


def roles(kernel):
    """The threads that work in each role."""
    found = re.search(r"wave\.roles .* threads \[(.*?)\]", kernel.text("wave"))
    return [int(count) for count in found[1].split(",")] if found else []


def opcodes(kernel, pattern):
    return set(re.findall(pattern, kernel.text("asm")))


@pytest.mark.parametrize("target", [TENSOR, "sm_103a"])
@pytest.mark.parametrize("name, threads", [("matmul", [256, 1, 1]), ("persistent", [128, 1, 1]),
                                           ("experts-128", [256, 128, 1]), ("mxfp4", [256, 128, 1])])
def test_the_consumers_of_a_gemm_only_store_while_the_next_tile_is_summed(name, threads, target):
    kernel = launch(name, target)
    assert roles(kernel) == threads
    assert f"{ISSUED}, into a ring of 2" in said(kernel)
    assert "wave.mma" not in kernel.text("wave") and "tcgen05.st" not in kernel.text("asm")


def test_attention_has_its_scores_issued_ahead_and_its_weights_in_tensor_memory():
    kernel = launch("attention", TENSOR)
    wave = kernel.text("wave")
    assert wave.count("wave.issue") == 2 and not re.search(r"wave\.write .* : tensor", wave)
    assert len(re.findall(r"wave\.mma warp_group .*carried.* : tensor<128x64xbf16", wave)) == 2
    assert opcodes(kernel, r"tcgen05\.mma\S+ \[[^]]+\], (\[)?") == {"[", ""}


@pytest.mark.parametrize("stages", [1, 3])
def test_a_sum_that_only_products_touch_is_read_once(stages):
    for kernel in (ranges("128, 64, 32, 1", num_stages=stages, pin_schedule=True),
                   sums("nested", f"{H}, {H}, {F}, i32, i32, 64", num_stages=stages, pin_schedule=True)):
        assert kernel.text("asm").count("tcgen05.wait::ld") == 1


@pytest.mark.parametrize("tile, columns", [("128, 128, 64, 0", 256), ("128, 256, 32, 0", 512), ("64, 16, 16, 0", 32)])
def test_a_block_reserves_two_slots_for_its_sum(tile, columns):
    kernel = ranges(tile, num_warps=8 if columns > 32 else 4)
    assert "into a ring of 2" in said(kernel)
    assert opcodes(kernel, r"tcgen05\.(?:de)?alloc.*, (\d+);") == {str(columns)}
    assert int(re.search(r"blocks = (\d+)", kernel.text("wave"))[1]) * columns <= 512


def test_sums_give_up_their_second_slots_until_they_fit():
    kernel = sums("side_by_side", f"{H}, {H}, {F}, i32, 128, 0", num_warps=8)
    assert sorted(re.findall(r"wave\.alloc (\d) .*<tensor,", kernel.text("wave"))) == ["1", "1", "2"]


def test_a_computed_operand_or_a_loaded_sum_gets_no_issuer():
    for kernel in ranges("128, 64, 32, 1"), sums("nested", f"{H}, {H}, {F}, i32, i32, 128"):
        assert ISSUED not in said(kernel) and "tcgen05.mma" in kernel.text("asm")


@pytest.mark.parametrize("reason, kernel", [
    ("too few rows", lambda: ranges("32, 64, 32, 0")),
    ("four waves", lambda: ranges("64, 64, 32, 0", num_warps=2)),
    ("no instruction has these types and sides", lambda: ranges("64, 64, 16, 0", types=("*i8:16", "*i32:16"))),
    ("no integer products", lambda: ranges("64, 64, 32, 0", "sm_103a", ("*i8:16", "*i32:16"))),
    ("cooperative", lambda: ranges("64, 64, 32, 0", launch_cooperative_grid=True)),
])
def test_other_products_run_on_single_waves_and_say_why(reason, kernel):
    kernel = kernel()
    assert re.search(f"not summed in tensor memory: .*{reason}", said(kernel))
    assert opcodes(kernel, r"tcgen05|mma\.sync") == {"mma.sync"}


@pytest.mark.parametrize("name, kind", [
    ("mxfp4", "mxf4.block_scale.block32"), ("nvfp4", "mxf4nvf4.block_scale.block16"),
    ("mxfp8", "mxf8f6f4.block_scale.block32"), ("mxfp8-mxfp4", "mxf8f6f4.block_scale.block32")])
def test_scales_reach_tensor_memory_by_copies(name, kind):
    kernel = launch(name, TENSOR)
    assert opcodes(kernel, r"tcgen05\.mma\.cta_group::1\.kind::(\S+)") == {kind}
    assert opcodes(kernel, r"tcgen05\.(cp|st)") == {"cp"}


def test_the_instruction_descriptor_of_a_common_product():
    # 128 x 128 of bfloat16, with the right operand transposed.
    assert str(0x08210490) in launch("matmul", TENSOR).text("asm")


@pytest.mark.parametrize("target", [WAVES, "sm_121a"])
@pytest.mark.parametrize("name", ["matmul", "matmul-nt", "fused-mlp", "persistent"])
def test_a_producer_feeds_single_waves(name, target):
    kernel = launch(name, target)
    assert roles(kernel)[1:] == [1] and "bank conflicts" not in said(kernel)
    assert opcodes(kernel, r"tcgen05|wgmma|mma\.sync") == {"mma.sync"}
    assert opcodes(kernel, r"cp\.async\.bulk\.tensor\.4d\.(shared::\w+)") == {"shared::cta"}


def test_single_waves_gather_for_themselves_where_no_tile_can_come_in_bulk():
    kernel = launch("paged-decode", WAVES)
    assert not roles(kernel) and "the copy engine can load no operand" in said(kernel)


@pytest.mark.parametrize("target", ["sm_100", "sm_120"])
def test_the_portable_targets_use_neither(target):
    assert not opcodes(launch("matmul", target), r"tcgen05|cp\.async\.bulk")


@needs_ptxas
@pytest.mark.parametrize("target", [TENSOR, WAVES])
@pytest.mark.parametrize("name", ["matmul", "fused-mlp", "attention", "attention-d64", "mxfp8-mxfp4", "nvfp4"])
def test_dense_kernels_assemble_without_spilling(name, target):
    assert launch(name, target).resources().spill_bytes == 0


@pytest.mark.parametrize("disguised", [False, True])
def test_hopper_can_stand_in_for_sm_120a(disguised):
    driver = {"LD_LIBRARY_PATH": str(BUILD / "standin/cuda"),
              "NEREID_CUDA_LIBRARY": str(BUILD / "standin/sm_120a/libdisguise.so")}
    words = ("run", CONFORMANCE / "sum_kernels.py", "-n", "nested", "--grid", "1", "a=zeros:fp16:2048",
             "b=zeros:fp16:2048", "out=zeros:fp32:4096", "outer=1", "inner=1", "M=64")
    env = stand_in("sm_90") | (driver if disguised else {})
    assert (WAVES in cli("devices", env=env).stdout.splitlines()[1]) == disguised
    cli(*words, env=env)


@pytest.mark.parametrize("rows, instruction", [(32, "mma.sync"), (64, "tcgen05")])
def test_merged_programs_keep_the_instruction_that_they_had_alone(rows, instruction):
    signature = f"{H}, {H}, {F}, {F}, i32:16, i32:16, i32:16, 'grid', {rows}, 32, 32"
    kernel = nereid.load(CONFORMANCE / "merge_kernels.py").gemm.compile(signature, TENSOR)
    assert "merged: a block" in said(kernel) and kernel.text("wave").count("tile.kernel") > 1
    forms = re.findall(r"wave\.(issue|mma warp_group|mma by)", kernel.text("wave"))
    assert {"mma.sync" if form == "mma by" else "tcgen05" for form in forms} == {instruction}
