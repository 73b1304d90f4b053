"""A query sees only its own document. extra: (documents[batch, position], their batch stride)"""

import triton
import triton.language as tl


@triton.jit
def mask(batch, head, q_pos, k_pos, extra):
    documents, stride = extra
    documents += batch * stride
    return tl.load(documents + q_pos) == tl.load(documents + k_pos)
