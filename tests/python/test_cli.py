"""The `nereid` program."""

import json
import re
import shutil
from xml.etree import ElementTree

import ml_dtypes
import nereid
import numpy as np
import pytest
from support import DATA, SAMPLES, cli, needs_ptxas, stand_in

COPY = ("-n", "copy", "-s", "*fp32:16,*fp32:16,i32")
PRODUCT = ("-n", "product", "-s", "*fp16:16, *fp16:16, *fp32:16, 32", "--num-warps=1")


def copy_through(tmp_path, x, dtype, shape, **options):
    done = cli("run", SAMPLES, "-n", "copy", "--target", "gfx1100", "--grid", "cdiv(n, BLOCK)", f"x={x}",
               f"out=zeros:{dtype}:{'x'.join(map(str, shape))}", f"n={np.prod(shape)}",
               "--save", f"out={tmp_path}/out.npy", **options)
    return done.stderr if done.returncode else np.load(tmp_path / "out.npy")


def test_list():
    lines = cli("list", SAMPLES).stdout.splitlines()
    assert lines[0] == "copy(x, out, n, BLOCK: constexpr = 64)"
    assert "tuned(out, n, BLOCK: constexpr = <computed>)  # autotuned" in lines
    assert not [line for line in lines if line.startswith("double")]


def test_devices():
    assert cli("devices").stdout.startswith("No GPU was found.")
    rows = cli("devices", env=stand_in("sm_90,gfx942")).stdout.splitlines()
    assert re.match(r"cuda:0 .* sm_90a +32 .* 227 KiB +CUDA \d", rows[1])
    assert re.match(r"hip:0 .* gfx942 +64 .* 64 KiB +HIP 6", rows[2])


def test_compile_writes_text_for_each_target():
    text = cli("compile", SAMPLES, *COPY, "--target", "SM90,gfx1201").stdout
    assert text.index(".target sm_90a") < text.index("--gfx1201")


@pytest.mark.parametrize("target, machine", [pytest.param("sm_80", 190, marks=needs_ptxas), ("gfx90a", 224)])
def test_compile_writes_machine_code(tmp_path, target, machine):
    cli("compile", SAMPLES, *COPY, "-t", target, "--emit", "binary", "-o", tmp_path / "code")
    code = (tmp_path / "code").read_bytes()
    assert (code[:4], code[18]) == (b"\x7fELF", machine)


@pytest.mark.parametrize("words, message", [
    (("-n", "copy", "-s", "*fp32, *fp32", "-t", "sm_80"), r"samples.py:8:\d+: error: .*'n'"),
    (("-n", "copy", "-s", "*fp33", "-t", "sm_80"), r"samples.py:8:\d+: error: .*fp33"),
    (("-n", "cop", "-s", "", "-t", "sm_80"), r"error: .*'copy'"),
    ((*COPY, "-t", "sm_80,sm_1"), r"samples.py:8:\d+: error: unknown target 'sm_1'"),
    (("-n", "only_nvidia", "-s", "*i32", "-t", "sm_80,gfx942"), r"samples.py:\d+:\d+: error: "),
])
def test_a_failed_compile_leaves_the_output_as_it_was(tmp_path, words, message):
    (tmp_path / "out").write_text("precious")
    assert re.search(message, cli("compile", SAMPLES, *words, "-o", tmp_path / "out", status=1).stderr)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


def test_a_source_is_never_overwritten(tmp_path):
    source = shutil.copy(SAMPLES, tmp_path)
    cli("compile", source, *COPY, "-t", "sm_80", "-o", source, status=1)
    assert (tmp_path / "samples.py").read_text() == SAMPLES.read_text()


@pytest.mark.parametrize("words", [
    (), ("frobnicate",), ("list",), ("devices", "x"), ("compile", SAMPLES, *COPY),
    ("compile", SAMPLES, *COPY, "-t", "sm_80", "--emit", "elf"), ("compile", SAMPLES, *COPY, "-t"),
    ("compile", SAMPLES, *COPY, "-t", "sm_80", "--num-warps", "four"),
    ("compile", SAMPLES, *COPY, "-t", "sm_80", "--grid", "1"), ("run", SAMPLES, "-n", "put")])
def test_wrong_usage(words):
    assert "usage: nereid" in cli(*words, status=2).stderr


def test_run_says_that_it_simulates_and_shows_what_changed():
    done = cli("run", SAMPLES, "-n", "apply", "--grid", "1", "out=zeros:fp32:1", "F=double",
               "extra=(arange:fp32:8, (5, 0.5))", "T=tl.float16", "MODE='add'")
    assert "simulator" in done.stderr and done.stdout == "out: fp32[1] = 10.5\n"


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("code, dtype", [("<f4", "fp32"), (">f4", "fp32"), (">i8", "i64"), (">f2", "fp16"), ("?", "u1")])
def test_npy_files_in_any_order(tmp_path, code, dtype, order):
    x = np.array(np.arange(-30, 30).reshape(3, 4, 5), code, order=order)
    np.save(tmp_path / "x.npy", x)
    out = copy_through(tmp_path, f"@{tmp_path}/x.npy", dtype, x.shape)
    assert out.dtype == x.dtype.newbyteorder("=") and (out == x).all()


