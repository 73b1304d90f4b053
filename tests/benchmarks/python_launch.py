"""Times a warm launch from Python under Nereid and Triton, on one GPU.

    python python_launch.py [--compilers triton,nereid,install]

`nereid` launches a file that `nereid.load` read, and `install` is Triton's own host code after `nereid.install()`.
The figure is the host's time for `kernel[grid](...)`. The kernels are tiny, and the queue is
drained between batches, so the GPU never holds the host up.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import nereid
import torch
from measure import KERNELS, load

BATCH, ROUNDS = 200, 50


def launches(compiler: str) -> dict[str, Callable[[], object]]:
    add = load(compiler, KERNELS / "streaming.py").add
    matmul = load(compiler, KERNELS / "gemm.py").matmul
    x = torch.zeros(1024, device="cuda")
    a, c = (torch.zeros(64, 64, device="cuda", dtype=torch.float16) for _ in range(2))
    return {
        "add": lambda: add[(1,)](x, x, x, 1024, BLOCK=1024),
        "add, grid function": lambda: add[lambda meta: (1024 // meta["BLOCK"],)](x, x, x, 1024, BLOCK=1024),
        "matmul": lambda: matmul[(1,)](a, a, c, 64, 64, 64, 64, 1, 64, 1, 64, BM=64, BN=64, BK=64,
                                       num_warps=4, num_stages=3),
    }


def microseconds(compiler: str, launch: Callable[[], object]) -> float:
    (nereid.install if compiler == "install" else nereid.uninstall)()
    launch()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(BATCH):
        launch()
    return (time.perf_counter() - start) / BATCH * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compilers", default="triton,nereid,install")
    calls = {compiler: launches(compiler) for compiler in parser.parse_args().compilers.split(",")}
    print(torch.cuda.get_device_name())
    for name in next(iter(calls.values())):
        rounds = [{who: microseconds(who, calls[who][name]) for who in calls} for _ in range(ROUNDS)]
        times = {who: statistics.median(each[who] for each in rounds) for who in calls}
        ratios = {who: f", {us / times['triton']:.2f} of Triton's" for who, us in times.items() if who != "triton" and "triton" in times}
        print(f"{name:20}", " | ".join(f"{who} {us:5.1f} us{ratios.get(who, '')}" for who, us in times.items()))


if __name__ == "__main__":
    main()
