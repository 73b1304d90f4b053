"""Runs published libraries on a GPU, and replays each distinct launch through Triton and Nereid.

    python record.py RESULTS.jsonl [--only fla/,liger/rope] [--jobs 16] [--seconds 100]

Each line of the results is a fact about one launch. A launch is described before it is replayed, so
one that takes its process down is on record; another process then takes up the workload.
"""

import argparse
import hashlib
import json
import multiprocessing
import os
import signal
import tempfile
import time
import traceback
from pathlib import Path
from typing import Any

SCRATCH = Path(tempfile.mkdtemp())
os.environ.update(TRITON_CACHE_DIR=f"{SCRATCH}/triton", TORCHINDUCTOR_CACHE_DIR=f"{SCRATCH}/inductor",
                  TORCHINDUCTOR_COMPILE_THREADS="1", TORCHINDUCTOR_FX_GRAPH_CACHE="0",
                  TORCHINDUCTOR_AUTOGRAD_CACHE="0", FLA_CACHE_RESULTS="0", OMP_NUM_THREADS="1")

import torch
from launches import Launch, intercept, intercept_inductor, relative_to_packages
from replay import replay
from workloads import workloads

LAUNCH_SECONDS = 180  # both compilers together can take a minute on a busy host
ATTEMPTS = 4


def claim(name: str) -> bool:
    """True for the first process that asks."""
    try:
        (SCRATCH / hashlib.sha256(name.encode()).hexdigest()).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


class Worker:
    def __init__(self, results: Path) -> None:
        self.results = results
        self.workload = ""

    def write(self, **fields: Any) -> None:
        with self.results.open("ab", buffering=0) as file:
            file.write(json.dumps({"workload": self.workload, **fields}).encode() + b"\n")

    def handle(self, launch: Launch) -> object:
        file = relative_to_packages(launch.path)
        facts = {"file": file or launch.path.name, "kernel": launch.function.__name__,
                 "signature": launch.signature(), "options": launch.portable_options()}
        key = hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:12]
        if claim(key):
            scalars = {name: value for name, value in launch.values.items() if isinstance(value, int | float)}
            self.write(key=key, status="crashed or timed out", grid=launch.grid, scalars=scalars,
                       source=None if file else launch.path.read_text(), **facts)
            signal.alarm(LAUNCH_SECONDS)
            self.write(key=key, **replay(launch, SCRATCH / "timing"))
            signal.alarm(0)
        return launch.with_triton(launch.values)

    def run(self, only: tuple[str, ...], current: Any, resumed: int) -> None:
        torch.set_default_device("cuda")
        torch.autograd.set_multithreading_enabled(False)
        intercept(self.handle)
        for number, (self.workload, call) in enumerate(workloads()):
            if not self.workload.startswith(only) or not (number == resumed or claim(self.workload)):
                continue
            current.value = number
            torch.manual_seed(0)
            try:
                if self.workload.startswith("inductor/"):
                    intercept_inductor()
                call()
                self.write(finished=True)
            except Exception:
                self.write(finished=False, message=traceback.format_exc()[-1500:])
            signal.alarm(0)
            torch.cuda.synchronize()  # raises, and so ends the process, if a kernel faulted
            torch.cuda.empty_cache()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--only", default="")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--seconds", type=float, default=3600)
    options = parser.parse_args()
    options.results.write_text("")
    deadline = time.monotonic() + options.seconds
    context = multiprocessing.get_context("fork")  # sound because this process never uses the GPU
    running = {}

    def start(resumed: int) -> None:
        current = context.Value("i", -1, lock=False)
        process = context.Process(target=Worker(options.results).run,
                                  args=(tuple(options.only.split(",")), current, resumed))
        process.start()
        running[process] = current

    for _ in range(options.jobs):
        start(-1)
    while running and time.monotonic() < deadline:
        time.sleep(0.1)
        for process in [process for process in running if process.exitcode is not None]:
            number = running.pop(process).value
            if process.exitcode != 0 and number >= 0:
                start(number if any(claim(f"{number} again {n}") for n in range(ATTEMPTS)) else -1)
    for process in running:
        process.kill()


if __name__ == "__main__":
    main()
