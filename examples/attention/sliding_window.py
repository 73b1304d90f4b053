"""A query sees itself and the keys just before it. extra: (size,)"""

import triton


@triton.jit
def mask(batch, head, q_pos, k_pos, extra):
    (size,) = extra
    return (k_pos <= q_pos) & (q_pos - k_pos < size)
