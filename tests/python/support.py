"""Where the build's programs are, and how to run them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import nereid
import pytest

BUILD = Path(nereid.__file__).parents[2]
ROOT = Path(__file__).parents[2]
DATA = Path(__file__).parent / "data"
SAMPLES = DATA / "samples.py"
NO_GPU = {"NEREID_CUDA_LIBRARY": "", "NEREID_HIP_LIBRARY": ""}
PTXAS = os.environ.get("NEREID_PTXAS", shutil.which("ptxas") or shutil.which(
    "ptxas", path=os.environ.get("CUDA_HOME", "/usr/local/cuda") + "/bin"))
needs_ptxas = pytest.mark.skipif(not PTXAS, reason="ptxas is not installed")


def stand_in(devices, trace=os.devnull):
    """The environment of a process whose GPUs load real code and run nothing."""
    return {"NEREID_CUDA_LIBRARY": str(BUILD / "standin/cuda/libcuda.so.1"),
            "NEREID_HIP_LIBRARY": str(BUILD / "standin/hip6/libamdhip64.so"),
            "NEREID_STANDIN_DEVICES": devices, "NEREID_STANDIN_TRACE": str(trace)}


def environment(changes=None):
    return os.environ | NO_GPU | {"NEREID_CACHE_DIR": "", "PYTHONPATH": str(BUILD / "python")} | (changes or {})


def execute(*words, status=0, env=None, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=300,
                          env=environment(env), **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def cli(*words, **options):
    return execute(BUILD / "bin/nereid", *words, **options)


def python(*words, **options):
    return execute(sys.executable, *words, **options)


NEWEST_TRITON = {"PYTHONPATH": f"{ROOT}/.venv/triton-3.9:{BUILD}/python"}
needs_newest_triton = pytest.mark.skipif(not (ROOT / ".venv/triton-3.9").is_dir(), reason="./dev test installs Triton 3.9")
