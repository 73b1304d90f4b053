"""Measures the memory that compiling takes. It needs no GPU.

    python compile_memory.py peak [--targets sm_90a,gfx942]
    python compile_memory.py cycles [--count 10000] [--targets sm_90a,gfx942]

`peak` is the most that a whole `nereid compile` process holds, for each of the yardstick's kernels.
`cycles` loads a file, compiles a new variant and releases both, over and over in one process.
"""

import argparse
import os
import sys
from pathlib import Path

import nereid
from offline import KERNELS, LAUNCHES

PROGRAM = Path(nereid.__file__).parents[2] / "bin" / "nereid"


def peak(targets: list[str]) -> None:
    for name, (kernel, signature, warps) in LAUNCHES.items():
        file, function = kernel.split(":")
        cells = []
        for target in targets:
            words = [PROGRAM, "compile", KERNELS / f"{file}.py", "-n", function, "-s", signature,
                     "--target", target, f"--num-warps={warps}", "-o", os.devnull]
            _, status, usage = os.wait4(os.posix_spawn(PROGRAM, words, os.environ), 0)
            if status:
                sys.exit(f"{name} does not compile for {target}")
            cells.append(f"{target} {usage.ru_maxrss / 1024:4.0f} MiB")
        print(f"{name:14}", " | ".join(cells), flush=True)


def cycles(targets: list[str], count: int) -> None:
    for cycle in range(1, count + 1):
        add = nereid.load(KERNELS / "streaming.py").add
        add.compile(f"*fp32:16, *fp32:16, *fp32:16, {cycle}, 256", target=targets[cycle % len(targets)])
        del add
        if cycle % max(count // 10, 1) == 0:
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            print(f"{cycle:6} cycles: {pages * os.sysconf('SC_PAGESIZE') / 2**20:.1f} MiB resident", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["peak", "cycles"])
    parser.add_argument("--targets", default="sm_90a,gfx942")
    parser.add_argument("--count", type=int, default=10000)
    options = parser.parse_args()
    if options.measure == "peak":
        peak(options.targets.split(","))
    else:
        cycles(options.targets.split(","), options.count)


if __name__ == "__main__":
    main()
