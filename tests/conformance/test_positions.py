"""Arithmetic on positions that the compiler narrows or shares."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal


@pytest.mark.parametrize("block, end", [(0, 7), (3, 3), (-1, -9), (2**27, 2**32 + 5), (2**27, 5), (2**58 - 1, -2**63),
                                        (-2**58, 2**63 - 1), (2**58 - 1, 2**63 - 4)])
def test_wide_positions_compare_as_wide_integers(run, block, end):
    out, bounds = np.zeros((32, 32), np.int32), np.array([block, end], np.int64)
    index, ends = bounds[:1] * 32 + np.arange(32), bounds[1:]
    run("position_kernels:compared", out, bounds)
    assert_array_equal(out, (index[:, None] <= index) + 2 * (index < ends)[:, None] + 4 * (index == ends)
                       + 8 * (ends * 32 > index))


@pytest.mark.parametrize("use", ["mask", "difference", "remainder"])
def test_a_promised_multiple_covers_only_the_start_of_a_run(run, use):
    place = np.arange(256)
    x = (place + 1).astype(np.int32)
    want = {"mask": np.where(place % 32 < 16, x, -x), "difference": x + place - place % 8, "remainder": x + place}[use]
    run("position_kernels:hinted", x, 512, USE=use)
    assert_array_equal(x, want)


@pytest.mark.filterwarnings("ignore:.*converted in software")
def test_the_maximum_of_fp8_may_be_infinite(run):
    x = np.array([[1, np.inf, 2, np.inf], [-np.inf] * 4]).astype(ml_dtypes.float8_e5m2)
    best, index = np.zeros(2, np.float32), np.zeros(2, np.int32)
    run("position_kernels:largest", x, best, index)
    assert_array_equal(best, [np.inf, -np.inf])
    assert_array_equal(index, [1, 0])
