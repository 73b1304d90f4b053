"""Runs published libraries' host functions, unchanged, after `nereid.install()`.

    python drop_in.py [--only fla/,liger/rope] [--engine FOLDER] [--untuned]   on a GPU: each launch is compared with Triton's
    python drop_in.py --target gfx942                                          tiny sizes in the simulator

It needs `liger-kernel` and `fla-core`. `--engine` adds the serving benchmark's cases, from an unpacked vLLM. The
simulator has no Triton to compare with: it shows that each kernel compiles, stays in bounds and has no race.
"""

import argparse
import multiprocessing
import os
import runpy
import sys
import traceback
from pathlib import Path

os.environ.update(FLA_CACHE_RESULTS="0", PYTORCH_NVML_BASED_CUDA_CHECK="1", OMP_NUM_THREADS="1")

import nereid
import torch
from launches import skip_tuning
from triton.runtime.jit import JITFunction
from workloads import Workload, workloads

SERVING = Path(__file__).parents[1] / "benchmarks/serving"


def serving_cases(folder: Path) -> dict[str, Workload]:
    sys.path.append(str(SERVING))
    engine = runpy.run_path(str(SERVING / "vllm_cases.py"))
    engine["install"](folder.resolve())
    nothing, launch = sys.modules["stand_ins"].Nothing, JITFunction.run

    def launch_with_flags(function: JITFunction, *args: object, **keywords: object) -> object:
        """A setting that comes from a module which is only a stand-in is off."""
        return launch(function, *args, **{name: False if isinstance(value, nothing) else value for name, value in keywords.items()})

    JITFunction.run = launch_with_flags
    return {f"vllm/{name}": case for name, case in engine["CASES"].items()}


def run(name: str) -> tuple[bool, str]:
    """In a process of its own, since a fault ends the GPU's context."""
    nereid.install(target=options.target, compare=not options.target)
    torch.set_default_device("cpu" if options.target else "cuda")
    torch.manual_seed(0)
    try:
        WORK[name]()
    except Exception:
        return False, f"{name}: failed\n{traceback.format_exc(limit=-3)}"
    found = nereid.summary()
    compared = [each for each in found.comparisons if each.difference is not None]
    faults = [f"{each.kernel} differs by {each.difference:.0e}" for each in compared if not each.agrees]
    faults += [f"{kernel} ran under Triton: {reason}" for kernel, reason in found.refused.items()]
    text = f"{name}: {len(found.compiled)} kernels"
    text += "" if options.target else f", {len(compared)} of {len(found.comparisons)} distinct launches compared"
    return not faults, "\n    ".join([text, *faults])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="fla/,liger/,vllm/")
    parser.add_argument("--engine", type=Path)
    parser.add_argument("--target")
    parser.add_argument("--untuned", action="store_true", help="take each tuner's middle candidate; FLA's tuning takes long")
    parser.add_argument("--jobs", type=int, default=min(os.cpu_count() or 1, 12))
    options = parser.parse_args()
    if options.untuned:
        skip_tuning()
    WORK = dict(workloads()) | (serving_cases(options.engine) if options.engine else {})
    names, passed = [name for name in WORK if name.startswith(tuple(options.only.split(",")))], 0
    with multiprocessing.get_context("fork").Pool(options.jobs, maxtasksperchild=1) as pool:
        for holds, text in pool.imap_unordered(run, names):
            passed += holds
            print(text, flush=True)
    print(f"{passed} of {len(names)} hold")
    sys.exit(passed != len(names))
