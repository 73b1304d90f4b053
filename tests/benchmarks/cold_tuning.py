"""Times the first launch of the yardstick's matmul under `autotune`, with empty caches, on one GPU.

    python cold_tuning.py [--compilers triton,nereid]

Each compiler gets a process of its own, and compiles another kernel first, so that its start-up
does not count.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def tune(compiler: str) -> float:
    import torch
    from cases import CASES
    from measure import KERNELS, load, milliseconds

    x = torch.zeros(1024, device="cuda")
    load(compiler, KERNELS / "streaming.py").add[(1,)](x, x, x, 1024, BLOCK=1024)
    case = CASES["gemm/bf16-4096"]()
    configs = ", ".join(
        f"triton.Config({ {key: config[key] for key in ('BM', 'BN', 'BK')} }, "
        f"num_warps={config['num_warps']}, num_stages={config['num_stages']})" for config in case.configs)
    head = "@triton.jit\ndef matmul("
    source = (KERNELS / "gemm.py").read_text().replace(
        head, f"@triton.autotune([{configs}], key=['M', 'N', 'K'])\n{head}")
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "tuned_gemm.py").write_text(source)
        torch.cuda.synchronize()
        start = time.perf_counter()
        launch = load(compiler, path).matmul[case.grid]
        launch(*case.args)
        torch.cuda.synchronize()
        seconds = time.perf_counter() - start
    assert case.error() <= case.tolerance, "wrong result"
    rate = case.flops / milliseconds(lambda: launch(*case.args), 80) / 1e9
    print(f"{compiler}: {len(case.configs)} configurations in {seconds:.2f} s; its choice gives "
          f"{rate:.0f} TFLOP/s on {torch.cuda.get_device_name()}", file=sys.stderr)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compilers", default="triton,nereid")
    compilers = parser.parse_args().compilers.split(",")
    if len(compilers) == 1:
        print(tune(compilers[0]))
        return
    seconds = {who: float(subprocess.check_output([sys.executable, __file__, "--compilers", who]))
               for who in compilers}
    print(f"Nereid takes {seconds['nereid'] / seconds['triton']:.2f} of Triton's time")


if __name__ == "__main__":
    main()
