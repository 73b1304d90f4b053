"""ALiBi: a score falls with distance, at a rate for each head. extra: (slopes[head],)"""

import triton
import triton.language as tl


@triton.jit
def score(value, batch, head, q_pos, k_pos, extra):
    (slopes,) = extra
    return value + tl.load(slopes + head) * (k_pos.to(tl.float32) - q_pos.to(tl.float32))
