"""Times the yardstick with and without merging programs, on one GPU.

    python merging.py [--only gemm/,attn/d128]

It takes each configuration that is merged, among them two with tiles far too small, and sets it beside the case's best.
"""

import argparse
import statistics
from functools import partial

import nereid
import torch
from cases import CASES, Case
from measure import KERNELS, milliseconds, tune

SMALL = {"gemm/bf16-4096": [{"BM": 32, "BN": 32, "BK": 32}], "attn/d128": [{"BM": 16, "BN": 32}]}


def measure(name: str, case: Case) -> None:
    file, function = case.kernel.split(":")
    events: list = []
    best = None
    for config in SMALL.get(name, []) + case.configs:
        kernel = nereid.load(KERNELS / f"{file}.py", on_compile=events.append)[function]
        launch = partial(kernel[case.grid(config)], *case.args, **case.constants, **config)
        launch()
        if not any(remark.message.startswith("merged") for remark in events[-1].remarks):
            continue
        if not (error := case.error()) <= case.tolerance:
            raise RuntimeError(f"wrong result, relative error {error:.3g}, with {config}")
        best = best or tune("nereid", case)[0]
        calls = {"merged": launch, "unmerged": partial(launch, merge_programs=False), "best": best}
        rounds = [{who: milliseconds(call, 80) for who, call in calls.items()} for _ in range(3)]
        ms = {who: statistics.median(times[who] for times in rounds) for who in calls}
        print(f"{name:20} {'/'.join(map(str, config.values())):18} {1e3 * ms['merged']:6.0f} us | "
              f"{ms['unmerged'] / ms['merged']:.2f}x unmerged | {ms['best'] / ms['merged']:.0%} of the best", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="gemm/,attn/")
    only = tuple(parser.parse_args().only.split(","))
    print(torch.cuda.get_device_name(), flush=True)
    for name, make in CASES.items():
        if name.startswith(only):
            measure(name, make())
