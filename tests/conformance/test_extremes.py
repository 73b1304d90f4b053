"""No rewrite changes more than rounding, at any magnitude or bound."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal


def test_wrapped_rows_that_are_carried_to_a_later_iteration(run):
    run("extreme_kernels:wrapped_backwards", np.ones(300, np.float32), out := np.zeros(300, np.float32), 300, 256)
    assert_array_equal(out, [2] * 256 + [1] * 44)


@pytest.mark.parametrize("start", [-5, 3])
def test_an_unsigned_remainder_of_a_negative_index(run, start):
    out = np.zeros(64, np.float32)
    run("extreme_kernels:unsigned_ring", np.arange(128, dtype=np.float32), out, start, 128, 64)
    assert_array_equal(out, (start + np.arange(64)) % 128)


def far_bounds(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return [(2, high), (low, high), (high - 100, 0), (high - 100, high), (high - 300, low), (low, low + 7)]


@pytest.mark.parametrize("dtype, loaded, inclusive, widens", [
    (np.int32, False, False, False), (np.int32, True, True, False), (np.int32, True, False, True),
    (np.int64, True, True, False), (np.int64, True, False, False),
])
def test_a_mask_near_the_ends_of_its_type(run, dtype, loaded, inclusive, widens):
    for start, end in far_bounds(dtype):
        out, bounds = np.zeros(256, np.float32), np.array([start, end], dtype)
        run("extreme_kernels:masked_copy", np.ones(256, np.float32), out, bounds if loaded else None, start, end, 256,
            inclusive, widens)
        position = bounds[0] + np.arange(256, dtype=dtype)
        assert_array_equal(out, np.where(position <= end if inclusive else position < end, 1, -1), f"{start}, {end}")


def test_a_mask_up_to_the_largest_int64(run):
    run("extreme_kernels:masked_copy", np.ones(256, np.float32), out := np.zeros(256, np.float32), None, 0, 2**63 - 1, 256,
        True, True)
    assert_array_equal(out, 1)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_a_mask_that_wraps_is_not_skipped(run, dtype):
    out, bounds = np.zeros((64, 64), np.float32), np.array([np.iinfo(dtype).max - 9, 0], dtype)
    run("extreme_kernels:masked_scores", np.ones((64, 64), np.float16), bounds, out, 2)
    assert_array_equal(out, np.tile([64] * 10 + [-1] * 54, (64, 1)))


@pytest.mark.beyond_triton
@pytest.mark.parametrize("folded, reassociate", [(False, False), (False, True), (True, False), (True, True)])
def test_softmax_at_any_scale(run, folded, reassociate):
    q, k, v = np.random.default_rng(0).normal(size=(3, 64, 64)).astype(np.float16)
    scores = q.astype(float) @ k.astype(float)
    for largest in (2.0**20, 2.0**28, 1e38, 2.0**31 if folded else -(2.0**28)):
        scale = float(largest / abs(scores).max())
        run("extreme_kernels:attend", q, k, v, out := np.zeros((64, 64), np.float32), scale, 64, folded,
            reassociate=reassociate)
        assert_allclose(out, v[(scores * scale).argmax(1)], atol=1e-2)


@pytest.mark.beyond_triton
@pytest.mark.parametrize("lift, base, both", [(128.0, 2, False), (256.0, np.e, False), (128.0, 2, True), (448.0, 2, False),
                                              (-4.0, 2, False)])
def test_weights_that_are_lifted(run, lift, base, both):
    q, k = np.random.default_rng(0).integers(-3, 4, (2, 64, 64)).astype(np.float16)
    for scale in (0.125, -0.125, 4.0, 2.0**30):
        run("extreme_kernels:lifted", q, k, out := np.zeros((2, 64, 64), np.float32), scale, lift, bool(base == 2), both)
        x = np.where(np.tri(64), q.astype(float) @ k.astype(float) * scale, -np.inf)
        p = base ** (x - x.max(1, keepdims=True))
        assert_allclose(out, [lift * p, both * p], 1e-4, 1e-30)


def online(run, q, k, first_row, scale, fill, adds):
    total, peak = np.zeros((2, 64), np.float32)
    run("extreme_kernels:online", q, k, total, peak, first_row, len(k), scale, fill, adds)
    return total, peak


@pytest.mark.beyond_triton
@pytest.mark.parametrize("adds", [False, True])
def test_an_online_softmax_with_any_fill_and_scale(run, adds):
    q, k = np.split(np.random.default_rng(1).integers(-3, 4, (192, 64)).astype(np.float16), [64])
    seen = np.arange(128) <= np.arange(64)[:, None] - 8
    for scale, fill in [(0.125, -np.inf), (0.1, -1e30), (1e-3, -3e38), (0.125, -2.0), (-0.3, -1e9), (0.0, -1e9),
                        (2.0**30, -np.inf), (2.0**70, -1e30)]:
        x = (q.astype(np.float32) @ k.astype(np.float32).T) * np.float32(scale)
        x = np.where(seen, x, x + np.float32(fill) if adds else np.float32(fill))
        expected = np.maximum(x.max(1), np.float32(-3e38))
        total, peak = online(run, q, k, -8, scale, fill, adds)
        assert_allclose(peak, expected, rtol=3e-7, atol=1e-6, err_msg=f"{scale}, {fill}")
        assert_allclose(total, np.exp(x.astype(float) - expected[:, None]).sum(1), rtol=1e-4, err_msg=f"{scale}, {fill}")


@pytest.mark.beyond_triton
@pytest.mark.parametrize("fill", [-np.inf, -1e30])
def test_a_rows_softmax_ignores_its_place_and_its_neighbours(run, fill):
    q, k = np.split(np.random.default_rng(2).normal(size=(256, 64)).astype(np.float16), [64])
    # The same position is the first of a block that the mask cuts, and one among huge rows in a block that it shows whole.
    others = q * np.float16(3000)
    others[20] = q[60]
    assert online(run, q, k, 30, 0.11, fill, False)[0][60] == online(run, others, k, 70, 0.11, fill, False)[0][20]


def test_the_lowest_fill_is_still_above_minus_infinity(run):
    out = np.zeros((64, 64), np.float32)
    run("extreme_kernels:two_masks", np.zeros((64, 64), np.float16), out, 0.125, float(np.finfo(np.float32).min))
    assert_array_equal(out[:8], np.tri(8, 64))


@pytest.mark.beyond_triton
@pytest.mark.parametrize("axis", [0, 1])
def test_fusion_does_not_overflow_an_exponential(run, axis):
    x = np.random.default_rng(3).normal(size=(2, 32, 32)).astype(np.float32) * np.float32(1e10)
    run("extreme_kernels:two_passes", x, out := np.zeros_like(x), 1 / 0.7, 2, axis)
    assert_array_equal(out, x == x.max((0, 1 + axis), keepdims=True))


@pytest.mark.beyond_triton
@pytest.mark.parametrize("seed", range(3))
def test_fusion_does_not_reach_into_a_scaled_maximum(run, seed):
    x = np.random.default_rng(seed).normal(size=256).astype(np.float32) * np.float32(1e10)
    run("extreme_kernels:scaled_peak", x, out := np.zeros_like(x), 1 / 0.7, 256)
    assert_array_equal(out, x == x.max())


def test_a_running_sum_with_an_infinite_factor(run):
    x, out = np.ones((2, 512), np.float32), np.zeros(1, np.float32)
    run("extreme_kernels:decayed_sum", x, np.float32([np.inf, 1]), out, 2, 512)
    assert out[0] == np.inf


@pytest.mark.parametrize("dtype, large", [(np.float16, 500), (ml_dtypes.bfloat16, 1e37), (np.float32, 1e37), (np.float64, 1e307)])
def test_a_running_sum_whose_blocks_cancel(run, dtype, large):
    x, out = np.zeros((200, 512), dtype), np.ones(1, dtype)
    x[:, 0], x[:, 300] = large, -large
    run("extreme_kernels:running_sum", x, out, 200, 512)
    assert out[0] == 0


def test_equal_rows_have_equal_sums(run):
    for seed in range(3):
        x, out = np.tile(np.random.default_rng(seed).normal(size=2047).astype(np.float32), (8, 1)), np.zeros(8, np.float32)
        run("extreme_kernels:row_sums", x, out, 2047, 2048, grid=(8,))
        assert_array_equal(out, out[0])


@pytest.mark.parametrize("fuses, expected", [(True, 2.0**-26), (False, 0)])
def test_fusion_can_be_turned_off(run, fuses, expected):
    x = np.float32([1 + 2.0**-13, 1 + 2.0**-13, -1 - 2.0**-12])
    run("extreme_kernels:multiply_add", x, enable_fp_fusion=fuses)
    assert x[0] == expected


def fp8_error(run, form):
    a, b = np.random.default_rng(0).random((2, 64, 2048)).astype(ml_dtypes.float8_e4m3fn)
    run("extreme_kernels:fp8_product", a, b, c := np.zeros((64, 64), np.float32), 2048, form)
    expected = a.astype(float) @ b.astype(float).T
    return np.linalg.norm(c - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("form, bound", [("added", 1e-3), (128, 1e-3), (32, 8e-5), (0, 8e-5)])
def test_products_of_fp8_are_added_as_precisely_as_the_source_asks(run, form, bound):
    assert fp8_error(run, form) < bound


def test_the_simulator_has_hoppers_short_accumulator(run, backend):
    if backend in ("gpu", "triton"):
        pytest.skip("it depends on the card")
    assert (fp8_error(run, None) > 5e-3) == (backend in ("sm_89", "sm_90a"))


def test_the_smallest_e5m2_survives_a_product(run):
    a = np.full((64, 64), 2.0**-16, ml_dtypes.float8_e5m2)
    run("extreme_kernels:square", a, np.ones_like(a), c := np.zeros((64, 64), np.float32))
    assert_array_equal(c, 2.0**-10)


def test_the_simulator_flushes_subnormal_halves_as_gfx90a_does(run, backend):
    if backend in ("gpu", "triton"):
        pytest.skip("it depends on the card")
    a = np.full((64, 64), 2.0**-16, np.float16)
    run("extreme_kernels:square", a, np.ones_like(a), c := np.ones((64, 64), np.float32))
    assert_array_equal(c, 0 if backend == "gfx90a" else 2.0**-10)


def test_a_chain_of_products_fits_shared_memory(run):
    a = np.ones((9, 128, 64), np.float16)
    run("extreme_kernels:nine_taps", a, a, c := np.zeros((128, 128), np.float32))
    assert_array_equal(c, 9 * 64)


@pytest.mark.beyond_triton
@pytest.mark.parametrize("name", ["größe", "_", "WARP_SZ"])
def test_any_name_can_be_a_kernels(run, name):
    run(f"extreme_kernels:{name}", x := np.zeros(1, np.int32))
    assert x[0] == 1
