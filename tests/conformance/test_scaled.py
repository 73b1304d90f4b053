"""Products in microscaling formats, and products of float32 in parts of bfloat16."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

TYPES = {"e2m1": ml_dtypes.float4_e2m1fn, "e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2,
         "bf16": ml_dtypes.bfloat16, "fp16": np.float16}
beyond_triton = pytest.mark.beyond_triton
pytestmark = pytest.mark.filterwarnings("ignore:.*converted in software")


def operand(rng, format, rows, depth, block=32, float_scales=False):
    """Its elements as they are stored, its scales, and what the two mean. Any sum of products is exact."""
    values = (rng.choice([0, 0.5, 1, 1.5, 2, 3, 4, 6], (rows, depth)) * rng.choice([-1, 1], (rows, depth)))
    stored = values.astype(TYPES[format])
    if stored.itemsize == 1:
        stored = stored.view(np.uint8).copy()
    if format == "e2m1":
        stored = stored[:, 0::2] | stored[:, 1::2] << 4
    if block is None:
        return stored, None, values
    if float_scales:
        scales = rng.choice([0.5, 0.75, 1, 1.5, 2], (rows, depth // block)).astype(TYPES["e4m3"])
        return stored, scales, values * scales.astype(float).repeat(block, 1)
    scales = rng.integers(125, 129, (rows, depth // block), np.uint8)
    return stored, scales, values * (2.0 ** (scales - 127.0)).repeat(block, 1)


def check_product(run, a, b, m, n, bk, block=32, scaled=(True, True), float_scales=False, by_rows=True, steps=3, **options):
    rng = np.random.default_rng(m + n + bk)
    *left, x = operand(rng, a, m, steps * bk, block if scaled[0] else None, float_scales)
    *right, y = operand(rng, b, n, steps * bk, block if scaled[1] else None, float_scales)
    arrays = [None if array is None else array.copy("C" if by_rows else "F") for array in left + right]
    out = np.full((m, n), np.nan, np.float32)
    run("scaled_kernels:product", *arrays, out, steps, A=a, B=b, BLOCK=block, M=m, N=n, BK=bk, BY_ROWS=by_rows, **options)
    assert_array_equal(out, x @ y.T)


@pytest.mark.parametrize("a, b, m, n, bk, num_warps", [
    ("e2m1", "e2m1", 128, 64, 256, 4), ("e4m3", "e4m3", 128, 128, 128, 8), ("e4m3", "e2m1", 64, 64, 128, 4),
    ("e2m1", "e5m2", 16, 64, 256, 4), ("e5m2", "e4m3", 32, 32, 64, 1), ("e2m1", "e2m1", 16, 16, 64, 2),
])
def test_each_block_meets_its_own_scale(run, a, b, m, n, bk, num_warps):
    check_product(run, a, b, m, n, bk, num_warps=num_warps)


@pytest.mark.parametrize("a, b, m, n, bk, block, by_rows", [
    ("e4m3", "e2m1", 128, 128, 128, 32, True), ("e2m1", "e5m2", 128, 16, 64, 32, True),
    ("e2m1", "e2m1", 256, 128, 128, 32, True), ("e5m2", "e4m3", 128, 128, 128, 32, False),
    pytest.param("e2m1", "e2m1", 128, 256, 128, 16, True, marks=beyond_triton),
])
def test_tiles_that_fill_tensor_memory(run, backend, a, b, m, n, bk, block, by_rows):
    if backend.startswith("gfx") or backend in ("sm_80", "sm_90a"):
        pytest.skip("the smaller tiles above take the same paths")
    check_product(run, a, b, m, n, bk, block, by_rows=by_rows, steps=5, num_warps=8)


@beyond_triton
@pytest.mark.parametrize("a, b, m, n, bk", [("e2m1", "e2m1", 32, 32, 32), ("e4m3", "e2m1", 4, 2, 128)])
def test_a_tile_smaller_than_the_instruction(run, a, b, m, n, bk):
    check_product(run, a, b, m, n, bk)


@beyond_triton
@pytest.mark.parametrize("a, m, bk, block, float_scales", [
    ("e2m1", 128, 128, 16, True), ("e2m1", 16, 64, 16, True), ("e2m1", 32, 128, 32, True), ("e4m3", 32, 128, 16, False),
])
def test_scales_of_e4m3_and_blocks_of_16(run, a, m, bk, block, float_scales):
    check_product(run, a, "e2m1", m, 32, bk, block=block, float_scales=float_scales)


@pytest.mark.parametrize("a, b, scaled", [("e4m3", "e2m1", (False, True)), ("e2m1", "e5m2", (True, False)),
                                          ("bf16", "e2m1", (False, True)), ("e5m2", "bf16", (True, False)),
                                          ("e4m3", "fp16", (True, False))])
def test_an_operand_without_scales(run, a, b, scaled):
    check_product(run, a, b, 32, 64, 128, scaled=scaled)


@pytest.mark.parametrize("a, b", [("e4m3", "e2m1"), ("bf16", "e4m3")])
def test_operands_and_scales_that_lie_across_the_depth(run, a, b):
    check_product(run, a, b, 64, 64, 128, scaled=(a != "bf16", True), by_rows=False)


def test_bytes_that_hold_two_rows(run):
    rng = np.random.default_rng(0)
    (a, s, x), (b, t, y) = operand(rng, "e2m1", 32, 128), operand(rng, "e2m1", 64, 128)

    def across(packed):
        codes = np.stack([packed & 15, packed >> 4], 2).reshape(len(packed), -1)
        return codes[0::2] | codes[1::2] << 4

    run("scaled_kernels:packed_across", across(a), s, across(b), t, out := np.zeros((32, 64), np.float32), 32, 64, 128)
    assert_array_equal(out, x @ y.T)


@beyond_triton
def test_a_batch_of_scaled_products(run):
    rng = np.random.default_rng(1)
    (a, s, x), (b, t, y) = operand(rng, "e4m3", 64, 128), operand(rng, "e2m1", 64, 128)
    run("scaled_kernels:batched", a, s, b, t, out := np.zeros((64, 32), np.float32), 32, 128)
    assert_array_equal(out, np.vstack([x[:32] @ y[:32].T, x[32:] @ y[32:].T]))


def test_a_product_feeds_a_scaled_one(run):
    rng = np.random.default_rng(2)
    a, b = rng.integers(-3, 4, (64, 64)).astype(np.float16), np.eye(64, dtype=np.float16)[rng.permutation(64)]
    c, t, y = operand(rng, "e2m1", 64, 64)
    run("scaled_kernels:chained", a, b, c, t, out := np.zeros((64, 64), np.float32), 64, 129)
    assert_array_equal(out, 4 * a.astype(float) @ b @ y.T)


@beyond_triton
@pytest.mark.parametrize("left, right", [(0, 0), (3, 250)])
def test_a_scale_of_zero_is_the_smallest_and_not_none(run, left, right):
    rng = np.random.default_rng(3)
    (a, _, x), (b, _, y) = operand(rng, "e4m3", 64, 64, None), operand(rng, "e4m3", 64, 64, None)
    run("scaled_kernels:constant_scales", a, b, out := np.ones((64, 64), np.float32), 64, left, right)
    assert_array_equal(out, (x @ y.T * 2.0 ** (left + right - 254)).astype(np.float32))


@pytest.mark.parametrize("format", ["e2m1", pytest.param("bf16", marks=beyond_triton)])
def test_a_scale_of_255_spoils_only_its_own_row_or_column(run, format):
    rng = np.random.default_rng(4)
    (a, s, x), (b, t, y) = operand(rng, format, 32, 128), operand(rng, "e2m1", 32, 128)
    s[9, 2] = t[20, 1] = 255
    x[9] = y[20] = np.nan
    run("scaled_kernels:product", a, s, b, t, out := np.zeros((32, 32), np.float32), 1, format, "e2m1", 32, 32, 32, 128, True)
    assert_array_equal(out, x @ y.T)


@pytest.mark.parametrize("precision, bound", [("bf16x3", 2.0**-15), ("bf16x6", 2.0**-21)])
def test_parts_of_bfloat16_keep_their_share_of_the_bits(run, precision, bound):
    rng = np.random.default_rng(5)
    a, b, c = rng.uniform(0.5, 1, (3, 64, 64)).astype(np.float32)
    a[:8] *= 1e-30
    c[:8] = 0
    want = a.astype(float) @ b + c
    run("scaled_kernels:split_product", a.copy(), b.copy(), out := c.copy(), 64, precision)
    assert_allclose(out, want, rtol=bound)


@beyond_triton
@pytest.mark.parametrize("precision", ["bf16x3", "bf16x6"])
def test_parts_of_bfloat16_keep_the_largest_values_and_infinities(run, precision):
    a, b = np.zeros((32, 32), np.float32), np.full((32, 32), 0.75, np.float32)
    a[:4, 0] = np.finfo(np.float32).max, np.inf, -np.inf, np.nan
    run("scaled_kernels:split_product", a, b, out := np.zeros((32, 32), np.float32), 32, precision)
    assert_allclose(out, a[:, :1].repeat(32, 1) * 0.75, rtol=2.0**-14)
