"""The Forgetting Transformer: each token has a gate that dims all the keys before it.

extra: (decay[batch, head, position], its batch stride, its head stride). `decay` is the running sum
of the gates' logarithms, such as `logsigmoid(x).cumsum(-1)`, and may be learnt.
"""

import triton
import triton.language as tl


@triton.jit
def mask(batch, head, q_pos, k_pos, extra):
    return k_pos <= q_pos


@triton.jit
def score(value, batch, head, q_pos, k_pos, extra):
    decay, batch_stride, head_stride = extra
    decay += batch * batch_stride + head * head_stride
    return value + (tl.load(decay + q_pos) - tl.load(decay + k_pos))
