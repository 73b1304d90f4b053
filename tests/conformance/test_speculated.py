"""A softmax that tries each step without its maximum, against float64."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.beyond_triton

TYPES = [np.float16, ml_dtypes.bfloat16]
LENGTH = 384


def inputs(dtype):
    """The first 32 rows are calm. In each later one the scores leap once, by a height and at a key of its own."""
    rng = np.random.default_rng(0)
    q, k, v = (rng.standard_normal(shape).astype(dtype) for shape in ((64, 16), (LENGTH, 16), (LENGTH, 64)))
    bias = np.zeros((64, LENGTH), np.float32)
    bias[np.arange(32, 64), rng.integers(64, LENGTH, 32)] = np.geomspace(8, 1600, 32)
    return q, k, v, bias


def attend(run, form, q, k, v, bias, scale=0.25):
    results = np.ones((64, 64), np.float32), np.ones(64, np.float32)
    run("speculated_kernels:attend", q, k, v, bias, *results, LENGTH, scale, FORM=form)
    return results


def check(run, form, q, k, v, bias, scale=0.25):
    out, level = attend(run, form, q, k, v, bias, scale)
    x, v = (q.astype(float) @ k.astype(float).T + bias) * scale, v.astype(float)
    p = np.exp(x - x.max(1, keepdims=True))
    assert_allclose(level, x.max(1) + np.log(p.sum(1)), 1e-6, 1e-4)
    p /= p.sum(1, keepdims=True)
    assert (np.abs(out - p @ v) <= 2**-7 * (p @ np.abs(v))).all()


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("form", ["plain", "base 2", "scaled maximum", "guarded", "two loops", "if positive", "floor"])
def test_scores_that_leap(run, form, dtype):
    check(run, form, *inputs(dtype))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("rate", [0.02, 0.1, 0.3, -0.3])
def test_scores_that_keep_rising_or_falling(run, dtype, rate):
    q, k, v, bias = inputs(dtype)
    check(run, "plain", q, k, v, bias * 0 + np.float32(rate) * np.arange(LENGTH, dtype=np.float32))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("size", [1000, 2**20, -2**20, 2**40, -1e30])
def test_huge_scores(run, backend, dtype, size):
    if (backend, dtype) == ("gfx90a", np.float16):
        pytest.skip("its matrix unit flushes the subnormal weights")
    q, k, v, bias = inputs(dtype)
    check(run, "plain", 0 * q, k, v, np.float32(size) + 4 * np.round(bias / 4))


def test_values_near_the_largest_float_do_not_overflow(run):
    q, k, v, bias = inputs(ml_dtypes.bfloat16)
    bias[:] = 0
    bias[:, 200], v[200] = 30, 1e38
    check(run, "plain", 0 * q, k, v, bias)


def test_a_negative_scale_leaves_fp16_weights_no_room(run):
    q, k, v, bias = inputs(np.float16)
    bias[:] = 0
    bias[:, 64:128], bias[:, 70] = -2, -12
    check(run, "scaled maximum", 0 * q, k, v, bias, scale=-1.0)


@pytest.mark.parametrize("dtype", TYPES)
def test_rows_that_see_nothing_at_first_or_at_all(run, dtype):
    q, k, v, bias = inputs(dtype)
    bias[np.arange(LENGTH) < 5 * np.arange(64)[:, None]] = -np.inf
    check(run, "guarded", q, k, v, bias)
    bias[3] = -np.inf
    out, level = attend(run, "guarded", q, k, v, bias)
    assert not out[3].any() and level[3] == -np.inf and np.isfinite(out).all()


def test_a_promised_reference_keeps_its_sums_in_step(run):
    q, k, v, bias = inputs(ml_dtypes.bfloat16)
    check(run, "promised", q, k, v, bias.clip(0, 100))


@pytest.mark.parametrize("form, divisor", [("maximum", 4), ("tiny maximum", 2**32)])
def test_a_stored_maximum_is_the_true_one(run, form, divisor):
    q, k, v, bias = inputs(ml_dtypes.bfloat16)
    assert_array_equal(attend(run, form, 0 * q, k, v, bias)[1], bias.max(1) / divisor)


@pytest.mark.parametrize("form", ["or maximum", "or one"])
def test_a_row_with_a_nan_gives_its_true_maximum(run, form):
    q, k, v, bias = inputs(ml_dtypes.bfloat16)
    bias[3, 100], bias[3, 200] = 8, np.nan
    assert attend(run, form, 0 * q, k, v, bias)[1][3] == 2


@pytest.mark.parametrize("dtype", TYPES)
def test_a_nan_does_not_spoil_a_sinks_weight(run, dtype):
    q, k, v, bias = inputs(dtype)
    bias[3, 100], bias[3, 200] = 2, np.nan
    shares = np.ones(64, np.float32)
    run("speculated_kernels:sink_share", 0 * q, k, v, bias, np.ones((64, 64), np.float32), shares, LENGTH)
    assert_allclose(shares[2:4], [1 / (LENGTH + 1), np.exp(-2)], 1e-5)


@pytest.mark.parametrize("dtype", TYPES)
def test_weights_vanish_under_a_floor(run, dtype):
    q, k, v, bias = inputs(dtype)
    bias[3] = -4020
    out, level = attend(run, "floor", 0 * q, k, v, bias)
    assert not out[3].any() and level[3] == -np.inf


def test_fp16_weights_do_not_take_over_a_bfloat16_reference(run):
    q, k, v, bias = inputs(ml_dtypes.bfloat16)
    bias[:], v[:] = 0, 0
    bias[:, 0], v[LENGTH // 2:] = 37, 1
    check(run, "two types", 0 * q, k, v, bias)


@pytest.mark.parametrize("dtype", TYPES)
def test_the_maxima_of_two_loops_do_not_cancel(run, dtype):
    q, k, v, bias = inputs(dtype)
    bias = np.round(bias)
    assert_array_equal(attend(run, "rise", 0 * q, k, v, bias)[1], (bias.max(1) - bias[:, :LENGTH // 2].max(1)) / 4)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("form", ["plain", "base 2", "guarded"])
def test_a_row_has_the_same_bits_from_a_quick_step_as_from_a_whole_one(run, form, dtype):
    q, k, v, calm = inputs(dtype)
    restless = calm.copy()
    restless[1::2] = np.arange(LENGTH)
    for got, want in zip(attend(run, form, q, k, v, restless, 0.3), attend(run, form, q, k, v, calm, 0.3)):
        assert_array_equal(got[::2], want[::2])
