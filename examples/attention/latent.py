"""DeepSeek's latent attention, with its up-projections absorbed into the query and the output.

A token's one key is its latent vector and then a rotated part, and its value is the latent vector:
pass `k[..., :rank]` as `v`. Keys are rotated before they are stored, and queries here.
extra: (frequencies[(channel - rank) // 2], rank)
"""

import triton
import triton.language as tl


@triton.jit
def mask(batch, head, q_pos, k_pos, extra):
    return k_pos <= q_pos


@triton.jit
def query(x, batch, head, position, channel, extra):
    frequencies, rank = extra
    angle = position * tl.load(frequencies + tl.maximum(channel - rank, 0) // 2, mask=channel >= rank, other=0.0)
    even, odd = tl.split(tl.reshape(x, (x.shape[0], x.shape[1] // 2, 2)))
    return x * tl.cos(angle) + tl.interleave(-odd, even) * tl.sin(angle)
