import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.beyond_triton


def test_loops_and_branches_carry_an_aggregate(run):
    x = np.random.default_rng(0).integers(-9, 9, (6, 32)).astype(np.float32)
    chosen, out = np.array([1, 0, 0, 1, 1, 0], np.int32), np.zeros((2, 32), np.float32)
    run("aggregate_kernels:moments_of_chosen_rows", x, chosen, out, 6, WIDTH=32)
    assert_array_equal(out, [x[chosen == 1].sum(0), (x[chosen == 1] ** 2).sum(0)])


def test_fields_defaults_and_methods_are_inherited(run):
    x, out = np.arange(32, dtype=np.int32), np.zeros((3, 8), np.int32)
    run("aggregate_kernels:inherited", x, out)
    assert_array_equal(out, [x[:8], x[:16:2], x[1:25:3]])


def test_operators(run):
    re, im = np.random.default_rng(1).uniform(-1, 1, (2, 32)).astype(np.float32)
    z = c = re + 1j * im.astype(np.float64)
    for _ in range(3):
        z = 0.5 * z * z - c
    is_large = np.zeros(32, bool)
    run("aggregate_kernels:complex_steps", re, im, is_large, 3)
    assert_allclose(re + 1j * im, z, atol=1e-5)
    assert_array_equal(is_large, abs(z) > 1)
    assert 0 < is_large.sum() < 32


@pytest.mark.parametrize("second", [False, True])
def test_constructors_nesting_and_a_global_instance(run, second):
    x, out = np.arange(16, dtype=np.int32), np.zeros((2, 4), np.int32)
    run("aggregate_kernels:nested", x, out, second)
    sums = x.reshape(2, 2, 4)[int(second)].sum(0)
    assert_array_equal(out, [2 * sums, 8 * sums])


def test_with_enters_in_order_and_leaves_in_reverse(run):
    log, seen = np.zeros(1, np.int32), np.zeros(1, np.int32)
    run("aggregate_kernels:managers", log, seen)
    assert (log[0], seen[0]) == (1239321, 101)
