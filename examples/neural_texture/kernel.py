"""Decodes a neural texture: a filtered lookup in a small grid of latents, then three layers."""

import triton
import triton.language as tl


@triton.jit
def layer(x, weight_ptr, bias_ptr, OUT: tl.constexpr):
    column = tl.arange(0, OUT)[None, :]
    weight = tl.load(weight_ptr + tl.arange(0, x.shape[1])[:, None] * OUT + column)
    return tl.dot(x.to(tl.float16), weight) + tl.load(bias_ptr + column)


@triton.jit
def decode(latent_ptr, w1, b1, w2, b2, w3, b3, rgb_ptr, size, CELL: tl.constexpr,
           LATENTS: tl.constexpr, HIDDEN: tl.constexpr, BLOCK: tl.constexpr):
    """One program decodes BLOCK texels. A latent vector sits at each corner of a CELL-wide cell."""
    texel = (tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))[:, None]
    feature = tl.arange(0, 16)[None, :]
    x, y = texel % size, texel // size
    u, v = (x % CELL + 0.5) / CELL, (y % CELL + 0.5) / CELL
    inside = texel < size * size

    corners = size // CELL + 1
    first = latent_ptr + (y // CELL * corners + x // CELL) * LATENTS + feature
    latent = tl.zeros((BLOCK, 16), tl.float32)
    for down in tl.static_range(2):
        for right in tl.static_range(2):
            code = tl.load(first + (down * corners + right) * LATENTS,
                           mask=inside & (feature < LATENTS), other=0)
            latent += code * (v if down else 1 - v) * (u if right else 1 - u)

    # The other inputs say where the texel lies in its cell.
    wave = feature - LATENTS
    position = tl.cos(3.141592653589793 * (wave // 2 + 1) * tl.where(wave % 2 == 0, u, v))
    inputs = tl.where(feature < LATENTS, latent / 127, position)

    hidden = tl.maximum(layer(inputs, w1, b1, HIDDEN), 0.0)
    hidden = tl.maximum(layer(hidden, w2, b2, HIDDEN), 0.0)
    colour = tl.clamp(layer(hidden, w3, b3, 16), 0.0, 1.0)
    tl.store(rgb_ptr + texel * 3 + feature, (colour * 255 + 0.5).to(tl.uint8),
             mask=inside & (feature < 3))
