"""Faults that do no harm on a GPU, and so are looked for only in the simulator."""

import triton
import triton.language as tl
from triton.language.extra.nereid import assert_about

from hooks import Hooks, Site, block_size, own_blocks
from tensors import positions, sequence_of

PAST_THE_END = tl.constexpr("the hook 'key_blocks' names a block past the last key; a negative number names none")


@triton.jit(do_not_specialize=["side", "lengths", "keys"])
def check_blocks(side, lengths, keys, extras, ROWS: tl.constexpr, HOOKS: tl.constexpr):
    """There is room for `keys` in a sequence. With `(pointer, stride)` as `lengths`, the queries are its last tokens."""
    site = Site(Hooks(*HOOKS), extras, tl.program_id(2), tl.program_id(1))
    count, first = sequence_of(side, site.batch).length, 0
    if lengths is not None:
        length = tl.minimum(tl.load(lengths[0] + site.batch * lengths[1]), keys)
        count = tl.minimum(count, length)
        first = length - count
    for start in range(0, count, ROWS):
        q_pos = first + positions(start, count, ROWS)[:, None]
        for function, extra in zip(site.hooks.key_blocks, extras):
            if function is not None:
                blocks, size = own_blocks(function, site, q_pos, extra)
                assert_about(size, size > 0, "the hook 'key_blocks' must give a positive size")
                assert_about(blocks, blocks < tl.cdiv(keys, block_size(size)), PAST_THE_END)
