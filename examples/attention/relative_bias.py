"""A learnt bias for each distance up to a reach. extra: (table[head, 2 * reach + 1], reach)"""

import triton
import triton.language as tl


@triton.jit
def score(value, batch, head, q_pos, k_pos, extra):
    table, reach = extra
    distance = tl.minimum(tl.maximum(k_pos - q_pos, -reach), reach)
    return value + tl.load(table + head * (2 * reach + 1) + reach + distance)
