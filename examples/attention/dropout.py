"""Drops weights after the softmax; the backward pass draws the same ones. extra: (seed, rate)"""

import triton
import triton.language as tl


@triton.jit
def weight(batch, head, q_pos, k_pos, extra):
    seed, rate = extra
    word, _, _, _ = tl.philox(seed, k_pos, q_pos, head, batch, 7)
    return tl.where(tl.uint_to_uniform_float(word) < rate, 0.0, 1 / (1 - rate))
