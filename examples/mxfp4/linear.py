"""Quantises a weight matrix to MXFP4 and multiplies by it, with the same kernels on every target.

    python linear.py [--on sm_120a,gfx950,gpu]

A target is simulated. `gpu` is this machine's, and needs PyTorch for its memory.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import nereid
import numpy as np

M, N, K = 100, 192, 512
TILE = 128
KERNELS = nereid.load(Path(__file__).with_name("kernels.py"))


def launch(kernel: Any, where: str, arrays: list[np.ndarray], *sizes: int, **constants: object) -> None:
    if where != "gpu":
        kernel(*arrays, *sizes, **constants, target=where)
        return
    import torch

    tensors = [torch.from_numpy(array).cuda() for array in arrays]
    kernel(*tensors, *sizes, **constants)
    for array, tensor in zip(arrays, tensors):
        array[:] = tensor.cpu().numpy()


def quantise(x: np.ndarray, format: str, where: str) -> list[np.ndarray]:
    """The codes and the scales."""
    rows = len(x)
    result = [np.zeros((rows, K // 2 if format == "e2m1" else K), np.uint8), np.zeros((rows, K // 32), np.uint8)]
    launch(KERNELS.quantise[nereid.cdiv(rows, 32), K // TILE], where, [x, *result], rows, K,
           FORMAT=format, BR=32, BK=TILE)
    return result


def instruction(where: str) -> str:
    target = nereid.devices()[0].target if where == "gpu" else where
    signature = f"*u8:16, *u8:16, *u8:16, *u8:16, *fp32:16, i32, i32:16, {K}, {TILE}, {TILE}, {TILE}"
    compiled = KERNELS.linear.compile(signature, target=target, num_warps=8)
    return ", ".join(compiled.resources().matrix_instructions)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--on", default=",".join(nereid.TARGETS))
    random = np.random.default_rng(0)
    x, weights = (random.standard_normal(shape, np.float32) for shape in [(M, K), (N, K)])
    exact, worst = x @ weights.T, 0.0
    for where in parser.parse_args().on.split(","):
        packed, out = quantise(weights, "e2m1", where), np.zeros((M, N), np.float32)
        launch(KERNELS.linear[nereid.cdiv(M, TILE), nereid.cdiv(N, TILE)], where,
               [*quantise(x, "e4m3", where), *packed, out], M, N, K=K, BM=TILE, BN=TILE, BK=TILE, num_warps=8)
        error = float(np.linalg.norm(out - exact) / np.linalg.norm(exact))
        worst = max(worst, error) if np.isfinite(error) else np.inf
        bits = 8 * sum(array.nbytes for array in packed) / weights.size
        print(f"{where}: {bits} bits a weight, {error:.1%} from float32, by {instruction(where)}")
    return int(worst > 0.15)


if __name__ == "__main__":
    sys.exit(main())
