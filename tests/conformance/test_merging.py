"""Merged, every result has the same bits as with `merge_programs=False`, and that result is NumPy's.

The simulator merges from six groups on, and these grids have more. On a GPU `GROWTH` makes them fill it.
tests/python/test_merged_code.py shows that these kernels are merged at all.
"""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_serving import attend, blank, cdiv, f16, f32, fp8, integers, normal, page_table, powers, scaled_product, wide

pytestmark = [pytest.mark.beyond_triton, pytest.mark.filterwarnings("ignore:.*has no instructions for float8"),
              pytest.mark.filterwarnings("ignore:invalid value")]
GROWTH = 48


@pytest.fixture
def growth(backend):
    return GROWTH if backend == "gpu" else 1


@pytest.fixture
def both(run):
    """Runs a kernel unmerged on copies of its arrays, and then merged. NaNs need only be in the same places."""
    def run_both(name, *args, **options):
        copies = [each.copy() if isinstance(each, np.ndarray) else each for each in args]
        run(name, *copies, merge_programs=False, **options)
        run(name, *args, **options)
        for got, want in zip(args, copies):
            if isinstance(got, np.ndarray):
                assert np.where(got != got, 0, got).tobytes() == np.where(want != want, 0, want).tobytes()
                assert_array_equal(got != got, want != want)

    return run_both


@pytest.mark.parametrize("order, m, n, dtype", [
    ("grid", 290, 70, f16), ("grid", 780, 32, f32), ("rows", 90, 256, ml_dtypes.bfloat16), ("rows", 90, 288, f16),
    ("groups", 250, 96, f16), ("groups", 190, 128, f16), ("grid", 290, 200, f16), ("groups", 380, 256, f16),
    ("tall groups", 500, 256, ml_dtypes.bfloat16), ("tall groups", 380, 256, f16)])
