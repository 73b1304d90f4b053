"""Causal attention whose last tokens are a tree of drafts, for speculative decoding.

extra: (roots[batch], ancestors[batch, 64]). The tree starts at position `roots[batch]`, which is the
length where there is none. Bit `j` of the int64 `ancestors[batch, i]` says that node `i` sees `j`.
"""

import triton
import triton.language as tl


@triton.jit
def mask(batch, head, q_pos, k_pos, extra):
    roots, ancestors = extra
    root = tl.load(roots + batch)
    bits = tl.load(ancestors + batch * 64 + tl.clamp(q_pos - root, 0, 63))
    return (k_pos <= q_pos) & ((k_pos < root) | ((bits >> tl.clamp(k_pos - root, 0, 63)) & 1 != 0))
