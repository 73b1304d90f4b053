"""Signatures with names, and what a bundle holds."""

import ctypes
import re
import struct

import nereid
import numpy as np
import pytest
from support import ROOT, cli, needs_ptxas

KERNELS = """
import triton
import triton.language as tl
from beside import double
from library.checks import positive


def prune(configs, arguments, **_):
    return [c for c in configs if c.kwargs["BLOCK"] >= arguments["n"]]


@triton.autotune([triton.Config({"BLOCK": 16}), triton.Config({"BLOCK": 64})], key=["n"],
                 prune_configs_by={"early_config_prune": prune})
@triton.jit
def middle(x, BLOCK: tl.constexpr, out, n, ADD: tl.constexpr = 0, F: tl.constexpr = double):
    at = tl.arange(0, BLOCK)
    tl.store(out + at, F(positive(tl.load(x + at, at < n, 1))) + ADD, at < n)


@triton.jit
def product(a, b, c, stride, K, B: tl.constexpr):
    rows, total = tl.arange(0, B)[:, None], tl.zeros((B, B), tl.float32)
    columns = tl.arange(0, B)[None, :]
    for k in range(0, K, B):
        total += tl.dot(tl.load(a + rows * stride + k + columns), tl.load(b + (k + rows) * B + columns))
    tl.store(c + rows * B + columns, total)
"""
MIDDLE = ("-n", "middle", "-s", "*fp32, out=*fp32, n=i32, ADD=3")
PRODUCT = ("-n", "product", "-s", "*fp16:16, *fp16:16, *fp32:16, i32:16, i32:16, 64")


def project(folder):
    (folder / "include/library").mkdir(parents=True)
    head = "import triton\nimport triton.language as tl\n@triton.jit\n"
    (folder / "kernels.py").write_text(KERNELS)
    (folder / "beside.py").write_text(head + "def double(x):\n    return 2 * x\n")
    (folder / "include/library/checks.py").write_text(
        head + "def positive(x):\n    tl.device_assert(x >= 0, 'negative')\n    return x\n")
    return folder


def build(folder, *words, **options):
    cli("compile", folder / "kernels.py", "-I", folder / "include", "--emit", "bundle", "-o",
        folder / "k.bundle", *words, **options)
    return folder / "k.bundle"


def unpacked(bundle):
    """By Zstandard's own library, from the layout in the docs."""
    data = bundle.read_bytes()
    (size,) = struct.unpack_from("<Q", data, 24)
    library, out = ctypes.CDLL("libzstd.so.1"), ctypes.create_string_buffer(size)
    assert library.ZSTD_decompress(out, ctypes.c_size_t(size), data[32:], ctypes.c_size_t(len(data) - 32)) == size
    return out.raw


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    folder = project(tmp_path_factory.mktemp("kernels"))
    return nereid.load(folder / "kernels.py", include_dirs=[folder / "include"])


@pytest.fixture(scope="module")
def simulable(tmp_path_factory):
    return build(project(tmp_path_factory.mktemp("ir")), "-t", "sm_90a,gfx942", "--with-ir", *MIDDLE, *PRODUCT)


def test_a_name_skips_tuned_and_default_parameters(kernels):
    compiled = kernels.middle.compile("*fp32, F=positive, n=i32:16, out=*fp16", "gfx942")
    assert compiled.signature == "*fp32, 16, *fp16, i32:16, 0, positive"


@pytest.mark.parametrize("signature, message", [
    ("*fp32, out=*fp32, i32", "expected NAME=ENTRY.* at character 19"),
    ("*fp32, out=*fp32, m=i32", "names 'm', but 'middle' has no such parameter"),
    ("*fp32, x=*fp32", "gives 'x' twice"),
    ("*fp32, n=i32, n=i32", "gives 'n' twice"),
    ("*fp32, n=i32", "no entry for 'out'"),
    ("*fp32, out=", "expected a type or a constant"),
    ("*fp32, out=(n=i32,)", "expected ',' or '\\)'"),
])
def test_a_wrong_name_is_located(kernels, signature, message):
    with pytest.raises(nereid.Error, match=r"kernels.py:15:\d+: error: .*" + message):
        kernels.middle.compile(signature, "gfx942")


def test_the_same_bytes_come_from_any_folder(tmp_path):
    words = ("-t", "sm_90a,gfx942", "--with-ir", *MIDDLE)
    first = build(project(tmp_path / "first-place"), *words)
    second = project(tmp_path / 'second "place" é' / "deeper")
    cli("compile", "../kernels.py", "-I", ".", "--emit", "bundle", "-o", "k.bundle", *words, cwd=second / "include")
    assert first.read_bytes() == (second / "include/k.bundle").read_bytes()
    contents = unpacked(first)
    assert b"checks.py:5:5" in contents and b"kernels.py" in contents
    assert not re.search(rb"first-place|/tmp/|/work/|library/", contents)


