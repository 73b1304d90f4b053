"""A softmax whose reference lags its maximum, against float64."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

TYPES = [np.float16, ml_dtypes.bfloat16]
LENGTH = 96


def inputs(dtype):
    """Each row's scores rise or fall at a rate of its own, so references move in different steps."""
    rng = np.random.default_rng(0)
    q, k, v = (rng.standard_normal(shape).astype(dtype) for shape in ((64, 16), (LENGTH, 16), (LENGTH, 128)))
    return q, k, v, (np.linspace(-1, 3, 64)[:, None] * np.arange(LENGTH)).astype(np.float32)


def attend(run, form, q, k, v, bias, scale=0.25, length=LENGTH):
    results = np.ones((64, 128), np.float32), np.ones(64, np.float32), np.ones(64, np.float32)
    run("lag_kernels:attend", q, k, v, bias, *results, length, scale, FORM=form)
    return results


def check(run, form, q, k, v, bias, scale=0.25):
    acc, peak, total = attend(run, form, q, k, v, bias, scale)
    s, v = q.astype(float) @ k.astype(float).T + bias, v.astype(float)
    want = (s.reshape(64, -1, 16).max(2) * scale if form == "scaled maximum" else s * scale).max(1)
    p = np.exp(s * scale - want[:, None])
    assert_allclose(peak, want, 1e-5, 1e-5)
    assert_allclose(total, p.sum(1), 1e-3)
    assert (np.abs(acc - p @ v) <= 2**-7 * (p @ np.abs(v))).all()


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("form", ["plain", "scaled maximum", "carried guard", "local guard"])
def test_the_sums_end_on_the_scale_of_the_maximum(run, form, dtype):
    check(run, form, *inputs(dtype))


@pytest.mark.parametrize("dtype", TYPES)
def test_rows_that_see_nothing_at_first(run, dtype):
    q, k, v, bias = inputs(dtype)
    bias[np.arange(LENGTH) < np.arange(64)[:, None]] = -np.inf
    check(run, "local guard", q, k, v, bias)


def test_weights_far_below_a_guard_do_not_vanish(run):
    q, k, v, _ = inputs(ml_dtypes.bfloat16)
    bias = np.full((64, LENGTH), -86, np.float32)
    bias[:, :16] = -np.inf
    _, peak, total = attend(run, "carried guard", 0 * q, k, v, bias, scale=1.0)
    assert_allclose(total * np.exp(peak.astype(float)), (LENGTH - 16) * np.exp(-86), 1e-3)


def test_values_near_the_largest_float_do_not_overflow(run):
    q, k, v, _ = inputs(ml_dtypes.bfloat16)
    bias = np.zeros((64, LENGTH), np.float32)
    bias[:, 40], v[40] = 10, 1e38
    check(run, "plain", 0 * q, k, v, bias)


def test_a_negative_scale_leaves_fp16_weights_no_room(run):
    """The maximum of the second step is 2 above the first's, and one of its weights is e**10."""
    q, k, v, _ = inputs(np.float16)
    bias = np.zeros((64, LENGTH), np.float32)
    bias[:, 16:32], bias[:, 20] = -2, -12
    check(run, "scaled maximum", 0 * q, k, v, bias, scale=-1.0)


def test_no_step(run):
    acc, peak, total = attend(run, "plain", *inputs(np.float16), length=0)
    assert not acc.any() and not total.any() and (peak == -np.inf).all()


@pytest.mark.parametrize("dtype", TYPES)
def test_a_row_does_not_notice_its_neighbours(run, dtype):
    q, k, v, bias = inputs(dtype)
    calm = bias.copy()
    calm[1::2] = 0
    for got, want in zip(attend(run, "plain", q, k, v, bias), attend(run, "plain", q, k, v, calm)):
        assert_array_equal(got[::2], want[::2])
