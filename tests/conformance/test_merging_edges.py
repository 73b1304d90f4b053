"""One small product, changed in ways that merging must follow to the bit, or else decline."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from test_merging import both, growth  # noqa: F401
from test_serving import blank, f32, fp8, normal, wide

pytestmark = [pytest.mark.beyond_triton, pytest.mark.filterwarnings("ignore:invalid value"),
              pytest.mark.filterwarnings("ignore:.*has no instructions for float8")]
PROGRAMS, K = 48, 256


@pytest.fixture
def launch(both, growth):  # noqa: F811
    """Gives each program's rows of `a`, then `b`, `x` and each program's result."""
    def run_case(case, depth=32, spoil=lambda a: None, **options):
        rng, programs = np.random.default_rng(7), PROGRAMS * growth
        a, b, x = normal(rng, programs, 16, K), normal(rng, K, 16), rng.standard_normal(K).astype(f32)
        spoil(a)
        c = blank(programs, 16, 16, dtype=f32)
        both("merge_kernels:edges", a, b, c, x, K, 0.37, case, depth, grid=(programs,), **options)
        return wide(a), wide(b), wide(x), c

    return run_case


def places(c):
    return np.arange(len(c))[:, None, None]


def prefixes(b, c):
    return b * (np.arange(K)[:, None] < np.minimum(places(c) * 29, 200))


def test_a_deep_product_keeps_its_chains(launch):
    a, b, _, c = launch("plain", depth=256)
    assert_allclose(c, a @ b, atol=1e-3)


def test_a_division_stays_exact_for_every_use(launch):
    a, b, x, c = launch("division")
    quotients = a @ b / (3 + x[:16])
    assert_allclose(c, np.broadcast_to(quotients.sum(1, keepdims=True), c.shape), atol=1e-3)


def test_a_branch_between_a_multiplication_and_its_sum(launch):
    a, b, _, c = launch("decay", reassociate=False)
    steps = np.arange(K)
    ends = places(c) * 29 % K
    assert_allclose(c, (a * (steps < ends) * 0.37 ** np.maximum(-(-ends // 32) - 1 - steps // 32, 0)) @ b, atol=1e-3)


def test_a_running_sum_that_nothing_uses(launch):
    a, b, _, c = launch("unused")
    assert_allclose(c, a @ b, atol=1e-3)


def test_depths_and_columns_that_differ(launch):
    a, b, _, c = launch("columns")
    assert_allclose(c, a @ prefixes(b, c) * (np.arange(16) < 16 - places(c) % 5), atol=1e-3)


def test_equal_masks_hide_no_nan(launch):
    a, b, _, c = launch("equal", spoil=lambda a: a[:, 3, -1].fill(np.inf))
    assert_allclose(c, a @ prefixes(b, c), atol=1e-3)


def test_a_program_that_has_ended_reads_nothing(launch):
    a, b, x, c = launch("ended")
    steps = -(-(places(c) * 29 % K) // 32)
    assert_allclose(c, (a * (np.arange(K) < steps * 32)) @ b + steps * (x[-1] + 3200), atol=1e-2)


def test_a_key_within_a_branch_that_decides_another(launch):
    a, b, x, c = launch("nested")
    assert_allclose(c, a @ b + np.where(places(c) // 8 > 2, x[0], 0), atol=1e-3)


def test_a_quotient_that_changes_in_a_loop_is_no_key(launch):
    a, b, _, c = launch("quotients")
    assert_allclose(c, a @ b + ((places(c) + np.arange(K)) // 8).sum(2, keepdims=True) * 0.5, atol=1e-2)


def test_a_loop_that_a_product_steers(launch):
    a, b, _, c = launch("steered")
    assert_allclose(c, a @ b + (a @ b > 40).sum((1, 2), keepdims=True) * 0.37, atol=1e-3)


@pytest.mark.parametrize("fewer_steps, fewer_columns", [(1, 0), (0, 9)])
def test_fp8_sums_are_cut_only_where_a_program_would(both, growth, fewer_steps, fewer_columns):  # noqa: F811
    rng, programs = np.random.default_rng(8), 12 * growth
    a, b = normal(rng, programs, 64, 64).astype(fp8), normal(rng, 128, 64).astype(fp8)
    c = rng.standard_normal((programs, 64, 128)).astype(f32)
    lack = places(c) % 3
    want = c + (wide(a) * (np.arange(64) < 64 - lack * fewer_steps * 32)) @ wide(b).T * (np.arange(128) < 128 - lack * fewer_columns)
    both("merge_kernels:adds_to", a, b, c, 64, fewer_steps, fewer_columns, grid=(programs,))
    assert_allclose(c, want, atol=0.05)


def test_a_launch_that_needs_the_fallback_is_not_merged(both, growth):  # noqa: F811
    rng, programs, i = np.random.default_rng(9), 24 * growth, np.arange(32)
    a, b, c = normal(rng, programs * 32, 64), normal(rng, 32, 64), np.zeros((programs, 32, 32), f32)
    table, w = rng.integers(1, 40, programs, np.int32), rng.random(20000 * growth, f32)
    both("merge_kernels:guarded", a, b, c, table, w, 32, 765, -16, grid=(programs,))
    p = places(c)
    want = (wide(a) @ wide(b).T).reshape(c.shape) + wide(a)[(p[:, 0] * 5 % 23 * 32 + i) % 765, :32] @ wide(b)[:, :32].T
    want += w[9000 + table[p] * 16 - i[:, None] * 16 + i] + wide(w)[(p * 32 + i[:, None]) * 16 + i].sum(2, keepdims=True)
    assert_allclose(c, want, atol=1e-3)