def test_a_bundle_is_compressed(simulable, tmp_path):
    cli("bundle", simulable, "--strip", "-o", tmp_path / "small")
    assert 3 * (tmp_path / "small").stat().st_size < len(unpacked(tmp_path / "small"))


@needs_ptxas
def test_the_listing_tells_of_cubins(simulable, tmp_path):
    assert cli("bundle", simulable).stdout.splitlines()[-2:] == [
        "gfx942: code objects; IR for the simulator", "sm_90a: PTX and cubins; IR for the simulator"]
    bare = build(project(tmp_path), "-t", "sm_90a", "--ptx-only", "-n", "middle", "-s", "*fp16, 16, *fp16, i32")
    assert cli("bundle", bare).stdout.endswith("\nsm_90a: PTX, no cubins\n")
    assert "sm_90a: PTX and cubins in 3 of 4 variants" in cli("bundle", simulable, bare).stdout


def test_a_version_1_bundle_is_whole_in_the_new_format(tmp_path):
    old = ROOT / "tests/delivery/data/version1.bundle"
    cli("bundle", old, "-o", tmp_path / "new")
    listing = cli("bundle", old).stdout
    assert listing == cli("bundle", tmp_path / "new").stdout
    assert listing.count("for sm_80 sm_90a gfx942 gfx1201\n") == 2
    # Each target's code is there, as PTX and as an ELF file.
    for mark in (b".visible .entry", b"\x7fELF"):
        assert unpacked(tmp_path / "new").count(mark) == old.read_bytes().count(mark) >= 4


def test_stripping_leaves_the_bundle_that_ships(simulable, tmp_path):
    plain = build(project(tmp_path), "-t", "sm_90a,gfx942", *MIDDLE, *PRODUCT)
    cli("bundle", simulable, "--strip", "-o", tmp_path / "stripped")
    assert (tmp_path / "stripped").read_bytes() == plain.read_bytes()
    assert "--with-ir" in middle("check", plain, 10, status=1).stderr


def middle(command, bundle, n, *words, x="arange:fp32:100", **options):
    return cli(command, bundle, "-n", "middle", "--grid", 1, f"x={x}", "out=zeros:fp32:100", f"n={n}", *words, **options)


@pytest.mark.parametrize("n, block", [(10, 16), (17, 64)])
def test_the_simulator_runs_the_variant_that_the_runtime_picks(simulable, tmp_path, n, block):
    rows = middle("check", simulable, n, "--save", f"out={tmp_path}/out.npy").stdout.splitlines()
    assert [row.split()[0] for row in rows] == ["sm_90a", "gfx942"]
    assert all(f'"*fp32, {block}, *fp32, i32, 3, double"' in row for row in rows)
    assert (np.load(tmp_path / "out.npy") == np.where(np.arange(100) < n, 2 * np.arange(100) + 3, 0)).all()


def test_the_simulator_finds_refusals_faults_and_assertions(simulable, tmp_path):
    assert "no variant of kernel 'middle' fits" in middle("check", simulable, 65, status=1).stderr
    assert "has no code for simulated gfx1100" in middle("check", simulable, 9, "-t", "gfx942,gfx1100", status=1).stderr
    assert re.match(r"kernels.py:17:\d+: error: .*'x'", middle("run", simulable, 9, "-t", "gfx942", x="ones:fp32:8", status=1).stderr)
    np.save(tmp_path / "x.npy", -np.ones(9, np.float32))
    assert "checks.py:5:5" in middle("run", simulable, 9, x=f"@{tmp_path}/x.npy", status=1).stderr
    assert "no option can change" in middle("run", simulable, 9, "--num-warps=2", status=1).stderr


@pytest.mark.parametrize("stride", [128, 0])
def test_the_simulator_follows_plans_and_guards(simulable, tmp_path, stride):
    """A tensor map cannot have a stride of 0, so that launch takes the fallback."""
    a, b = (np.random.default_rng(seed).integers(-3, 4, shape).astype(np.float16)
            for seed, shape in enumerate([(64, 128), (128, 64)]))
    np.save(tmp_path / "a.npy", a), np.save(tmp_path / "b.npy", b)
    cli("check", simulable, "-n", "product", "--grid", 1, "a=@a.npy", "b=@b.npy", "c=zeros:fp32:64x64",
        f"stride={stride}", "K=128", "--save", "c=c.npy", cwd=tmp_path)
    assert (np.load(tmp_path / "c.npy") == (a if stride else a[:1]).astype(np.float32) @ b).all()
