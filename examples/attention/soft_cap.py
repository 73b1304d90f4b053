"""Scores level off at plus and minus CAP."""

import triton
import triton.language as tl
from triton.language.extra import libdevice

CAP = tl.constexpr(50.0)


@triton.jit
def score(value, batch, head, q_pos, k_pos, extra):
    return libdevice.tanh(value / CAP) * CAP
