"""Decodes a texture from fit.py with one fused kernel, and writes the picture and its PSNR.

    python decode.py texture.npz [--on gfx1201,gfx942,gpu] [--out FOLDER]

A target is simulated. `gpu` is this machine's, and needs PyTorch for its memory.
"""

import argparse
import math
import struct
import sys
import zlib
from pathlib import Path

import fit
import nereid
import numpy as np

BLOCK = 128


def decode(model: dict[str, np.ndarray], size: int, where: str) -> np.ndarray:
    kernel = nereid.load(Path(__file__).with_name("kernel.py")).decode
    launch = kernel[(nereid.cdiv(size * size, BLOCK),)]
    arrays = [model[name] for name in ("latents", "w1", "b1", "w2", "b2", "w3", "b3")]
    arrays.append(np.zeros((size, size, 3), np.uint8))
    constants = {"CELL": fit.CELL, "LATENTS": fit.LATENTS, "HIDDEN": fit.HIDDEN, "BLOCK": BLOCK}
    if where != "gpu":
        launch(*arrays, size, **constants, target=where)
        return arrays[-1]
    import torch

    tensors = [torch.from_numpy(array).cuda() for array in arrays]
    launch(*tensors, size, **constants)
    return tensors[-1].cpu().numpy()


def psnr(picture: np.ndarray, original: np.ndarray) -> float:
    return 10 * math.log10(255**2 / max(np.mean((picture.astype(float) - original) ** 2), 1e-10))


def write_png(path: Path, picture: np.ndarray) -> None:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", picture.shape[1], picture.shape[0], 8, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in picture))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows)
                     + chunk(b"IEND", b""))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texture")
    parser.add_argument("--on", default="gfx1201,gfx942")
    parser.add_argument("--out", type=Path, default=Path())
    options = parser.parse_args()
    model = dict(np.load(options.texture))
    size = (math.isqrt(len(model["latents"])) - 1) * fit.CELL
    original, expected = fit.generate(size), fit.decode_on_host(model, size)
    options.out.mkdir(parents=True, exist_ok=True)
    write_png(options.out / "original.png", original)

    stored = sum(array.nbytes for array in model.values())
    lines, worst = [f"{size} x {size} texels in {stored} bytes, from {original.nbytes}"], 0
    for where in options.on.split(","):
        picture = decode(model, size, where)
        write_png(options.out / f"{where}.png", picture)
        difference = np.abs(picture.astype(int) - expected).max()
        worst = max(worst, difference)
        lines.append(f"{where}: PSNR {psnr(picture, original):.2f} dB; "
                     f"at most {difference}/255 from NumPy's decoding")
    (options.out / "psnr.txt").write_text("\n".join(lines) + "\n")
    print(*lines, sep="\n")
    return int(worst > 1)


if __name__ == "__main__":
    sys.exit(main())
