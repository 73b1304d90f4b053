"""Times an inference engine's own Triton kernels under Triton and under Nereid, on one GPU.

    pip download --no-deps --only-binary=:all: --platform manylinux_2_28_x86_64 vllm==0.35.0
    unzip -q vllm-*.whl '*.py' '*H100*.json' -d engine
    python measure.py engine [--only moe/,attn/paged] [--unmerged] [--json FILE] [--cases vllm_cases.py]

The engine is only unpacked, never installed, and belongs outside the repository. This needs PyTorch, Triton, `regex`
and `psutil`. Triton's autotuner chooses where a kernel has one, and Nereid gets the same launch. A launch is timed only
once the two results agree. With no GPU, each launch is only compiled, for sm_90a.
"""

import argparse
import json
import multiprocessing
import os
import runpy
import statistics
import tempfile
import time
import traceback
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

SCRATCH = tempfile.mkdtemp()
os.environ.update(TRITON_CACHE_DIR=f"{SCRATCH}/triton", NEREID_CACHE_DIR=f"{SCRATCH}/nereid", TRITON_CACHE_AUTOTUNING="0",
                  CUDA_CACHE_PATH=f"{SCRATCH}/cuda", PYTORCH_NVML_BASED_CUDA_CHECK="1", OMP_NUM_THREADS="1", TRITON_DEBUG="0")

import nereid
import torch
from inputs import ON_GPU, Work
from stand_ins import Nothing
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction
from triton.testing import do_bench
from triton.tools.tensor_descriptor import TensorDescriptor

TOLERANCE = 0.01
MERGED: set[JITFunction] = set()
with_triton = JITFunction.run


@cache
def ours(function: JITFunction) -> object:
    def note(event: nereid.CompileEvent) -> None:
        if any(remark.message.startswith("merged") for remark in event.remarks):
            MERGED.add(function)

    return nereid.jit(function, on_compile=note)


def storages(values: list) -> list[torch.Tensor]:
    """Every allocation that a launch can write, once, as a flat tensor."""
    tensors = [value.base if isinstance(value, TensorDescriptor) else value for value in values]
    found = {t.untyped_storage().data_ptr(): t for t in tensors if isinstance(t, torch.Tensor) and t.numel()}
    return [t.new_empty(0).set_(t.untyped_storage()) for t in found.values()]


def difference(got: torch.Tensor, want: torch.Tensor) -> float:
    if torch.equal(got.view(torch.uint8), want.view(torch.uint8)):
        return 0.0
    got, want = (x.float().nan_to_num(1e4, 1e4, -1e4).clamp(-1e15, 1e15).double() for x in (got, want))
    return float((got - want).norm() / want.norm().clamp(min=1e-30))


def first_call_ms(call: Callable) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1e3


def replay(function: JITFunction, args: tuple, keywords: dict, grid: object, timed: bool) -> dict:
    """Leaves Triton's results in memory."""
    calls = {"triton": partial(with_triton, function, *args, grid=grid, warmup=False, **keywords),
             "nereid": partial(ours(function)[grid], *args, **keywords)}
    memory = storages([*args, *keywords.values()])
    before = [whole.clone() for whole in memory]
    row: dict = {"triton_first_ms": first_call_ms(calls["triton"])}
    want = [whole.clone() for whole in memory]
    torch._foreach_copy_(memory, before)
    try:
        row["nereid_first_ms"] = first_call_ms(calls["nereid"])
        row["error"] = max(map(difference, memory, want))
    except nereid.Error as refusal:
        row["refused"] = str(refusal)[:600]
    if not row.get("error", 1) <= TOLERANCE:
        del calls["nereid"]
    elif options.unmerged and function in MERGED:
        calls["unmerged"] = partial(calls["nereid"], merge_programs=False)
        calls["unmerged"]()
    if timed:
        # A default device sends each read of a tensor's attribute through Python, which can outlast a short kernel.
        with torch._C.DisableTorchFunction():
            rounds = [{who: do_bench(call, warmup=3, rep=15, return_mode="median") for who, call in calls.items()} for _ in range(3)]
        row |= {f"{who}_us": 1e3 * statistics.median(times[who] for times in rounds) for who in calls}
    torch._foreach_copy_(memory, want)
    return row


def compile_only(function: JITFunction, args: tuple, keywords: dict, grid: object, timed: bool) -> dict:
    try:
        ours(function).prepare_for(*args, target="sm_90a", **keywords)
    except nereid.Error as refusal:
        return {"refused": str(refusal)[:600]}
    return {}


def library_time(work: Work) -> dict:
    try:
        return {"library_us": 1e3 * do_bench(work.library, warmup=3, rep=30, return_mode="median")} if work.library else {}
    except (RuntimeError, ValueError) as refusal:
        return {"library_refused": str(refusal)[:300]}


