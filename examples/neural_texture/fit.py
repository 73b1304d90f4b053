"""Generates a picture, and fits a grid of latents and a small MLP to it, with NumPy alone.

    python fit.py texture.npz [--size 256] [--steps 2000]
"""

import argparse

import numpy as np

CELL, LATENTS, INPUTS, HIDDEN, OUTPUTS = 4, 6, 16, 32, 16
BATCH = 2048


def generate(size: int) -> np.ndarray:
    """Marbled tiles with grout between them, as [size, size, 3] bytes."""
    y, x = np.mgrid[:size, :size] / 256
    vein = np.sin(40 * x + 25 * y + 4 * np.sin(17 * y) + 2 * np.sin(43 * x + 3 * np.cos(29 * y)))
    tile = (np.floor(4 * x) + np.floor(4 * y)) % 2
    stone = np.where(tile[..., None], (0.10, 0.42, 0.50), (0.90, 0.84, 0.70))
    marble = stone + (vein**4)[..., None] * ((0.75, 0.55, 0.25) - stone) * 0.7
    edge = np.minimum(np.abs(np.sin(4 * np.pi * x)), np.abs(np.sin(4 * np.pi * y)))
    return np.round(255 * marble * np.clip(0.25 + 6 * edge, 0, 1)[..., None]).astype(np.uint8)


def lookups(texels: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each texel's four corners, their weights, and the inputs that give its position."""
    y, x = np.divmod(texels[:, None], size)
    u, v = (x % CELL + 0.5) / CELL, (y % CELL + 0.5) / CELL
    side = size // CELL + 1
    corners = y // CELL * side + x // CELL + np.array([0, 1, side, side + 1])
    weights = np.hstack([(1 - v) * (1 - u), (1 - v) * u, v * (1 - u), v * u])
    wave = np.arange(INPUTS - LATENTS)
    position = np.cos(np.pi * (wave // 2 + 1) * np.where(wave % 2 == 0, u, v))
    return corners, weights.astype(np.float32), position.astype(np.float32)


def forward(model: dict[str, np.ndarray], latents: np.ndarray,
            found: tuple[np.ndarray, np.ndarray, np.ndarray]) -> list[np.ndarray]:
    """The input of each layer, and then the output."""
    corners, weights, position = found
    values = [np.hstack([np.einsum("tc,tcl->tl", weights, latents[corners]), position])]
    for layer in (1, 2, 3):
        out = values[-1] @ model[f"w{layer}"].astype(np.float32) + model[f"b{layer}"]
        values.append(np.maximum(out, 0) if layer < 3 else out)
    return values


def gradients(model: dict[str, np.ndarray], texels: np.ndarray,
              picture: np.ndarray) -> dict[str, np.ndarray]:
    corners, weights, _ = found = lookups(texels, len(picture))
    values = forward(model, model["latents"], found)
    slope = np.zeros_like(values[3])
    slope[:, :3] = values[3][:, :3] - picture.reshape(-1, 3)[texels] / 255
    result = {}
    for layer in (3, 2, 1):
        result[f"w{layer}"], result[f"b{layer}"] = values[layer - 1].T @ slope, slope.sum(0)
        slope = slope @ model[f"w{layer}"].T * (values[layer - 1] > 0 if layer > 1 else 1)
    result["latents"] = np.stack(
        [np.bincount(corners.ravel(), (weights * slope[:, [i]]).ravel(), len(model["latents"]))
         for i in range(LATENTS)], 1)
    return result


def fit(picture: np.ndarray, steps: int) -> dict[str, np.ndarray]:
    """Adam on the squared error. The result has 8-bit latents and 16-bit weights."""
    random, size = np.random.default_rng(0), len(picture)
    model = {"latents": random.normal(0, 0.05, ((size // CELL + 1) ** 2, LATENTS))}
    for layer, shape in enumerate([(INPUTS, HIDDEN), (HIDDEN, HIDDEN), (HIDDEN, OUTPUTS)], 1):
        model[f"w{layer}"] = random.normal(0, shape[0] ** -0.5, shape)
        model[f"b{layer}"] = np.zeros(shape[1])
    model = {name: value.astype(np.float32) for name, value in model.items()}
    moments = {name: np.zeros((2, *value.shape), np.float32) for name, value in model.items()}
    for step in range(1, steps + 1):
        rate = 0.005 * (1 + np.cos(np.pi * step / steps))
        for name, slope in gradients(model, random.integers(size**2, size=BATCH), picture).items():
            mean, square = moments[name]
            mean += 0.1 * (slope - mean)
            square += 0.01 * (slope**2 - square)
            model[name] -= rate * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-8)
        np.clip(model["latents"], -1, 1, out=model["latents"])
    packed = {name: value.astype(np.float16) for name, value in model.items()}
    return packed | {"latents": np.round(127 * model["latents"]).astype(np.int8)}


def decode_on_host(model: dict[str, np.ndarray], size: int) -> np.ndarray:
    latents = model["latents"].astype(np.float32) / 127
    colour = forward(model, latents, lookups(np.arange(size**2), size))[3][:, :3]
    return np.round(255 * np.clip(colour, 0, 1)).astype(np.uint8).reshape(size, size, 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texture")
    parser.add_argument("--size", type=int, default=256, choices=[32, 64, 128, 256, 512, 1024])
    parser.add_argument("--steps", type=int, default=2000)
    options = parser.parse_args()
    model = fit(generate(options.size), options.steps)
    np.savez(options.texture, **model)


if __name__ == "__main__":
    main()
