"""Which kernels are merged, which are not and why, and how the result is launched and shipped."""

import re

import nereid
import numpy as np
import pytest
from support import ROOT, cli, needs_ptxas, stand_in

OWN, SERVING = (ROOT / f"tests/conformance/{name}_kernels.py" for name in ("merge", "serving"))
H, F, I, N = "*fp16:16", "*fp32:16", "*i32:16", "i32:16"
GEMM = f"{H}, {H}, {F}, {F}, {N}, {N}, {N}"
PAGED = f"{H}, {H}, {H}, {F}, {I}, {I}, {I}, i32, i32, fp32, 2, 4, 64, 16, 16, 32"
TWO_STEPS = ", 2 steps at a time"
ON_DEVICE = ", where the device finds that they agree"
MERGED = [
    (OWN, "gemm", f"{GEMM}, 'grid', 32, 32, 32", "4 programs along axis 0"),
    (OWN, "gemm", f"{GEMM}, 'grid', 128, 16, 32", "8 programs along axis 1"),
    (OWN, "gemm", f"{GEMM}, 'rows', 32, 32, 32", "4 programs along axis 0"),
    (OWN, "gemm", f"{GEMM}, 'groups', 16, 32, 32", "4 programs along axis 0"),
    (OWN, "causal", f"{H}, {H}, {H}, {F}, {F}, i32, fp32, 32, 16, 32, False", "8 programs along axis 0"),
    (OWN, "window", f"{H}, {H}, {H}, {F}, i32, i32, i32, 32, 16, 32", "8 programs along axis 0"),
    (OWN, "prefixes", f"{H}, {H}, {H}, {F}, {F}, i32, i32, i32, 16, 16, 32, None", "8 programs along axis 0"),
    (OWN, "prefixes", f"{H}, {H}, {H}, {F}, {F}, i32, i32, i32, 16, 16, 32, fp32", "[48] programs along axis 0"),
    (OWN, "tallies", f"{H}, {H}, {F}, {F}, {I}, {I}, {N}, i32, 16, 32, 32", "8 programs along axis 0" + ON_DEVICE),
    (SERVING, "paged_attention", PAGED, "[48] programs along axis 0" + ON_DEVICE),
    (SERVING, "latent_decode", f"{H}, {H}, {F}, {F}, {I}, {I}, i32, i32, fp32, 64, 16, 16, 2, 16, 32", "[48] programs along axis 1"),
    (SERVING, "packed_gemm", f"{H}, {I}, {I}, {H}, {F}, i32, {N}, {N}, {N}, 64, 32, 32", "4 programs along axis 1"),
]

TEMPLATE = """
import triton
import triton.language as tl

@triton.jit
def kernel(a, b, c, flags, K):
    pid, i = tl.program_id(0), tl.arange(0, 16)
    rows, total, start, own = (pid * 16 + i)[:, None], tl.zeros((16, 16), tl.float32), 0, 0
    {before}
    for k in range(start, K, 16):
        total += tl.dot(tl.load(a + rows * K + k + i[None, :]), tl.load(b + own + (k + i)[:, None] * 16 + i[None, :]))
        {inside}
    {after}
    tl.store(c + rows * 16 + i[None, :], total)
"""


def verdict(compiled):
    """A kernel that is merged both ways also has a remark for the one way that it falls back on, which comes last."""
    return [remark.message for remark in compiled.remarks() if "merged" in remark.message][-1]


def variant(before="pass", inside="pass", after="pass", **options):
    kernel = nereid.parse(TEMPLATE.format(before=before, inside=inside, after=after)).kernel
    return kernel.compile(f"{H}, {H}, {F}, {I}, {N}", "sm_80", **options)


@pytest.mark.parametrize("target", ["sm_90a", "gfx942"])
@pytest.mark.parametrize("file, name, signature, how", MERGED)
def test_small_tiles_are_merged(file, name, signature, how, target):
    compiled = nereid.load(file)[name].compile(signature, target)
    assert re.fullmatch(rf"merged: a block of \d+ waves runs {how}", verdict(compiled).replace(TWO_STEPS, ""))