def run_case(case: Callable, timed: bool) -> dict:
    launches, tuning = [], []
    bench = Autotuner._bench

    def trial(tuner: Autotuner, *args: object, **keywords: object) -> object:
        tuning.append(tuner)
        tuner._do_bench = lambda call, quantiles: do_bench(call, warmup=1, rep=4, quantiles=quantiles)
        vars(tuner).pop("do_bench", None)
        try:
            return bench(tuner, *args, **keywords) if ON_GPU else [0.0] * 3
        finally:
            tuning.pop()

    def run(function: JITFunction, *args: object, grid: object, warmup: bool, **keywords: object) -> object:
        keywords = {name: False if isinstance(value, Nothing) else value for name, value in keywords.items()}
        if tuning or warmup:
            return with_triton(function, *args, grid=grid, warmup=warmup, **keywords)
        settings = {name: value for name, value in keywords.items() if isinstance(value, int) and
                    (name.startswith(("num_warps", "num_stages", "BLOCK", "TILE")) or name in ("BK", "BV", "BT"))}
        row = (replay if ON_GPU else compile_only)(function, args, keywords, grid, timed)
        launches.append({"kernel": function.__name__, "settings": settings, **row})

    JITFunction.run, Autotuner._bench = run, trial
    torch.set_default_device("cuda" if ON_GPU else "cpu")
    torch.manual_seed(0)
    try:
        work = case()
        return {"floor_us": work.floor_us, "launches": launches, **(library_time(work) if timed and ON_GPU else {})}
    except Exception:
        return {"failed": traceback.format_exc()[-1500:], "launches": launches}
    finally:
        JITFunction.run, Autotuner._bench = with_triton, bench


def warm(name: str) -> dict:
    return run_case(CASES[name], timed=False)


def total(row: dict, who: str) -> float | None:
    times = [launch.get(f"{who}_us") for launch in row["launches"]]
    return sum(times) if times and all(times) and "failed" not in row else None


def describe(name: str, row: dict) -> str:
    theirs, mine = total(row, "triton"), total(row, "nereid")
    text = f"{name:28} {len(row['launches'])} launches"
    if theirs and mine:
        text += f" | Triton {theirs:7.1f} us | Nereid {mine:7.1f} us | {theirs / mine:.2f}x | {row['floor_us'] / mine:.0%} of the floor's speed"
    if mine and any("unmerged_us" in launch for launch in row["launches"]):
        text += f" | unmerged {sum(launch.get('unmerged_us', launch['nereid_us']) for launch in row['launches']):7.1f} us"
    if "library_us" in row:
        text += f" | library {row['library_us']:7.1f} us"
    for launch in row["launches"]:
        if "refused" in launch or launch.get("error", 0) > TOLERANCE:
            fault = launch.get("refused") or f"differs by {launch['error']:.3g}"
            text += f"\n    {launch['kernel']}: {fault}"
    return text + (f"\n{row['failed']}" if "failed" in row else "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("packages", type=Path, help="the folder into which the engine's wheel was unpacked")
    parser.add_argument("--cases", default=Path(__file__).with_name("vllm_cases.py"))
    parser.add_argument("--only", default="")
    parser.add_argument("--unmerged", action="store_true", help="also time merged kernels with merge_programs=False")
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()
    engine = runpy.run_path(str(options.cases))
    engine["install"](options.packages.resolve())
    known = engine["CASES"] | (engine.get("EXTRA", {}) if options.only else {})
    CASES = {name: case for name, case in known.items() if name.startswith(tuple(options.only.split(",")))}
    if ON_GPU:  # compiles side by side, into the disk caches, before this process touches the GPU
        with multiprocessing.get_context("fork").Pool(8, maxtasksperchild=1) as pool:
            cold = dict(zip(CASES, pool.map(warm, CASES, chunksize=1)))
        print(torch.cuda.get_device_name(), flush=True)
    rows = {}
    for name, case in CASES.items():
        rows[name] = row = run_case(case, timed=True)
        for launch, first in zip(row["launches"], cold[name]["launches"] if ON_GPU else ()):
            launch |= {key: first[key] for key in first if key.endswith("first_ms")}
        print(describe(name, row), flush=True)
        if options.json:
            options.json.write_text(json.dumps(rows, indent=1))
    if both := [row for row in rows.values() if total(row, "triton") and total(row, "nereid")]:
        speed = statistics.geometric_mean(total(row, "triton") / total(row, "nereid") for row in both)
        print(f"{len(both)} of {len(rows)} run; {speed:.2f}x Triton's speed (geometric mean)")
