"""Runs programs as a user would: outside the checkout, with nothing of it in their environment."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
BOTH_VENDORS = "sm_90,sm_120,gfx942:sramecc+:xnack-,gfx1201"

# The main job: attention, simulated on both vendors and compared.
ATTENTION = (
    f"check {ROOT}/tests/benchmarks/kernels/attention.py -n forward --target sm_90a,gfx1201 --grid 1"
    " q_ptr=randn:fp16:64x64 k_ptr=randn:fp16:64x64 v_ptr=randn:fp16:64x64 out_ptr=zeros:fp16:64x64"
    " lse_ptr=zeros:fp32:64 S=64 scale=0.125 D=64 BM=64 BN=64 CAUSAL=True"
).split()

PYTHON_JOB = f"""
import nereid, numpy as np
x, out = np.arange(100, dtype=np.float32), np.zeros(100, np.float32)
module = nereid.load({str(ROOT / "tests/benchmarks/kernels/streaming.py")!r})
module.add[(1,)](x, x, out, 100, BLOCK=128, target="sm_90a")
assert (out == 2 * x).all()
print(nereid.__file__)
"""


def run(*command, cwd="/", expect=0, **variables):
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("NEREID_", "PYTHON"))}
    environment |= {"NEREID_CACHE_DIR": ""} | {k: str(v) for k, v in variables.items()}
    result = subprocess.run(command, cwd=cwd, env=environment, text=True, check=False,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert result.returncode == expect, result.stdout
    return result.stdout


def stand_ins(devices=BOTH_VENDORS, hip=6):
    return {
        "NEREID_CUDA_LIBRARY": BUILD / "standin/cuda/libcuda.so",
        "NEREID_HIP_LIBRARY": BUILD / f"standin/hip{hip}/libamdhip64.so",
        "NEREID_STANDIN_DEVICES": devices,
    }


def build_project(source, *options):
    """Gives the build folder. GCC is the default, so that the public headers meet two compilers."""
    run("cmake", "-S", source, "-B", source / "build", "-G", "Ninja", "-DCMAKE_C_COMPILER=gcc",
        "-DCMAKE_CXX_COMPILER=g++", *options)
    run("ninja", "-C", source / "build")
    return source / "build"
