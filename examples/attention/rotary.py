"""Rotary embedding of neighbouring channels. extra: (frequencies[channel // 2],)"""

import triton
import triton.language as tl


@triton.jit
def query(x, batch, head, position, channel, extra):
    (frequencies,) = extra
    angle = position * tl.load(frequencies + channel // 2)
    even, odd = tl.split(tl.reshape(x, (x.shape[0], x.shape[1] // 2, 2)))
    return x * tl.cos(angle) + tl.interleave(-odd, even) * tl.sin(angle)


key = query
