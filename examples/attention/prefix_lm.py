"""Every query sees the prompt, and the rest is causal. extra: (prompt_lengths[batch],)"""

import triton
import triton.language as tl


@triton.jit
def mask(batch, head, q_pos, k_pos, extra):
    (prompt_lengths,) = extra
    return (k_pos <= q_pos) | (k_pos < tl.load(prompt_lengths + batch))
