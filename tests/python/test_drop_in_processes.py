"""`nereid.install` in whole programs: on a stand-in GPU, under `nereid-python`, and with the newest Triton."""

import re
import sys
import textwrap

import pytest
from support import BUILD, DATA, ROOT, execute, python, stand_in

NEWEST_TRITON = ROOT / ".venv/triton-3.9"

KERNELS = """
import triton
import triton.language as tl

@triton.jit
def fill(x, n, value, BLOCK: tl.constexpr = 64):
    i = tl.arange(0, BLOCK)
    tl.device_assert(n > 0, "n must be positive")
    tl.store(x + i, value, mask=i < n)
"""

GLUON = """
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

@gluon.jit
def explicit(x):
    gl.store(x + gl.arange(0, 128, layout=gl.BlockedLayout([1], [32], [4], [0])), 1.0)
"""


def write(folder, *parts, name="app.py"):
    (folder / name).write_text("\n".join(map(textwrap.dedent, parts)))
    return folder / name


@pytest.fixture
def on_gpu(tmp_path, tmp_path_factory):
    """Runs a program, and gives its outcome and the launches that the driver saw."""
    def run(*parts, **options):
        folder = str(BUILD / "standin/cuda")
        script = write(tmp_path, "import nereid\nfrom stand_in_gpu import *", KERNELS, *parts)
        done = python(script, **options, env=stand_in("sm_90", tmp_path / "trace") | {
            "TRITON_LIBCUDA_PATH": folder, "LD_LIBRARY_PATH": folder, "PYTHONPATH": f"{BUILD}/python:{DATA}",
            "TRITON_CACHE_DIR": str(tmp_path_factory.getbasetemp() / "triton")})
        return done, (tmp_path / "trace").read_text().splitlines()
    return run


def test_a_gpu_gets_the_same_launch_from_both_compilers(on_gpu):
    done, (before, ours, after) = on_gpu("""
        x = Tensor()
        for switch in (lambda: None, nereid.install, nereid.uninstall):
            switch()
            kernel = fill[(3, 2)](x, 50, 1.5, num_warps=2)
            print(getattr(kernel.metadata, "compiler", "triton"), kernel.metadata.num_warps, kernel.n_spills)
    """)
    assert done.stdout.splitlines() == ["triton 2 0", "nereid 2 0", "triton 2 0"] and not done.stderr
    assert "grid=3,2,1 threads=64" in ours and " 8:4=32 12:4=3fc00000 " in ours
    assert before == after == ours.replace(" stream", " 16:8=0 24:8=0 stream")  # Triton's two scratch pointers


def test_a_cpu_tensor_is_refused_as_triton_refuses_it(on_gpu):
    done, launches = on_gpu("""
        nereid.install()
        fill[(1,)](Tensor(), 5, 1.0)
        fill[(1,)](torch.zeros(64), 5, 1.0)
    """, status=1)
    assert "ValueError: argument 'x' is a CPU tensor" in done.stderr and len(launches) == 1


def test_gluon_runs_under_triton_and_one_summary_says_so(on_gpu):
    done, launches = on_gpu(GLUON, """
        nereid.install()
        for _ in range(2):
            explicit[(1,)](Tensor())
            fill[(1,)](Tensor(), 5, 1.0)
    """)
    assert [line.split()[0] for line in launches] == ["explicit", "fill"] * 2
    assert done.stderr == "nereid: 1 of 2 kernels ran under Triton\n  __main__.explicit\n    it is written in Gluon\n"


def test_strict_makes_that_an_error(on_gpu):
    done, launches = on_gpu(GLUON, """
        nereid.install(strict=True)
        fill[(1,)](Tensor(), 5, 1.0)
        explicit[(1,)](Tensor())
    """, status=1)
    assert re.search(r"Error: it is written in Gluon\nnote: so '__main__.explicit' needs Triton's code", done.stderr)
    assert len(launches) == 1


def test_an_assertion_asks_for_a_trap_and_is_named_at_the_end(on_gpu):
    done, _ = on_gpu("""
        import os
        nereid.install()
        kernel = fill[(1,)](Tensor(), 0, 1.0, debug=True)
        assert "trap;" in kernel.asm["ptx"]
        log = int(open(os.environ["NEREID_STANDIN_TRACE"]).read().split("16:8=")[1].split()[0], 16)
        header = (ctypes.c_uint32 * 4).from_address(log)
        print(list(header))
        header[2] = 1  # as the kernel would
    """)
    assert done.stdout == "[0, 0, 0, 1]\n"
    assert re.fullmatch(r".*app.py:10:5: error: assertion failed: n must be positive\n", done.stderr)


def nereid_python(*words, **options):
    return python("-m", "nereid.run", *words, **options)


def test_nereid_python_reaches_a_script_and_its_children(tmp_path):
    script = write(tmp_path, "import sys\nassert 'triton' not in sys.modules", KERNELS, """
        import subprocess, torch
        kernel = fill[(1,)](x := torch.zeros(3), 2, 7.0)
        print(__name__, sys.argv[1:], x.tolist(), kernel.metadata.target.arch, flush=True)
        if "--target" in sys.argv:
            sys.exit(subprocess.run([sys.executable, __file__, "child"], cwd="/").returncode + 3)
    """)
    assert nereid_python("--target", "gfx1201", script, "--target", "a b", status=3).stdout.splitlines() == [
        "__main__ ['--target', 'a b'] [7.0, 7.0, 0.0] gfx1201", "__main__ ['child'] [7.0, 7.0, 0.0] gfx1201"]


def test_nereid_python_runs_a_module_and_the_sitecustomize_that_it_hides(tmp_path):
    write(tmp_path, "print('customised')", name="sitecustomize.py")
    write(tmp_path, "import triton\nprint(triton.runtime.driver.active.get_current_target().arch)", name="tool.py")
    done = execute(sys.executable, BUILD / "bin/nereid-python", "--target=sm_89", "-m", "tool", env={"PYTHONPATH": str(tmp_path)})
    assert done.stdout.splitlines() == ["customised", "customised", "89"]


@pytest.mark.parametrize("words, status, message", [
    ([], 2, "give a script"), (["--targets", "x.py"], 2, "--targets"), (["--target", "gfx9000", "x.py"], 1, "gfx9000"),
    (["--target", "sm_80", "--compare", "x.py"], 1, "needs a GPU"), (["absent.py"], 2, "absent.py")])
def test_nereid_python_refuses_wrong_usage(words, status, message):
    assert message in nereid_python(*words, status=status).stderr


def test_importing_the_package_changes_nothing():
    assert python("-c", """if True:
        import os, sys
        before = dict(os.environ), list(sys.meta_path)
        import nereid
        assert before == (os.environ, sys.meta_path)
        nereid.install()
        nereid.uninstall()
        assert before == (os.environ, sys.meta_path)
        print("triton" in sys.modules or "torch" in sys.modules)""").stdout == "False\n"


@pytest.mark.skipif(not NEWEST_TRITON.is_dir(), reason="./dev test installs Triton 3.9")
def test_the_host_api_of_the_newest_triton():
    env = {"PYTHONPATH": f"{NEWEST_TRITON}:{BUILD}/python"}
    assert python("-c", "import triton; print(triton.__version__)", env=env).stdout.startswith("3.9.")
    done = python("-m", "pytest", "-q", "-p", "no:cacheprovider", ROOT / "tests/python/test_drop_in.py", env=env)
    assert " passed" in done.stdout and "skipped" not in done.stdout