@pytest.mark.parametrize("target", ["sm_90a", "gfx942"])
@pytest.mark.parametrize("tiles, how", [
    ("'grid', 32, 32", "4 x 4"), ("'groups', 32, 32", "4 x 4"), ("'tall groups', 32, 32", "4 x 4"), ("'groups', 64, 64", "2 x 2"),
    ("'rows', 32, 32", None), ("'rows', 64, 64", None)])
def test_a_product_is_merged_both_ways_if_its_neighbours_lie_a_constant_apart(tiles, how, target):
    remarks = nereid.load(OWN).gemm.compile(f"{GEMM}, {tiles}, 32", target).remarks()
    assert re.findall(r"runs (.*) programs, which share both", "\n".join(each.message for each in remarks)) == ([how] if how else [])


@pytest.mark.parametrize("size, keys, target, is_taken", [
    (64, 32, "sm_90a", True), (64, 64, "sm_90a", False), (256, 32, "sm_90a", False), (64, 32, "gfx942", False)])
def test_short_steps_are_taken_together(size, keys, target, is_taken):
    compiled = nereid.load(OWN).walks.compile(f"{H}, {H}, {H}, {F}, i32, i32, {size}, 16, {keys}", target)
    assert verdict(compiled).startswith("merged") and (TWO_STEPS in verdict(compiled)) == is_taken
    assert (f"-> tensor<{size}x{2 * keys}xf16>" in compiled.text("tile")) == is_taken


@needs_ptxas
def test_sixteen_rows_of_pages_reach_wgmma():
    compiled = nereid.load(SERVING).paged_attention.compile(PAGED, "sm_90a")
    plain, merged = compiled.text("wave").split('"paged_attention_merged"')
    assert "warp_group" not in plain and "wave.mma warp_group" in merged
    assert [each.spill_bytes for each in compiled.resources().merged] == [0]


def test_the_chains_of_a_deep_product_each_take_wgmma():
    signature = PAGED.replace("2, 4, 64, 16", "2, 4, 256, 16")
    merged = nereid.load(SERVING).paged_attention.compile(signature, "sm_90a").text("wave").split("_merged")[1]
    assert "wave.mma by" not in merged and "merge.chains = 2" in merged


def test_the_plain_kernel_is_the_same_unless_it_takes_leftovers():
    assert verdict(variant()).startswith("merged")
    assert variant().text("asm") == variant(merge_programs=False).text("asm")
    assert "merged" not in variant(merge_programs=False).text("wave")


@pytest.mark.parametrize("change, reason", [
    ({"before": "own = pid * 256"}, "neighbouring programs share no operand"),
    ({"before": "own = tl.load(flags + pid)"}, "neighbouring programs share no operand"),
    ({"before": "own = pid // 3 * 256"}, "neighbouring programs share no operand"),
    ({"before": "start = pid * 8"}, r"programs differ too much in a loop \(line 10\)"),
    ({"before": "K -= pid * 16", "inside": "tl.store(flags + pid, k)"}, r"programs differ too much in a loop \(line 10\)"),
    ({"inside": "if k == pid: total *= tl.load(c)"}, "programs may part ways"),
    ({"before": "if tl.load(c + pid) > 0: return"}, "programs may part ways"),
    ({"after": "total += tl.atomic_add(flags, 1, sem='relaxed')"}, "programs may communicate"),
    ({"after": "tl.atomic_add(flags, 1, sem='release')"}, "programs may communicate"),
    ({"before": "while tl.load(flags, volatile=True) < pid: pass"}, "programs may communicate"),
    ({"after": "tl.debug_barrier()"}, "programs may communicate"),
    ({"after": "tl.device_assert(K > 0)"}, "the kernel prints or asserts"),
    ({"after": "total = tl.cumsum(total, 1)"}, "the order of this reduction"),
    ({"after": "total += tl.sum(total * total, 1)[:, None]"}, "the order of this reduction"),
    ({"before": "K = 64\n    if pid >= tl.load(flags): return"}, "its loops are too short"),
    ({"pin_schedule": True}, "its options or its assembly fix the waves"),
    ({"launch_cooperative_grid": True}, "its options or its assembly fix the waves"),
])
def test_what_is_left_alone_says_why(change, reason):
    compiled = variant(**change)
    assert re.match(f"not merged: {reason}", verdict(compiled)) and "_merged" not in compiled.text("wave")


