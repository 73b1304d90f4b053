"""A sigmoid in place of the softmax. extra: (bias,), usually minus the log of the length"""

import triton
import triton.language as tl


@triton.jit
def activation(value, batch, head, q_pos, k_pos, extra):
    (bias,) = extra
    return tl.sigmoid(value + bias)
