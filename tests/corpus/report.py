"""Summarises what record.py wrote. With targets, it also compiles every launch, which needs no GPU.

    python report.py RESULTS.jsonl [--targets sm_90a,gfx942 -I SITE_PACKAGES]
"""

import argparse
import json
import statistics
from collections import defaultdict
from pathlib import Path
from typing import Any

import nereid

Record = dict[str, Any]
TOLERANCE = 1e-2  # the yardstick's, for 16-bit floats


def read(path: Path) -> list[Record]:
    launches: dict[str, Record] = defaultdict(dict)
    for fact in map(json.loads, path.read_text().splitlines()):
        if "key" in fact:
            launches[fact["key"]] |= fact
        elif not fact["finished"]:
            print(f"{fact['workload']} stopped early: {fact['message'].strip().splitlines()[-1][:200]}")
    return list(launches.values())


def compile_launch(launch: Record, target: str, folders: list[Path]) -> nereid.CompiledKernel:
    options = {"include_dirs": folders, "on_compile": lambda _: None}
    if launch["source"]:
        module = nereid.parse(launch["source"], launch["file"], **options)
    else:
        paths = [folder / launch["file"] for folder in folders]
        module = nereid.load(next(filter(Path.exists, paths), launch["file"]), **options)
    return module[launch["kernel"]].compile(launch["signature"], target, **launch["options"])


def name(launch: Record) -> str:
    return f"{launch['key']} {launch['workload']} {launch['kernel'][:60]}"


def error(launch: Record) -> float:
    return max(launch["errors"].values(), default=0)


def speed(launch: Record) -> float:
    return launch["us"]["triton"] / launch["us"]["nereid"]


def summarize(label: str, launches: list[Record]) -> None:
    ran = [launch for launch in launches if launch["status"] == "ran"]
    print(f"{label}: {len(launches)} launches of {len({(x['file'], x['kernel']) for x in launches})} kernels, "
          f"{len(ran)} ran, {sum(error(x) <= TOLERANCE for x in ran)} agree, "
          f"{sum(not x['errors'] for x in ran)} bit for bit", end="")
    if ran:
        print(f"; {statistics.geometric_mean(map(speed, ran)):.2f}x Triton's speed (geometric mean)", end="")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--targets", type=lambda text: text.split(","), default=[])
    parser.add_argument("-I", dest="folders", type=Path, action="append", default=[])
    options = parser.parse_args()
    launches = read(options.results)
    for launch in launches:
        if launch["status"] != "ran":
            print(f"{launch['status']}: {name(launch)}: {launch.get('message', '').partition(chr(10))[0]}")
        elif error(launch) > TOLERANCE:
            print(f"differs: {name(launch)}: {launch['errors']}; Triton from itself: {launch['triton_errors']}")
    for launch in sorted((x for x in launches if x["status"] == "ran"), key=speed)[:10]:
        print(f"slowest: {name(launch)}: {launch['us']['nereid']:.1f} us, {speed(launch):.2f}x")
    for launch in (x for x in launches if "unmerged" in x.get("us", ())):
        print(f"merged: {name(launch)}: {launch['us']['nereid']:.1f} us, {launch['us']['unmerged'] / launch['us']['nereid']:.2f}x unmerged")
    for family in sorted({launch["workload"].split("/")[0] for launch in launches}):
        summarize(family, [launch for launch in launches if launch["workload"].startswith(family)])
    summarize("all", launches)
    for target in options.targets:
        compiled = 0
        for launch in launches:
            try:
                compile_launch(launch, target, options.folders)
                compiled += 1
            except nereid.Error as failure:
                print(f"{target}: {name(launch)}: {str(failure).splitlines()[0]}", flush=True)
        print(f"{target}: {compiled} of {len(launches)} compile")


if __name__ == "__main__":
    main()
