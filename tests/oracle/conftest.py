"""Runs LLVM IR that Nereid did not make in Nereid's simulator."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import nereid
import numpy as np
import pytest

HERE = Path(__file__).parent
RUN_MODULE = Path(nereid.__file__).parents[2] / "bin/run_module"
NEWEST_TRITON = HERE.parents[1] / ".venv/triton-3.9"
TYPES = {"float16": "fp16", "bfloat16": "bf16", "float32": "fp32", "int8": "i8", "uint8": "u8", "int32": "i32",
         "float8_e4m3fn": "fp8e4nv", "float8_e5m2": "fp8e5", "float8_e4m3fnuz": "fp8e4b8"}


def respell(ir):
    """Settles what Triton leaves to its back end, and gives intrinsics the operands that they have in LLVM 22."""
    ir = re.sub(r"tail call i32 @__nvvm_reflect\(.*?\)( #\d+)?", "add i32 0, 1", ir)
    # Triton claims a whole vector's alignment in padded rows. No instruction moves more than 16 bytes.
    ir = re.sub(r"(ptr addrspace\(3\) %\w+, align) (32|64)\b", r"\1 16", ir)
    ir = re.sub(r"(?m)^declare .*@llvm.amdgcn.(wmma.f32.16x16x(32|4)\.|tensor\.).*\n", "", ir)
    ir = re.sub(r"(@llvm.amdgcn.wmma.f32.16x16x(?:32|4)\.[\w.]+\()(<\d+ x \w+> (?:<[^>]*>|[^,]*)), ",
                r"\1i1 false, \2, i1 false, ", ir)
    return re.sub(r"(@llvm.amdgcn.tensor\..*), <8 x i32> zeroinitializer(, i32 \d+\))", r"\1\2", ir)


def add_fences(ir):
    """Adds the fences that the PTX manual asks for around tcgen05 and bulk copies, which Triton leaves out.

    This waives the simulator's check of those fences alone: every commit, wait and barrier is Triton's.
    """
    def fence(text):
        return f'  call void asm sideeffect "{text};", ""()\n'

    ir = re.sub(r"(?m)^  .*call .*tcgen05.wait.*\n", lambda it: it[0] + fence("tcgen05.fence::before_thread_sync"), ir)
    ir = re.sub(r"(?m)^  .*call .*tcgen05\.(ld|st|mma|cp)\.", lambda it: fence("tcgen05.fence::after_thread_sync") + it[0], ir)
    return re.sub(r"(?m)^  .*call .*(tcgen05\.(mma|cp)\.|cp\.async\.bulk\.tensor)", lambda it: fence("fence.proxy.async") + it[0], ir)


@pytest.fixture(scope="session")
def compile_with_triton():
    """Each version of Triton lives in a process of its own, which starts at its first use."""
    processes = {}

    def ask(newest, **request):
        if newest and not NEWEST_TRITON.is_dir():
            pytest.skip("./dev test installs Triton 3.9")
        if newest not in processes:
            processes[newest] = subprocess.Popen(
                [sys.executable, HERE / "triton_ir.py"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                env=os.environ | ({"PYTHONPATH": str(NEWEST_TRITON), "TRITON_DEFAULT_FP_FUSION": "1"} if newest else {}))
        print(json.dumps(request), file=processes[newest].stdin, flush=True)
        answer = json.loads(processes[newest].stdout.readline())
        assert "error" not in answer, answer["error"]
        return answer

    yield ask
    for process in processes.values():
        process.communicate()


@pytest.fixture
def simulate(tmp_path):
    """Runs LLVM IR, and updates the arrays. A tuple is an array and the numbers of its tensor map: see RunModule.cpp."""
    def run(ir, kernel, target, *args, threads, shared, grid=(1, 1)):
        (tmp_path / "module.ll").write_text(ir)
        words, files = [], {}
        for index, value in enumerate(args):
            array, *numbers = value if isinstance(value, tuple) else [value]
            if isinstance(array, np.ndarray):
                file = tmp_path / str(index)
                files[file] = array.ravel("K").view(np.uint8)
                files[file].tofile(file)
                words.append(",".join(map(str, [f"@{file}", *numbers])))
            else:
                words.append(value if isinstance(value, int) else np.float32(value).view(np.uint32))
        done = subprocess.run(list(map(str, [RUN_MODULE, tmp_path / "module.ll", kernel, target, threads, shared, *grid, *words])),
                              capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        for file, flat in files.items():
            flat[:] = np.fromfile(file, np.uint8)

    return run


@pytest.fixture
def run_triton(compile_with_triton, simulate):
    """run_triton("file:kernel", target, *args, grid=..., **constants) updates the arrays, and gives the IR.

    A pair of an array and a block's shape is a tensor descriptor. `uses` are patterns that the IR must hold.
    """
    def run(kernel, target, *args, grid=(1, 1), newest=False, uses=(), num_warps=4, num_stages=3, **constants):
        def type_of(value):
            if isinstance(value, tuple):
                return f"tensordesc<{TYPES[value[0].dtype.name]}{list(value[1])}>"
            return "*" + TYPES[value.dtype.name] if isinstance(value, np.ndarray) else "i32" if isinstance(value, int) else "fp32"

        made = compile_with_triton(newest or target == "gfx1250", kernel=kernel, types=list(map(type_of, args)), target=target,
                                   constants=constants, options={"num_warps": num_warps, "num_stages": num_stages})
        for pattern in [uses] if isinstance(uses, str) else uses:
            assert re.search(pattern, made["ir"]), f"Triton no longer uses {pattern}"

        words, maps = [], iter(made["maps"] or ())
        for value in args:
            if not isinstance(value, tuple):
                words.append(value)
                continue
            array, plan = value[0], next(maps)
            height, width = array.shape
            swizzle = 16 << plan["swizzle"] if plan["swizzle"] else 0
            words += [(array, array.itemsize, width, height, *plan["block_size"][::-1], swizzle), height, width, width, 1]
        # Triton appends two pointers to scratch memory, which these kernels do not use.
        simulate(add_fences(respell(made["ir"])), kernel.split(":")[1], target, *words, 0, 0,
                 threads=made["threads"], shared=made["shared"], grid=grid)
        return made["ir"]

    return run
