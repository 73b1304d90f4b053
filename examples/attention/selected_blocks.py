"""Causal attention to a few blocks of keys, as in NSA and MoBA. A run of queries shares a list.

extra: (lists[batch, head, run, count], their batch stride, their head stride, the queries in a run,
the keys in a block, count). A list that is shorter ends in -1, and count is at most MOST.
"""

import triton
import triton.language as tl

MOST = tl.constexpr(16)


@triton.jit
def mask(batch, head, q_pos, k_pos, extra):
    return k_pos <= q_pos


@triton.jit
def key_blocks(batch, head, q_pos, extra):
    lists, batch_stride, head_stride, run, size, count = extra
    lists += batch * batch_stride + head * head_stride + q_pos // run * count
    slot = tl.arange(0, MOST)[None, :]
    return tl.load(lists + slot, mask=slot < count, other=-1), size
