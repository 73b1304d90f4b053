"""Runs the conformance suite and the yardstick on this machine's GPU, and writes a report.

    ./dev card [--out card-report.md] [--only gemm/,stream/add] [--compilers triton,nereid]

It needs a Python with PyTorch for that GPU, which brings Triton, and with pytest and ml_dtypes.
A GPU fault ends only the process that met it, so each yardstick case has one of its own.
"""

import argparse
import importlib.util
import json
import platform
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import nereid

TESTS = Path(__file__).parent
LIMIT_SECONDS = 1800
SUITES_AT_ONCE = 3
PATHS = "test_matrix_units.py"  # Its tests are listed even if they pass.


def execute(*words: object) -> str:
    """Runs Python, and gives the last line that it printed."""
    try:
        done = subprocess.run([sys.executable, *map(str, words)], stdout=subprocess.PIPE, text=True,
                              stderr=subprocess.STDOUT, timeout=LIMIT_SECONDS, errors="replace")
    except subprocess.TimeoutExpired:
        return f"no result after {LIMIT_SECONDS} s"
    last = done.stdout.strip().rpartition("\n")[2]
    return f"killed by signal {-done.returncode}: {last}" if done.returncode < 0 else last


def code(text: str) -> str:
    """One line that stays text in Markdown, in a table too."""
    return "`" + " ".join(text.replace("`", "'").replace("|", "/").split())[:300] + "`"


def conformance(scratch: Path) -> tuple[list[str], bool]:
    def run(file: Path) -> tuple[Path, Path, str]:
        results = scratch / f"{file.stem}.xml"
        return file, results, execute("-m", "pytest", "-q", file, "--on", "gpu", f"--junitxml={results}",
                                      f"--basetemp={scratch / file.stem}")

    lines, passed = ["## Conformance", ""], True
    for file, results, summary in ThreadPoolExecutor(SUITES_AT_ONCE).map(run, sorted(TESTS.glob("conformance/test_*.py"))):
        print(file.name, summary, flush=True)
        lines.append(f"- {file.name}: {code(summary)}")
        cases = list(ElementTree.parse(results).iter("testcase")) if results.exists() else []
        passed &= bool(cases)
        for case in cases:
            if file.name == PATHS and not len(case):
                lines.append(f"  - {code(case.get('name', ''))}: confirmed")
            for problem in [*case.iter("failure"), *case.iter("error")]:
                lines.append(f"  - {code(case.get('name', ''))}: {code(problem.get('message', ''))}")
                passed = False
    return lines, passed


def yardstick(scratch: Path, only: str, compilers: str) -> tuple[list[str], bool]:
    sys.path.insert(0, str(TESTS / "benchmarks"))
    from cases import CASES

    columns = [*compilers.split(","), "library"]
    lines = ["## Yardstick", "", "Milliseconds at each compiler's best configuration. A time is given "
             "only for a right result.", "", f"| Case | {' | '.join(columns)} |", "|---" * (len(columns) + 1) + "|"]
    speeds: dict[str, list[float]] = {}
    passed = True
    for name in CASES:
        if not name.startswith(tuple(only.split(","))):
            continue
        results = scratch / "case.json"
        results.write_text("{}")
        last = execute(TESTS / "benchmarks/measure.py", "--case", name, "--compilers", compilers, "--json", results)
        row = json.loads(results.read_text()).get(name, {"nereid": {"failed": last}})
        cells = [f"{row[who]['ms']:.4f}" if "ms" in row.get(who, {})
                 else code(row[who]["failed"]) if who in row else "" for who in columns]
        lines.append(f"| {name} | {' | '.join(cells)} |")
        print(lines[-1], flush=True)
        passed &= "ms" in row.get("nereid", {})
        if all("ms" in row.get(who, {}) for who in ("nereid", "triton")):
            speeds.setdefault(name.split("/")[0], []).append(row["triton"]["ms"] / row["nereid"]["ms"])
    means = [f"- {family}: {statistics.geometric_mean(ratios):.2f}x Triton's speed (geometric mean of "
             f"{len(ratios)})" for family, ratios in speeds.items()]
    return [*lines, "", *means], passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("card-report.md"))
    parser.add_argument("--only", default="")
    parser.add_argument("--compilers", default="triton,nereid")
    options = parser.parse_args()
    if missing := [name for name in ("torch", "triton", "pytest", "ml_dtypes") if not importlib.util.find_spec(name)]:
        sys.exit(f"{sys.executable} lacks {', '.join(missing)}. Install them, or name another Python in $PYTHON.")
    import torch  # before any device is listed, so that both use the same HIP library

    if not torch.cuda.is_available() or not nereid.devices():
        sys.exit("PyTorch or Nereid finds no GPU; `nereid devices` says why.")
    gpu = nereid.devices()[0]
    lines = [f"# Nereid {nereid.__version__} on {gpu.name}", "",
             f"{gpu.target}, waves of {gpu.wave_size}, {gpu.compute_units} compute units, "
             f"{gpu.driver_version}, PyTorch {torch.__version__}, {platform.platform()}"]
    passed = True
    with tempfile.TemporaryDirectory() as scratch:
        for part in (conformance, lambda folder: yardstick(folder, options.only, options.compilers)):
            more, right = part(Path(scratch))
            lines += ["", *more]
            passed &= right
            options.out.write_text("\n".join(lines) + "\n")
    print(f"{'Everything passed' if passed else 'Something failed'}; the report is {options.out}")
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
