"""Each head may spend weight on a sink, which has no value. extra: (logits[head],)"""

import triton
import triton.language as tl


@triton.jit
def sink(batch, head, q_pos, extra):
    (logits,) = extra
    return tl.load(logits + head)
