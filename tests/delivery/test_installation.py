"""What `cmake --install` gives a user."""

import ctypes.util
import os
import shutil
import sys
from pathlib import Path

import pytest
from projects import ATTENTION, BUILD, PYTHON_JOB, ROOT, build_project, run, stand_ins

# One worker takes them all, so that the installation and the example are made once.
pytestmark = pytest.mark.xdist_group("installation")

WARNINGS = "-Wall -Wextra -Werror"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    yield (folder / "first").rename(folder / "moved here")
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def example(prefix, tmp_path_factory):
    source = shutil.copytree(ROOT / "examples/aot", tmp_path_factory.mktemp("aot") / "my project")
    return build_project(source, f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_CXX_FLAGS={WARNINGS}",
                         f"-DCMAKE_C_FLAGS={WARNINGS}")


def test_the_command_runs_attention(prefix):
    assert "gfx1201" in run(prefix / "bin/nereid", *ATTENTION)


def test_the_python_package_runs_a_kernel(prefix):
    packages = prefix / "lib/python3/dist-packages"
    assert str(packages) in run(sys.executable, "-c", PYTHON_JOB, PYTHONPATH=packages)
    assert "compile" in run(sys.executable, "-m", "nereid", "--help", PYTHONPATH=packages)


def test_a_program_embeds_the_jit(prefix, tmp_path):
    source = shutil.copytree(Path(__file__).parent / "embedding", tmp_path / "project")
    build = build_project(source, f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_CXX_FLAGS={WARNINGS}")
    assert run(build / "embedding") == "0 3 6 9\n"


def test_the_library_exports_only_its_own_api(prefix):
    symbols = run("nm", "-D", "--defined-only", "-j", prefix / "lib/libnereid.so").split()
    assert "nereid_bundle_launch" in symbols
    assert [s for s in symbols if "nereid" not in s or "llvm" in s or "mlir" in s] == []


@pytest.mark.parametrize("hip", [5, 6, 7])
def test_one_binary_serves_both_vendors(example, tmp_path, hip):
    trace = tmp_path / "trace"
    output = run(example / "aot-example", "--no-check", NEREID_STANDIN_TRACE=trace,
                 **stand_ins(hip=hip))
    assert output.split() == [word for chip in ("sm_90", "sm_120", "gfx942", "gfx1201")
                              for word in (f"{chip}:", "launched")]
    launches = [line.split() for line in trace.read_text().splitlines()]
    assert [words[0] for words in launches] == ["linear", "scale"] * 4
    for words, wave in zip(launches[1::2], (32, 32, 64, 32)):
        assert words[1:4] == ["grid=13,1,1", f"threads={4 * wave}", f"wave={wave}"]
        assert words[6:8] == [f"8:4={100 * 128:x}", "12:4=3f000000"]


def test_a_chip_without_code_is_told_what_there_is(example):
    output = run(example / "aot-example", "--no-check", expect=1, **stand_ins("gfx90a"))
    assert "has no code for Stand-in 0 (gfx90a)" in output
    assert "for sm_80 sm_90a gfx942 gfx1201" in output


def test_the_binary_starts_with_no_driver_and_no_device(example):
    assert "there is no GPU" in run(example / "aot-example", expect=1, NEREID_CUDA_LIBRARY="",
                                    NEREID_HIP_LIBRARY="/missing.so")
    for hip in (5, 6, 7):
        output = run(example / "aot-example", expect=1, **stand_ins("", hip))
        assert output.count("finds no device") == 2


@pytest.mark.skipif(not ctypes.util.find_library("amdhip64") or os.path.exists("/dev/kfd"),
                    reason="needs AMD's library and no card")
def test_amds_own_library_with_no_card_is_reported_calmly(prefix):
    assert "finds no device" in run(prefix / "bin/nereid", "devices", NEREID_CUDA_LIBRARY="")


def test_the_runtime_adds_under_a_megabyte(example, tmp_path):
    run("strip", example / "aot-example", "-o", tmp_path / "stripped")
    bundle = example / "layer.nereid/layer.bundle"
    assert (tmp_path / "stripped").stat().st_size - bundle.stat().st_size < 1_000_000
    assert "libnereid" not in run("ldd", example / "aot-example")


def test_only_what_changed_is_compiled_again(example):
    assert "no work to do" in run("ninja", "-C", example)
    lists = example.parent / "CMakeLists.txt"
    lists.write_text(lists.read_text().replace("NUM_WARPS 4", "NUM_WARPS 4 TARGETS sm_80 sm_90a "
                                               "gfx942 gfx1201 gfx1100"))
    assert run("ninja", "-C", example).count("Compiling kernel") == 1
    (example.parent / "activations.py").touch()
    assert run("ninja", "-C", example).count("Compiling kernel linear") == 5


def test_a_recorded_model_is_served_from_cpp(prefix, tmp_path):
    """The steps of docs/recording.md."""
    source = shutil.copytree(ROOT / "examples/recorded", tmp_path / "my model",
                             ignore=shutil.ignore_patterns("build", "model.json"))
    run(sys.executable, prefix / "bin/nereid-python", "--target", "gfx942", "--record", "model.json",
        "model.py", "model.bin", cwd=source, CUDA_VISIBLE_DEVICES="", TRITON_CACHE_DIR=tmp_path / "triton")
    (source / "model.py").unlink()
    build = build_project(source, f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_CXX_FLAGS={WARNINGS}")
    assert run(build / "simulate", source / "model.bin") == "sm_90a: the same outputs\ngfx942: the same outputs\n"

    assert "libnereid" not in run("ldd", build / "serve")
    output = run(build / "serve", source / "model.bin", "--no-check", NEREID_STANDIN_TRACE=tmp_path / "trace",
                 **stand_ins("sm_90,gfx942"))
    assert output == "sm_90: launched\ngfx942: launched\n"
    launches = [line.split()[:2] for line in (tmp_path / "trace").read_text().splitlines()]
    assert launches == 2 * [launch for rows in (32, 7, 1) for launch in (
        ["rms_norm", f"grid={rows},1,1"], ["linear", "grid=1,5,1"], ["linear", "grid=1,3,1"])]
    # Those drivers compute nothing, and the program must notice.
    assert "differs from PyTorch's" in run(build / "serve", source / "model.bin", expect=1, **stand_ins("sm_90"))


def test_a_version_1_bundle_still_launches(prefix, tmp_path):
    data = Path(__file__).parent / "data"
    run(prefix / "bin/nereid", "bundle", data / "version1.bundle", "--header", tmp_path / "layer.h",
        "--source", tmp_path / "layer.cpp")
    run("g++", "-std=c++20", f"-I{prefix}/include", f"-I{tmp_path}", ROOT / "examples/aot/main.cpp",
        tmp_path / "layer.cpp", prefix / "lib/libnereid_rt.a", "-o", tmp_path / "old")
    assert run(tmp_path / "old", "--no-check", **stand_ins()).count("launched") == 4
