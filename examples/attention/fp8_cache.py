"""Keys and values are stored in 8 bits. extra: (key_scales[key head], value_scales[key head])"""

import triton
import triton.language as tl


@triton.jit
def key(x, batch, head, position, channel, extra):
    return x * tl.load(extra[0] + head)


@triton.jit
def value(x, batch, head, position, channel, extra):
    return x * tl.load(extra[1] + head)
