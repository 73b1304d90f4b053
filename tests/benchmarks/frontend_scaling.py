"""Shows how the front end's time and memory grow with the source.

    python frontend_scaling.py build/bin/nereid [--lines 2000]

Each kind of source is compiled at one size and at ten times that. The kernel ends in a failing
`static_assert`, so that all of it is parsed and evaluated but no later pass runs. The cost of an empty
kernel is subtracted. Times are CPU seconds, the best of three.
"""

import argparse
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

IMPORTS = "import triton\nimport triton.language as tl\n"
KERNEL = "@triton.jit\ndef k(p, n):\n    x = tl.load(p + tl.arange(0, 64))\n"
END = "    tl.static_assert(False, 'reached the end')\n"


def lines(template: str, count: int) -> str:
    return "".join(template.format(i=i) + "\n" for i in range(count))


SOURCES: dict[str, Callable[[int], str]] = {
    "host code": lambda n: lines("def f{i}(a, b=1): return [a.c(b, k=f'{{x}}') for x in b]", n)
    + KERNEL,
    "straight line": lambda n: KERNEL + lines("    x{i} = x * {i} + n", n),
    "branches": lambda n: KERNEL + lines("    x{i} = x\n    if n > {i}: x{i} = x + 1", n // 2),
    "loops": lambda n: KERNEL + lines("    for i{i} in range(n): x += i{i}", n),
    "calls": lambda n: (
        lines("@triton.jit\ndef f{i}(x): return x + {i}", n // 3)
        + KERNEL
        + lines("    x = f{i}(x)", n // 3)
    ),
}


def measure(program: str, source: str) -> tuple[float, float]:
    """CPU seconds and peak megabytes."""
    runs = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "kernel.py"
        path.write_text(IMPORTS + source + END)
        command = [
            program,
            "compile",
            str(path),
            "-n",
            "k",
            "-s",
            "*fp32, i32",
            "--target",
            "sm_90a",
        ]
        for _ in range(3):
            with subprocess.Popen(
                [*command, "--emit", "tile"], stderr=subprocess.PIPE, text=True
            ) as child:
                message = child.stderr.read() if child.stderr else ""
                usage = os.wait4(child.pid, 0)[2]
            if "reached the end" not in message:
                raise SystemExit(message)
            runs.append((usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024))
    return min(runs)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("program")
    parser.add_argument("--lines", type=int, default=2000)
    options = parser.parse_args()
    base = measure(options.program, KERNEL)
    print(f"{'source':14} {'seconds':>17} {'ratio':>6} {'megabytes':>17} {'ratio':>6}")
    for name, make in SOURCES.items():
        small, large = (measure(options.program, make(options.lines * scale)) for scale in (1, 10))
        row = f"{name:14}"
        for floor, low, high in zip(base, small, large, strict=True):
            row += f" {low - floor:8.3f} {high - floor:8.3f} {(high - floor) / max(low - floor, 1e-3):6.1f}"
        print(row)


if __name__ == "__main__":
    main()
