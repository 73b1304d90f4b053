"""Runs clang-tidy on the project's sources in a finished Ninja build.

A file that passed is not checked again until it, a header that it includes, its flags or the checks
change. That record is kept by content in the user's cache folder, so checkouts share it.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TIDY = "clang-tidy-22"
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nereid-tidy"


@dataclass(frozen=True)
class Unit:
    source: Path
    command: str
    headers: tuple[Path, ...]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@cache
def resolve(build: Path, name: str) -> Path:
    return (build / name).resolve()


@cache
def digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def read_dependencies(build: Path) -> dict[Path, tuple[Path, ...]]:
    """Maps each compiled source to its inputs inside the project, from Ninja's own record."""
    dependencies = {}
    for block in output_of("ninja", "-C", build, "-t", "deps").split("\n\n"):
        heading, _, body = block.partition("\n")
        inputs = [resolve(build, line.strip()) for line in body.splitlines()]
        own = [path for path in inputs if ROOT in path.parents or build in path.parents]
        own = [path for path in own if not path.name.startswith("cmake_pch") and path.exists()]
        if heading.endswith("(VALID)") and own:
            dependencies[own[0]] = tuple(sorted(own))
    return dependencies


def find_units(build: Path) -> list[Unit]:
    dependencies = read_dependencies(build)
    units: dict[Path, Unit] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = resolve(build, entry["file"])
        if ROOT in source.parents and build not in source.parents:
            units.setdefault(source, Unit(source, entry["command"], dependencies.get(source, ())))
    return sorted(units.values(), key=lambda unit: -unit.source.stat().st_size)


def check(unit: Unit, build: Path, version: str) -> bool:
    key = hashlib.sha256((version + unit.command.replace(str(ROOT), "")).encode())
    for path in (ROOT / ".clang-tidy", unit.source, *unit.headers):
        key.update(digest(path))
    record = PASSED / key.hexdigest()
    if record.exists():
        return True
    command = [TIDY, "-p", str(build), "--quiet", str(unit.source)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
    elif unit.headers:
        record.touch()
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("only", nargs="*", type=Path, help="files or folders; the default is all")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    wanted = [path.resolve() for path in arguments.only] or [ROOT]

    units = [unit for unit in find_units(build) if any(map(unit.source.is_relative_to, wanted))]
    version = output_of(TIDY, "--version")
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        failures = list(pool.map(lambda unit: check(unit, build, version), units)).count(False)
    print(f"clang-tidy: {failures} of {len(units)} files have findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
