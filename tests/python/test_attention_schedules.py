"""The schedules that the attention library's kernels get at head size 128, on which its speed rests."""

import re
import subprocess
from functools import partial

import ml_dtypes
import numpy as np
import pytest
from support import PTXAS, ROOT, needs_ptxas

import nereid
from nereid.attention import backward, decode, forward, serve

GALLERY, KERNELS = ROOT / "examples/attention", ROOT / "compiler/attention/kernels"
X, LSE, ONES = np.zeros((1, 2, 64, 128), np.float16), np.zeros((1, 2, 64), np.float32), np.ones(64, np.float32)
TABLE, STARTS, CACHE = np.zeros((1, 4), np.int32), np.int32([0, 64]), np.zeros((2, 2, 16, 128), np.float16)
TRAIN = partial(backward, X, X, X, X, X, LSE)
LONG = np.zeros((1, 1, 4096, 128), np.float16)
TRAIN_LONG = partial(backward, X[:, :1], X[:, :1], LONG, LONG, X[:, :1], LSE[:, :1])
PREFILL = partial(serve, X, CACHE, CACHE, TABLE, STARTS[1:], STARTS)
PROMPT = partial(serve, np.zeros((1, 2, 512, 128), np.float16), CACHE, CACHE, np.zeros((1, 32), np.int32), np.int32([512]),
                 np.int32([0, 512]))


def compiled(kernel, call, name, extra=(), target="sm_90a", **options):
    """One of the kernels that a call runs, compiled again as it was there."""
    events = []
    call(nereid.load(GALLERY / f"{name}.py", on_compile=events.append), extra, target=target, **options)
    (event,) = (event for event in events if event.kernel == kernel)
    library = nereid.parse(f"from attention import *\nfrom {name} import *", include_dirs=[KERNELS, GALLERY])
    return getattr(library, kernel).compile(event.signature, target=target, num_warps=event.num_warps,
                                            num_stages=event.num_stages, pin_schedule=True)


def messages(kernel):
    return "\n".join(remark.message for remark in kernel.remarks())


def test_one_pass_has_a_producer_and_adds_in_bulk():
    kernel = compiled("backward_at_once", TRAIN_LONG, "sinks", (ONES,), deterministic=False)
    assert "added by bulk reduction" in messages(kernel) and "not given to a producer" not in messages(kernel)
    assert kernel.text("wave").count("wave.mma") == 2 * 5


@pytest.mark.parametrize("kernel, call", [("forward", partial(forward, X, X, X, return_lse=True)), ("backward_queries", TRAIN)])
def test_warp_groups_store_their_results_without_meeting(kernel, call):
    code = compiled(kernel, call, "causal").text("wave")
    assert "wave.store_bulk" in code and "barrier" not in code


def test_the_copy_engine_takes_the_pages_of_a_prompt():
    kernel = compiled("serve", PROMPT, "causal")
    assert "a bulk copy for each page, through a ring of 2" in messages(kernel) and "gathers" not in messages(kernel)
    assert any("m64n128k16" in name for name in kernel.resources().matrix_instructions)


def test_fp8_weights_and_values_are_not_rearranged_in_the_loop():
    x = X.astype(ml_dtypes.float8_e4m3fn)
    kernel = compiled("forward", partial(forward, x, x, x), "fp8", (ONES, ONES, ONES, 1))
    assert all("e4m3" in name for name in kernel.resources().matrix_instructions)
    assert "wave.write" not in kernel.text("wave") and "gathers" not in messages(kernel)
    assert "lift of the weights joins" in messages(kernel)


@pytest.mark.parametrize("name, extra", [("fp8", (ONES, ONES, ONES, 1)), ("document", (np.zeros(64, np.int32), 64))])
def test_fp8_sums_of_256_channels_leave_room_for_a_producer(name, extra):
    x = np.zeros((1, 2, 64, 256), ml_dtypes.float8_e4m3fn)
    assert "a producer loads" in messages(compiled("forward", partial(forward, x, x, x), name, extra))


@pytest.mark.filterwarnings("ignore:.*converted in software")
@pytest.mark.parametrize("name, extra", [("fp8", (ONES, ONES, ONES, 1)), ("causal", ())])
def test_fp8_that_is_widened_in_software_needs_no_scratch(name, extra):
    x = X.astype(ml_dtypes.float8_e4m3fn)
    assert compiled("forward", partial(forward, x, x, x), name, extra, "gfx1100").resources().spill_bytes == 0


@pytest.mark.parametrize("lift, both, is_folded", [(128.0, False, True), (128.0, True, False), (448.0, False, False),
                                                   (2.0**16, False, False)])
