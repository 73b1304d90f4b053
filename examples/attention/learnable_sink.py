"""Causal attention with a learnt sink for each head, as in gpt-oss. extra: (logits[head], window)"""

import triton
import triton.language as tl


@triton.jit
def mask(batch, head, q_pos, k_pos, extra):
    _, window = extra
    return (k_pos <= q_pos) & (q_pos - k_pos < window)


@triton.jit
def sink(batch, head, q_pos, extra):
    logits, _ = extra
    return tl.load(logits + head)
