"""Keys in shuffled pages. They are small integers, so every sum is exact. Hidden rows hold NaN."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal


def check(run, page, start, end, row_stride=128, rows=64, index=np.int32, **options):
    rng = np.random.default_rng(end)
    q, keys = (rng.integers(-2, 3, (count, 64)).astype(np.float16) for count in (rows, end))
    table = rng.permutation(768 // page).astype(index)
    cache = np.full((len(table), page, 128), np.nan, np.float16)
    slots, n = cache[:, ::np.sign(row_stride)], np.arange(start, end)
    slots[table[n // page], n % page, :64] = keys[n]
    out = np.zeros((rows, 64), np.float32)
    first = cache.reshape(-1)[(page - 1) * 128 if row_stride < 0 else 0:]
    run("page_kernels:weighted_keys", q, first, table, out, start, end, page * 128, row_stride, PAGE=page, BM=rows, **options)
    seen = keys[n].astype(float)
    assert_array_equal(out, np.maximum(q @ seen.T, 0) @ seen, f"from {start} to {end}")


@pytest.mark.parametrize("page, block", [(16, 64), (16, 32), (32, 128), (64, 64), (256, 64), (8, 64), (24, 64)])
def test_pages_of_any_size(run, page, block):
    for start, end in [(0, 256), (0, 201), (48, 53), (80, 330), (32, 32)]:
        check(run, page, start, end, BN=block, ALIGNED=True)


def test_both_ends_within_one_page(run):
    for start, end in [(35, 41), (3, 200)]:
        check(run, 16, start, end, BN=64, ALIGNED=False)


def test_an_entry_of_64_bits_for_each_key(run):
    check(run, 64, 0, 201, index=np.int64, BN=128, ALIGNED=True, MASKED=True)


def test_rows_that_run_backwards(run):
    check(run, 16, 16, 150, row_stride=-128, BN=64, ALIGNED=True)


@pytest.mark.parametrize("end", [0, 100, 256, 600])
def test_two_warp_groups_over_any_number_of_steps(run, end):
    check(run, 16, 0, end, rows=128, BN=128, ALIGNED=True, num_warps=8)


def test_a_paged_loop_before_a_plain_one(run):
    rng = np.random.default_rng(0)
    q, cache = (rng.integers(-2, 3, shape).astype(np.float16) for shape in ((64, 64), (20, 16, 64)))
    table, out = rng.permutation(20).astype(np.int32), np.zeros((64, 64), np.float32)
    run("page_kernels:pages_then_rows", q, cache, table, out, 20, 5)
    assert_array_equal(out, q.astype(float) @ (cache[table] + cache).reshape(5, 64, 64).sum(0))