def test_the_lift_of_weights_joins_their_exponent(lift, both, is_folded):
    kernel = nereid.load(ROOT / "tests/conformance/extreme_kernels.py").lifted
    code = kernel.compile(f"*fp16, *fp16, *fp32, fp32, {lift}, True, {both}", "sm_90a")
    assert ("lift of the weights joins" in messages(code)) == is_folded


@pytest.mark.parametrize("heads, instruction", [(16, "mma.sync"), (64, "wgmma")])
def test_many_latent_heads_run_on_warp_groups(heads, instruction):
    cache = np.zeros((2, 1, 16, 576), np.float16)
    call = partial(decode, np.zeros((1, heads, 1, 576), np.float16), cache, cache[..., :512], TABLE, STARTS[1:])
    assert all(name.startswith(instruction) for name in compiled("decode", call, "causal").resources().matrix_instructions)


WORDS = np.zeros(4096, np.int32)
TIGHT = {"causal": (), "dropout": (1, 0.5), "document": (WORDS, 64), "tree": (WORDS, WORDS.astype(np.int64)),
         "forgetting": (WORDS.astype(np.float32), 128, 64), "sinks": (ONES,)}


@needs_ptxas
@pytest.mark.parametrize("name, target", [*((name, "sm_90a") for name in TIGHT), ("causal", "gfx942"), ("dropout", "gfx950"),
                                          ("causal", "gfx1100"), ("dropout", "gfx1100"), ("tree", "gfx1201")])
def test_nothing_runs_short_of_registers(name, target, tmp_path):
    for kernel, call in [("forward", partial(forward, X, X, X)), ("backward_keys", TRAIN), ("backward_queries", TRAIN), ("serve", PREFILL)]:
        code = compiled(kernel, call, name, TIGHT[name], target)
        assert code.resources().spill_bytes == 0, kernel
        if target == "sm_90a":
            (tmp_path / "k.ptx").write_text(code.text("asm"))
            log = subprocess.run([PTXAS, "-v", "--gpu-name", target, "k.ptx"], cwd=tmp_path, capture_output=True, text=True, check=True)
            assert "serialized" not in log.stderr, kernel


def machine_code(kernel, folder):
    (folder / "k.ptx").write_text(kernel.text("asm"))
    subprocess.run([PTXAS, "--gpu-name", "sm_90a", "k.ptx", "-o", "k.cubin"], cwd=folder, check=True)
    nvdisasm = pytest.importorskip("triton").knobs.nvidia.nvdisasm.path
    return subprocess.run([nvdisasm, "-c", "k.cubin"], cwd=folder, capture_output=True, text=True, check=True).stdout


@needs_ptxas
@pytest.mark.parametrize("name, scores", [("backward_keys", 32), ("backward_queries", 64)])
def test_the_exponentials_stay_beside_the_second_product(name, scores, tmp_path):
    kernel = compiled(name, TRAIN, "causal")
    code = machine_code(kernel, tmp_path)
    assert max(piece.count("MUFU.EX2") for piece in re.findall(r"gsb0, 0x1(.*?)gsb0", code, re.DOTALL)) == scores
    assert code.count("SR_CgaCtaId") == 1 and "take turns" not in messages(kernel)


def test_a_product_with_nothing_beside_it_is_not_pinned():
    assert "pmevent" not in compiled("forward", partial(forward, X, X, X), "causal").text("asm")


def kernels_of(call, target="sm_90a", name="causal", extra=(), **options):
    events = []
    call(nereid.load(GALLERY / f"{name}.py", on_compile=events.append), extra, target=target, **options)
    return {event.kernel for event in events}


@pytest.mark.parametrize("target, is_one_pass", [("sm_90a", False), ("gfx942", True)])
def test_short_heads_take_one_pass_only_where_it_gains(target, is_one_pass):
    x = X[..., :64].copy()
    assert ("backward_at_once" in kernels_of(partial(backward, x, x, x, x, x, LSE), target, deterministic=False)) == is_one_pass


def test_warp_groups_take_two_passes_over_few_keys_or_under_a_mask():
    assert "backward_at_once" not in kernels_of(TRAIN_LONG, deterministic=False)
    assert "backward_at_once" not in kernels_of(TRAIN, "sm_90a", "sinks", (ONES,), deterministic=False)


@pytest.mark.parametrize("batch, is_split", [(1, True), (128, False)])
def test_a_latent_batch_that_fills_the_chip_is_not_split(batch, is_split):
    cache, q = np.zeros((1, 1, 16, 576), np.float16), np.zeros((batch, 1, 1, 576), np.float16)
    call = partial(decode, q, cache, cache[..., :512], np.zeros((batch, 64), np.int32), np.zeros(batch, np.int32))
    assert ("merge_splits" in kernels_of(call)) == is_split
