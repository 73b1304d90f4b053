"""Queries, keys and values in fp8, with a scale for each head of each.

extra: (query_scales[head], key_scales[key head], value_scales[key head], the heads for a key head)
"""

import triton
import triton.language as tl


@triton.jit
def score(value, batch, head, q_pos, k_pos, extra):
    query_scales, key_scales, _, group = extra
    return value * (tl.load(query_scales + head) * tl.load(key_scales + head // group))


@triton.jit
def output(x, batch, head, position, channel, extra):
    _, _, value_scales, group = extra
    return x * tl.load(value_scales + head // group)