def test_products(both, growth, order, m, n, dtype):
    rng, m, k = np.random.default_rng(m), m + 1536 * (growth // 4), 80
    a, b, bias, c = normal(rng, m, k).astype(dtype), normal(rng, k, n).astype(dtype), powers(rng, n), blank(m + 1, n, dtype=f32)
    grid = (cdiv(m, 32), cdiv(n, 32))
    both("merge_kernels:gemm", a, b, c, bias, m, n, k, order, 32, 32, 32, grid=grid if order == "grid" else (grid[0] * grid[1],))
    assert_allclose(c[:m], wide(a) @ wide(b) * 0.3 + bias, atol=1e-4)
    assert np.isnan(c[m]).all()


@pytest.mark.parametrize("rows, columns, m, n", [(64, 64, 500, 512), (64, 128, 250, 1024)])
def test_products_of_middling_tiles(both, growth, rows, columns, m, n):
    rng, m, k = np.random.default_rng(m), m + 512 * (growth // 4), 48
    a, b, bias, c = integers(rng, m, k), integers(rng, k, n), powers(rng, n), blank(m, n, dtype=f32)
    order = "groups" if rows == columns else "rows"
    both("merge_kernels:gemm", a, b, c, bias, m, n, k, order, rows, columns, 32, grid=(cdiv(m, rows) * n // columns,))
    assert_allclose(c, wide(a) @ wide(b) * 0.3 + bias, atol=1e-4)


@pytest.mark.parametrize("start, end", [(0, 0), (0, 32), (0, 64), (0, 65), (32, 200), (96, 50), (7, 135)])
def test_steps_that_are_taken_together(both, growth, start, end):
    rng, programs = np.random.default_rng(end), 48 * growth
    q, k, v = (normal(rng, rows, 32) for rows in (programs * 16, 256, 256))
    out = blank(programs * 16, 32, dtype=f32)
    both("merge_kernels:walks", q, k, v, out, start, end, 32, 16, 32, grid=(programs,))
    seen = slice(0, max(cdiv(end - start, 32), 0) * 32)
    assert_allclose(out, attend(q, k[seen], v[start:][seen], 1.0)[0] if end > start else np.nan * out, atol=1e-2)


@pytest.mark.parametrize("backwards, poisoned, options", [
    (False, None, {}), (True, None, {}), (False, 100, {}), (False, None, {"reassociate": False}), (True, 70, {"num_warps": 8})])
def test_loops_that_end_apart(both, growth, backwards, poisoned, options):
    rng, heads, length = np.random.default_rng(1), 3 * growth, 170
    q, k, v = (normal(rng, heads, length, 32) for _ in range(3))
    want = [attend(*each, 0.2, causal=True) for each in zip(q, k, v)]
    clean = length
    if poisoned:  # it spoils the programs whose loops reach its step, and no others
        v[:, poisoned, 3], clean = np.nan, poisoned // 32 * 32
    out, lse = blank(heads, length, 32, dtype=f32), blank(heads, length, dtype=f32)
    both("merge_kernels:causal", q, k, v, out, lse, length, 0.2, 32, 16, 32, backwards, grid=(cdiv(length, 16), heads), **options)
    assert_allclose(out[:, :clean], [each[0][:clean] for each in want], atol=3e-3)
    assert_allclose(lse, [each[1] for each in want], atol=1e-4)
    assert np.isnan(out[:, clean:, 3]).all()


@pytest.mark.parametrize("behind, ahead, poisoned", [(70, 16, None), (0, 16, None), (0, 1, None), (0, -8, None), (40, 40, 300)])
def test_loops_that_start_apart(both, growth, behind, ahead, poisoned):
    rng, length = np.random.default_rng(behind), 800 * growth
    q, k, v = (normal(rng, length, 32) for _ in range(3))
    if poisoned:
        v[poisoned, 3] = np.nan
    out = blank(length, 32, dtype=f32)
    both("merge_kernels:window", q, k, v, out, length, behind, ahead, 32, 16, 32, grid=(length // 16,))
    for first in range(0, length, 16):
        seen = slice(max(first - behind, 0) // 32 * 32, cdiv(max(min(first + ahead, length), 0), 32) * 32)
        want = attend(q[first:first + 16], k[seen], v[seen], 1.0)[0] if len(k[seen]) else np.nan
        assert_allclose(out[first:first + 16], want, atol=1e-2)


@pytest.mark.parametrize("first, step, period, odd", [
    (0, 2, 101, None), (100, -2, 101, None), (5, 37, 90, None), (40, 0, 50, None), (0, 2, 101, "key"), (0, 2, 101, "value"),
    (0, 2, 101, "query")])
def test_masks_that_differ(both, growth, first, step, period, odd):
    rng, programs = np.random.default_rng(2), 45 * growth
    first += period * programs
    q, k, v = integers(rng, programs * 16, 16), integers(rng, period, 16), integers(rng, period, 16)
    if odd:
        {"key": k, "value": v, "query": q}[odd][41, 5] = np.inf if odd == "query" else np.nan
    out, sums = blank(programs * 16, 16, dtype=f32), blank(programs * 16, dtype=f32)
    both("merge_kernels:prefixes", q, k, v, out, sums, first, step, period, 16, 16, 32, grid=(programs,))
    for program in range(programs):
        length, rows = (first + program * step) % period, slice(16 * program, 16 * program + 16)
        keys, values = (np.pad(wide(each[:length]), ((0, -length % 32), (0, 0))) for each in (k, v))
        scores = (wide(q[rows])[:, None] * keys).sum(2) + 1
        assert_array_equal(sums[rows], scores.sum(1))
        assert_array_equal(out[rows], (scores[:, :, None] * values).sum(1))


@pytest.mark.parametrize("scale", [-2.0, np.inf, np.nan])
def test_masked_keys_that_are_scaled(both, growth, scale):
    rng, programs = np.random.default_rng(7), 45 * growth
    q, k, v = integers(rng, programs * 16, 16), integers(rng, 101, 16), integers(rng, 101, 16)
    out, sums = blank(programs * 16, 16, dtype=f32), blank(programs * 16, dtype=f32)
    both("merge_kernels:prefixes", q, k, v, out, sums, 0, 2, 101, 16, 16, 32, scale, grid=(programs,))
    for program in range(programs):
        length, rows = program * 2 % 101, slice(16 * program, 16 * program + 16)
        keys = np.pad(wide(k[:length]), ((0, -length % 32), (0, 0))) * scale
        assert_array_equal(sums[rows], ((wide(q[rows])[:, None] * keys).sum(2) + 1).sum(1))


@pytest.mark.parametrize("spare", [0, 1, 11])
def test_scalars_atomics_and_an_early_return(both, growth, spare):
    rng, programs = np.random.default_rng(3), 53 * growth
    limit = programs - spare
    a, b, factors = integers(rng, limit * 16, 64), integers(rng, 64, 32), powers(rng, limit)
    c, marks, visits = np.zeros((24, 32), f32), np.full(programs, -1, np.int32), np.zeros(1, np.int32)
    both("merge_kernels:tallies", a, b, c, factors, marks, visits, 64, limit, 16, 32, 32, grid=(programs,))
    want = np.zeros((24, 32))
    np.add.at(want, np.arange(limit * 16) % 24, wide(a) @ wide(b) * factors.repeat(16)[:, None])
    assert_array_equal(c, want)
    assert marks.tolist() == [*range(0, 3 * limit, 3), *[-1] * spare] and visits == limit


@pytest.mark.parametrize("seed, size", [(0, 32), (1, 128), (2, 256)])
def test_a_mixed_batch_of_pages(both, growth, seed, size):
    """Prefills among decoding and empty sequences. What no sequence owns is NaN, and so is one sequence's late value."""
    rng = np.random.default_rng(seed)
    new = np.tile(rng.permutation([*rng.integers(5, 50, 2), 0, 0, *[1] * 9]), growth)
    lengths = new + rng.integers(0, 40, len(new))
    table, pages, slots = page_table(rng, lengths, 16)
    keys, values = blank(pages * 16, 2, size), blank(pages * 16, 2, size)
    for own in slots:
        keys[own], values[own] = normal(rng, len(own), 2, size), normal(rng, len(own), 2, size)
    starts, q = np.int32([0, *np.cumsum(new)]), normal(rng, new.sum(), 8, size)
    want = np.stack([np.concatenate([attend(q[start:end, head], keys[own, head // 4], values[own, head // 4], 0.2, True)[0]
                                     for start, end, own in zip(starts, starts[1:], slots) if end > start])
                     for head in range(8)], 1)
    longest = new.argmax()
    values[slots[longest][-1], 0, 0] = np.nan
    want[starts[longest] + (new[longest] - 1) // 4 * 4:starts[longest + 1], :4, 0] = np.nan
    out = blank(*q.shape, dtype=f32)
    both("serving_kernels:paged_attention", q, keys, values, out, table, starts, np.int32(lengths), len(new), table.shape[1], 0.2,
         2, 4, size, 16, 16, 32, grid=(len(q) // 4 + len(new), 2))
    assert_allclose(out, want, atol=3e-3)


def test_heads_that_share_a_latent_cache(both, growth):
    rng, heads, lengths = np.random.default_rng(4), 120, [70, 1, 33] * growth
    table, pages, slots = page_table(rng, lengths, 16)
    cache, q = blank(pages * 16, 80), normal(rng, len(lengths), heads, 80)
    for own in slots:
        cache[own] = normal(rng, len(own), 80)
    out, lse = blank(len(lengths), heads, 2, 64, dtype=f32), blank(len(lengths), heads, 2, dtype=f32)
    both("serving_kernels:latent_decode", q, cache, out, lse, table, np.int32(lengths), heads, table.shape[1], 0.1,
         64, 16, 16, 2, 16, 32, grid=(len(lengths), 8, 2))
    for sequence, own in enumerate(slots):
        first = cache[own[:cdiv(len(own), 2)]]
        assert_allclose(out[sequence, :, 0], attend(q[sequence], first, first[:, :64], 0.1)[0], atol=3e-3)


def test_block_scales(both, growth):
    rng, m, n = np.random.default_rng(5), 120, 256 * growth + 128
    a, b = integers(rng, m, 256, dtype=fp8), integers(rng, n, 256, dtype=fp8)
    a_scales, b_scales, out = rng.random((m, 2), f32), rng.random((cdiv(n, 96), 2), f32), blank(m, n, dtype=f32)
    both("serving_kernels:block_scaled", a, b, out, a_scales, b_scales, m, n, 256, 96, 128, 16, 64, 128, grid=(8 * n // 64,))
    assert_allclose(out, scaled_product(a, b, a_scales, b_scales, 96, 128), atol=1e-4)


def test_packed_weights(both, growth):
    rng, m, n = np.random.default_rng(6), 20, 800 * growth
    a, scales, out = normal(rng, m, 64), normal(rng, 2, n), blank(m, n, dtype=f32)
    weights, zeros = rng.integers(0, 16, (64, n)), rng.integers(0, 16, (2, n))

    def pack(values):
        return (values.reshape(len(values), -1, 8) << [0, 16, 4, 20, 8, 24, 12, 28]).sum(2).astype(np.uint32).view(np.int32)

    both("serving_kernels:packed_gemm", a, pack(weights), pack(zeros), scales, out, m, n, 64, 32, 64, 32, 32, grid=(1, n // 32))
    assert_allclose(out, wide(a) @ wide((weights - zeros.repeat(32, 0)).astype(f16) * scales.repeat(32, 0)), atol=1e-3)
