"""Products whose operands come through a page table."""

import triton
import triton.language as tl


@triton.jit
def weighted_keys(q, cache, table, out, start, end, page_stride, row_stride, PAGE: tl.constexpr, BN: tl.constexpr,
                  ALIGNED: tl.constexpr, BM: tl.constexpr = 64, MASKED: tl.constexpr = False):
    """The sum of `relu(q . k) * k` over the keys from `start` to `end`."""
    rows, channel = tl.arange(0, BM)[:, None], tl.arange(0, 64)[None, :]
    queries = tl.load(q + rows * 64 + channel)
    total = tl.zeros((BM, 64), tl.float32)
    for block in range(tl.cdiv(end, BN)):
        n = block * BN + tl.arange(0, BN)
        offsets = tl.load(table + n // PAGE, mask=n < end if MASKED else None).to(tl.int64) * page_stride + n % PAGE * row_stride
        seen = (n >= (start & -16 if ALIGNED else start)) & (n < end)
        keys = tl.load(cache + offsets[:, None] + channel, mask=seen[:, None], other=0.0)
        total = tl.dot(tl.maximum(tl.dot(queries, keys.T), 0.0).to(keys.dtype), keys, total)
    tl.store(out + rows * 64 + channel, total)


@triton.jit
def pages_then_rows(q, cache, table, out, pages, blocks):
    """Two loops over tiles of one shape, of which only the first is paged."""
    i, j = tl.arange(0, 64), tl.arange(0, 64)[None, :]
    queries, total = tl.load(q + i[:, None] * 64 + j), tl.zeros((64, 64), tl.float32)
    for first in range(0, pages * 16, 64):
        offsets = tl.load(table + (first + i) // 16) * 1024 + (first + i) % 16 * 64
        total = tl.dot(queries, tl.load(cache + offsets[:, None] + j), total)
    for block in range(blocks):
        total = tl.dot(queries, tl.load(cache + (block * 64 + i[:, None]) * 64 + j), total)
    tl.store(out + i[:, None] * 64 + j, total)