@pytest.mark.parametrize("numpy_type, dtype", [
    (ml_dtypes.bfloat16, "bf16"), (ml_dtypes.float8_e4m3fn, "fp8e4nv"), (ml_dtypes.float8_e5m2, "fp8e5"),
    (ml_dtypes.float8_e4m3fnuz, "fp8e4b8")])
def test_types_that_numpy_lacks(tmp_path, numpy_type, dtype):
    wide = np.linspace(-20, 20, 641, dtype=np.float32)
    for stored in (wide, wide.astype(numpy_type)):
        np.save(tmp_path / "x.npy", stored)
        out = copy_through(tmp_path, f"@{tmp_path}/x.npy:{dtype}", dtype, wide.shape)
        assert (out == wide.astype(numpy_type).astype(np.float32)).all()


@pytest.mark.parametrize("damage, message", [
    (lambda data: data[:-1], "cut short"), (lambda data: data[:20], "inside its header"),
    (lambda data: b"", "not a .npy file"), (lambda data: data.replace(b"<f8", b"<c8"), "'c8'"),
    (lambda data: data.replace(b"(4,), }" + b" " * 20, b"(99999999999,99999999999,)}"), "cannot be held"),
    (lambda data: data.replace(b"(4,)", b"(-4)"), "damaged")])
def test_damaged_npy_files(tmp_path, damage, message):
    np.save(path := tmp_path / "x.npy", np.zeros(4))
    path.write_bytes(damage(path.read_bytes()))
    assert message in copy_through(tmp_path, f"@{path}", "fp64", (4,), status=1)


def test_randn_is_normal(tmp_path):
    out = copy_through(tmp_path, "randn:fp32:4096", "fp32", (4096,))
    assert abs(out.mean()) < 0.06 and abs(out.std() - 1) < 0.05


def test_check_agrees_on_every_target():
    rows = cli("check", SAMPLES, "-n", "product", "--grid", "1", "a=randn:fp16:32x32", "b=randn:fp16:32x32",
               "c=zeros:fp32:32x32", "N=32").stdout.splitlines()
    assert len(rows) == len(nereid.TARGETS) and all(re.search("identical|agrees", row) for row in rows[1:])


def test_check_names_the_first_element_that_differs():
    """A float32 product means TF32 on one of these chips and not on the other."""
    done = cli("check", SAMPLES, "-n", "product", "-t", "gfx90a,sm_80", "--grid", "1", "--rtol", "1e-7",
               "a=rand:fp32:32x32", "b=rand:fp32:32x32", "c=zeros:fp32:32x32", "N=32", status=1)
    assert re.search(r"sm_80 .* DIFFERS: c\[0, 0\] is [\d.]+, but [\d.]+ on gfx90a", done.stdout)


def test_check_warns_about_what_does_not_port():
    words = ("check", SAMPLES, "-t", "sm_90a,gfx942", "--grid", "1")
    done = cli(*words, "-n", "only_nvidia", "out=zeros:i32:64")
    assert re.search(r"samples.py:\d+:\d+: warning: .*assembly", done.stderr)
    assert "does not compile" in done.stdout
    fp8 = ("-n", "copy", "x=ones:fp8e4nv:8", "out=zeros:fp32:8", "n=8")
    assert re.search(r"warning: .*float8e4nv.*\[gfx942\]", cli(*words, *fp8, "--strict", status=1).stderr)


def test_check_warns_about_a_vendors_own_function():
    done = cli("check", SAMPLES, "-t", "sm_90a,gfx942", "--grid", "1", "-n", "clocked", "out=zeros:i32:1")
    assert re.search(r"samples.py:\d+:\d+: warning: .*\[gfx942\]", done.stderr)


def test_check_tries_every_configuration_that_the_source_keeps():
    done = cli("check", SAMPLES, "-t", "sm_90a,gfx942", "--grid", "1", "-n", "pruned", "out=zeros:i32:50", "n=50",
               "--strict", status=1)
    assert re.findall(r"(\w+) with BLOCK=(\d+).*wave\d+ +(.*)", done.stdout) == [
        ("sm_90a", "64", "reference"), ("sm_90a", "128", "identical"), ("gfx942", "64", "identical"),
        ("gfx942", "128", "does not fit")]
    assert "num_warps is 32" in done.stderr


def test_huge_masked_values_do_not_hide_a_difference():
    done = cli("check", SAMPLES, "-n", "masked_product", "-t", "gfx90a,sm_80", "--grid", "1", "--rtol", "1e-7",
               "a=rand:fp32:32x32", "b=rand:fp32:32x32", "c=zeros:fp32:32x32", status=1)
    assert "DIFFERS" in done.stdout


