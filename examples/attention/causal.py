"""A query sees itself and the keys before it."""

import triton


@triton.jit
def mask(batch, head, q_pos, k_pos, extra):
    return k_pos <= q_pos
