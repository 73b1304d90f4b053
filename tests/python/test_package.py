"""Modules, compiled code, the cache between processes, GPUs, and the library's exports."""

import resource
import signal
import subprocess
import sys

import nereid
import numpy as np
import pytest
from support import BUILD, DATA, ROOT, SAMPLES, cli, environment, execute, python, stand_in

COPY = "*fp32:16, *fp32:16, i32"


def test_a_module_is_parsed_and_never_run():
    module = nereid.parse("import absent\nraise SystemExit\nimport triton\n@triton.jit\ndef f(x): pass")
    assert module.function_names() == ["f"] and module.f.arg_names == ["x"]
    assert not hasattr(module, "g")
    with pytest.raises(nereid.Error, match="no-such-file.py"):
        nereid.load("no-such-file.py")


def test_every_stage_has_its_text():
    compiled = nereid.load(SAMPLES, cache_dir="").copy.compile(COPY, target="hip:gfx942:64")
    assert (compiled.target, compiled.signature) == ("gfx942", COPY + ", 64")
    for stage, word in {"tile": "tile.load", "wave": "#wave.layout", "llvm": "amdgpu_kernel",
                        "asm": "s_endpgm"}.items():
        assert word in compiled.text(stage)
    assert compiled.binary().startswith(b"\x7fELF")
    assert compiled.resources().threads == 256


def test_prepare_and_freeze():
    module, out = nereid.load(SAMPLES, cache_dir=""), np.zeros(200, np.int32)
    module.put.prepare("*i32, i32", target="sm_80")
    module.tuned.prepare_for(out, 200, target="sm_80")
    module.freeze()
    assert not out.any()
    module.tuned[(2,)](out, 200, target="sm_80")
    module.put[(1,)](out, 16, target="sm_80")
    assert list(out[:2]) == [16, 128]
    with pytest.raises(nereid.Error, match="frozen.*'value' is 0.5"):
        module.put[(1,)](out, 0.5, target="sm_80")


COMPILE = f"""
import hashlib, nereid
hits = []
module = nereid.load({str(SAMPLES)!r}, on_compile=lambda event: hits.append(event.from_cache))
code = [module.copy.compile("{COPY}, %d" % (64 << i), target="gfx942").binary() for i in range(3)]
print(hashlib.sha256(b"".join(code)).hexdigest(), all(hits))
"""


def test_eight_processes_share_a_cache_and_agree_to_the_byte(tmp_path):
    env = {"NEREID_CACHE_DIR": str(tmp_path)}
    processes = [subprocess.Popen([sys.executable, "-c", COMPILE], env=environment(env), text=True,
                                  stdout=subprocess.PIPE) for _ in range(8)]
    digest = python("-c", COMPILE).stdout.split()[0]
    assert [process.communicate()[0].split()[0] for process in processes] == [digest] * 8
    assert python("-c", COMPILE, env=env).stdout.split() == [digest, "True"]
    assert len(list(tmp_path.glob("*/*"))) == 3


def test_a_full_disk_or_a_kill_in_mid_write_changes_no_result(tmp_path):
    env, want = {"NEREID_CACHE_DIR": str(tmp_path)}, python("-c", COMPILE).stdout
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))}
    # Python ignores SIGXFSZ, so the write fails; with the signal restored, the write kills it.
    deadly = "import signal; signal.signal(signal.SIGXFSZ, signal.SIG_DFL)\n"
    ptx = COMPILE.replace("gfx942", "sm_80").replace(".binary()", ".text().encode()")
    assert python("-B", "-c", ptx, env=env, **limit).stdout == python("-c", ptx).stdout
    assert not list(tmp_path.glob("*/*"))
    python("-B", "-c", deadly + ptx, env=env, status=-signal.SIGXFSZ, cwd=tmp_path, **limit)
    assert [path.stat().st_size for path in tmp_path.glob("*/*")] == [100]
    assert python("-c", ptx, env=env).stdout == python("-c", ptx).stdout
    assert python("-c", COMPILE, env=env).stdout == want


@pytest.mark.parametrize("platform, devices", [("cuda", "sm_90,sm_86"), ("hip", "gfx942,gfx1201")])
def test_gpu_tensors_choose_the_device_and_the_stream(platform, devices):
    python("-B", DATA / "on_stand_in.py", platform, env=stand_in(devices))


def test_a_live_triton_function():
    pytest.importorskip("triton")
    python(DATA / "live.py", cwd=DATA)


def test_a_plain_function_is_a_kernel_too():
    tl = type(sys)("triton.language")

    @nereid.jit
    def kernel(out, x):
        tl.store(out, defined_later(x))

    @nereid.jit
    def defined_later(x):
        return x + 3

    kernel[(1,)](out := np.zeros(1, np.int32), 4, target="sm_80")
    assert out[0] == 7


def test_the_library_exports_only_its_own_api():
    lines = execute("nm", "-DC", "--defined-only", BUILD / "lib/libnereid.so").stdout.splitlines()
    names = [line.split(maxsplit=2)[2] for line in lines]
    assert "nereid_kernel_launch" in names
    assert [name for name in names if not name.startswith("nereid") or "::jit::" in name.split("(")[0]] == []


@pytest.mark.parametrize("compiler, language", [("g++", "c++20"), ("clang++-22", "c++20"), ("gcc", "c99")])
def test_the_public_headers_stand_alone(compiler, language):
    folders = [ROOT / "compiler/jit/include", ROOT / "runtime/include"]
    source = ROOT / ("tests/unit/jit/FromC.c" if language == "c99" else "examples/vector_add/main.cpp")
    used = execute(compiler, f"-std={language}", "-Wall", "-Wpedantic", "-Werror", "-fsyntax-only", "-H",
                   *(f"-I{folder}" for folder in folders), source).stderr
    assert not [word for word in ("llvm/", "mlir/", "cuda", "hip/") if word in used]


def test_the_neural_texture_decodes_on_both_wave_sizes(tmp_path):
    folder, texture = ROOT / "examples/neural_texture", tmp_path / "texture.npz"
    python("-B", folder / "fit.py", texture, "--size=32", "--steps=200", env={"OMP_NUM_THREADS": "1"})
    lines = python("-B", folder / "decode.py", texture, "--out", tmp_path).stdout.splitlines()
    assert [float(line.split()[2]) > 22 for line in lines[1:]] == [True, True]
    assert (tmp_path / "gfx942.png").read_bytes().startswith(b"\x89PNG")


def test_the_version_is_the_programs():
    assert cli("--version").stdout == f"nereid {nereid.__version__}\n"