def test_a_missing_tuning_file_is_an_error_when_compiling(tmp_path):
    assert "no tuning file" in cli("compile", SAMPLES, *COPY, "-t", "sm_80", "--tuning", tmp_path / "typo", status=1).stderr


def test_bundles_with_different_code_for_one_variant_do_not_merge(tmp_path):
    for number in "12":
        (tmp_path / "k.py").write_text(f"import triton, triton.language as tl\n@triton.jit\ndef k(x): tl.store(x, {number})")
        cli("compile", tmp_path / "k.py", "-n", "k", "-s", "*i32", "-t", "gfx942", "--emit", "bundle", "-o", tmp_path / number)
    assert "different code for 'k(*i32)'" in cli("bundle", tmp_path / "1", tmp_path / "2", "-o", tmp_path / "3", status=1).stderr


def test_report(tmp_path):
    words = ("report", SAMPLES, *PRODUCT, "-t", "gfx942,gfx1201")
    assert re.search(r"matrix instruction +v_mfma\S+ +v_wmma", cli(*words).stdout)
    for entry in json.loads(cli(*words, "--json").stdout)["targets"]:
        assembly = cli("compile", SAMPLES, *PRODUCT, "-t", entry["target"]).stdout
        assert entry["registers"] == int(re.search(r"\.vgpr_count: +(\d+)", assembly)[1])
        assert entry["spill_bytes"] == 0 and 0 < entry["occupancy"] <= 1


@needs_ptxas
def test_report_on_nvidia_with_and_without_ptxas():
    words = ("report", SAMPLES, *COPY, "-t", "sm_80", "--num-warps", "1", "--json")
    (entry,) = json.loads(cli(*words).stdout)["targets"]
    # An A100's multiprocessor holds 32 blocks and 64 warps.
    assert (entry["programs_per_unit"], entry["occupancy"], entry["limited_by"]) == (32, 0.5, "programs")
    assert entry["registers"] > 0
    assert json.loads(cli(*words, env={"NEREID_PTXAS": ""}).stdout)["targets"][0]["registers"] is None


def test_the_picture_of_an_mma_result_is_the_ptx_manuals(tmp_path):
    cli("report", SAMPLES, *PRODUCT, "-t", "sm_80", "--svg", tmp_path / "layout.svg")
    cells = list(ElementTree.parse(tmp_path / "layout.svg").getroot()[-1])
    lanes = [int(after.text) for cell, after in zip(cells, cells[1:]) if cell.tag.endswith("rect")]
    assert lanes == [row % 8 * 4 + column % 8 // 2 for row in range(32) for column in range(32)]


def test_a_bundle_with_launchers_and_a_depfile(tmp_path):
    (folder := tmp_path / "my kernels").mkdir()
    shutil.copy(SAMPLES, folder)
    (folder / "main.py").write_text("from samples import copy, put\n")
    words = ("compile", folder / "main.py", "--emit", "bundle", "-t", "sm_80,gfx942", *COPY, "-s", "*i8,*i8,i32,128",
             "--num-warps", "2", "-n", "put", "-s", "*fp32,fp32", "--header", "mine.h", "--source", "mine.c")
    for name in ("a", "b"):
        cli(*words, "-o", name, "--depfile", "deps", cwd=tmp_path)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert "mine_copy" in (tmp_path / "mine.h").read_text()
    assert r"my\ kernels/samples.py" in (tmp_path / "deps").read_text()
    listing = cli("bundle", tmp_path / "a").stdout
    assert all(word in listing for word in ("*i8, *i8, i32, 128", "put", "sm_80", "gfx942"))
    assert "error" in cli("bundle", tmp_path / "mine.h", status=1).stderr


def test_a_bundle_takes_its_variants_from_a_version_one_tuning_file(tmp_path):
    def blocks(target):
        cli("compile", SAMPLES, "-n", "tuned", "-s", "*i32:16, i32", "-t", target, "--emit", "bundle",
            "--tuning", DATA / "tuning-v1.json", "-o", tmp_path / "out")
        return re.findall(r"i32, (\d+)", cli("bundle", tmp_path / "out").stdout)

    assert (blocks("sm_90a"), blocks("gfx942")) == (["128", "256"], ["128"])


def test_bench_tunes_once_and_needs_a_gpu(tmp_path):
    words = ("bench", SAMPLES, "-n", "tuned", "--grid", "cdiv(n,BLOCK)", "out=zeros:i32:1000", "n=1000",
             "--tuning", tmp_path / "tuning.json", "--json")
    assert "needs a GPU" in cli(*words, status=1).stderr
    first, second = (cli(*words, env=stand_in("gfx942")) for _ in range(2))
    assert "dropped" in first.stderr and "saved choice" in second.stderr
    (choice,) = json.loads((tmp_path / "tuning.json").read_text())["choices"]
    assert choice["key"] == {"n": "1000", "out": "*i32"}
    assert json.loads(second.stdout)["configuration"].startswith(f"BLOCK={choice['values']['BLOCK']}")