def test_large_tiles_are_left_alone():
    compiled = nereid.load(OWN).gemm.compile(f"{GEMM}, 'grid', 128, 128, 32", "sm_90a")
    assert verdict(compiled) == "not merged: the tiles are large enough"


@pytest.mark.parametrize("chip", ["sm_90", "gfx942"])
def test_the_host_chooses_the_kernels_of_a_launch(chip, tmp_path):
    def launches(name, grid, *words):
        trace = tmp_path / "trace"
        trace.write_text("")
        cli("run", OWN, "-n", name, "--grid", grid, *words, env=stand_in(chip, trace))
        return [line.split()[0] for line in trace.read_text().splitlines()]

    def gemm(m, n, order="rows"):
        return launches("gemm", m * n, *(f"{name}=zeros:fp16:16" for name in ("a", "b", "c", "bias")), f"M={32 * m}", f"N={32 * n}",
                        "K=64", f"ORDER='{order}'", "BM=32", "BN=32", "BK=32")

    assert gemm(100, 64) == ["gemm_merged"]
    assert gemm(100, 63) == gemm(2, 64) == ["gemm"]
    assert gemm(104, 64, "tall groups") == ["gemm_merged_twice"]
    assert gemm(100, 64, "tall groups") == gemm(104, 63, "tall groups") == ["gemm_merged"]
    tensors = [f"{name}=zeros:{kind}:16" for name, kind in zip(("a", "b", "c", "factors", "marks", "visits"), "fp16 fp16 fp32 fp32 i32 i32".split())]
    assert launches("tallies", 9000, *tensors, "K=64", "limit=5", "BM=16", "BN=32", "BK=32") == ["tallies_merged", "tallies"]


def test_the_report_has_each_merged_kernel():
    report = cli("report", OWN, "-n", "gemm", "-s", f"{GEMM}, 'groups', 32, 32, 32", "-t", "gfx942").stdout
    assert re.findall(r"merged kernel (\d) has 256 threads .* spills 0 bytes", report) == ["1", "2"]
    assert "a launch takes merged kernel 2 if a divisor is 4" in report


def test_a_bundle_holds_both_kernels(tmp_path):
    cli("compile", OWN, "-n", "gemm", "-s", f"{GEMM}, 'rows', 32, 32, 32", "-t", "sm_90a,gfx942", "--with-ir",
        "--emit", "bundle", "-o", "k.bundle", cwd=tmp_path)
    a, b = (np.random.default_rng(seed).integers(-3, 4, shape).astype(np.float16) for seed, shape in enumerate([(96, 32), (32, 256)]))
    np.save(tmp_path / "a.npy", a), np.save(tmp_path / "b.npy", b)
    cli("check", "k.bundle", "-n", "gemm", "--grid", 24, "a=@a.npy", "b=@b.npy", "c=zeros:fp32:96x256", "bias=zeros:fp32:256",
        "M=96", "N=256", "K=32", "--save", "c=c.npy", cwd=tmp_path)
    assert (np.load(tmp_path / "c.npy") == (a.astype(np.float32) @ b) * np.float32(0.3)).all()
    cli("run", "k.bundle", "-n", "gemm", "--grid", 6400, "a=@a.npy", "b=@b.npy", "c=zeros:fp32:16", "bias=zeros:fp32:16", "M=3200",
        "N=2048", "K=32", cwd=tmp_path, env=stand_in("sm_90", tmp_path / "trace"))
    assert (tmp_path / "trace").read_text().startswith("gemm_merged ")
