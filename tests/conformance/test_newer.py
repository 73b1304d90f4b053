import math

import ml_dtypes
import nereid
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

i32 = np.int32
pytestmark = pytest.mark.beyond_triton


@pytest.mark.parametrize("dtype, orders, scope", [
    (bool, (None, None), None), (np.int8, ("relaxed", "relaxed"), "cta"), (ml_dtypes.float8_e5m2, (None, None), "gpu"),
    (ml_dtypes.bfloat16, ("acquire", "release"), "sys"), (np.float32, ("relaxed", "release"), "gpu"),
    (np.int64, ("acquire", "relaxed"), "cta")])
@pytest.mark.filterwarnings("ignore:.*converted in software")
def test_atomic_loads_and_stores(run, dtype, orders, scope):
    x, out = (np.arange(65) % 3 + 0.5).astype(dtype), np.ones(65, dtype)
    x[::5] = 0
    want = np.where((np.arange(65) < 40) | (np.arange(65) == 64), x, out)
    run("newer_kernels:atomic_copy", x, out, 40, N=64, LOAD=orders[0], STORE=orders[1], SCOPE=scope)
    assert out.tobytes() == want.tobytes()


@pytest.mark.parametrize("timeout", [None, 10**9])
def test_a_poll_sees_what_was_stored_before_the_flag(run, timeout):
    flags, rows = np.zeros(4, i32), np.full((4, 512), -99, i32)
    run("newer_kernels:relay", flags, rows, grid=(4,), N=512, TIMEOUT=timeout)
    i = np.arange(512)
    assert_array_equal(rows, [i[::-1] + 3, i + 2, i[::-1] + 1, i])


def test_a_poll_waits_for_every_element(run):
    flags, out = np.zeros(8, np.int16), np.zeros(8, i32)
    run("newer_kernels:gather_flags", flags, out, grid=(9,), N=8)
    assert_array_equal(out, np.arange(1, 9))


@pytest.mark.parametrize("timeout, n", [(0, 4), (50_000, 1), (50_000, 512)])
def test_a_poll_that_times_out_tells_which_elements_it_saw(run, timeout, n):
    flags, out = np.resize(np.array([3, 7, 7], np.int64), n), np.full(n, 5, i32)
    run("newer_kernels:poll_until", flags, out, timeout, N=n)
    assert_array_equal(out, flags == 7)


def test_cat_squeeze_and_unsqueeze(run):
    x = np.arange(32, dtype=i32).reshape(4, 8)
    rows, columns, sums = np.zeros((8, 8), i32), np.zeros((4, 16), i32), np.zeros(4, i32)
    run("newer_kernels:shapes", x, rows, columns, sums)
    assert_array_equal(rows, np.concatenate([x, x + 100], 0))
    assert_array_equal(columns, np.concatenate([x, x + 100], 1))
    assert_array_equal(sums, x.sum(1))


@pytest.mark.parametrize("n, k", [(32, 1), (32, 4), (8, 8)])
def test_topk_ascending(run, n, k):
    x, out = np.random.default_rng(n + k).normal(size=(4, n)).astype(np.float32), np.zeros((4, k), np.float32)
    run("newer_kernels:least", x, out, N=n, K=k)
    assert_array_equal(out, np.sort(x)[:, :k])


def test_cumprod_with_a_type_integer_clamp_and_approximate_division(run):
    x = np.array([-9, 8, 7, -6, 5, 9, 9, -8, 7, 6, 9, 4, 3, 9, -2, 1], np.int8)
    products, clamped, quotients = np.zeros(16, np.int64), np.zeros(16, i32), np.zeros(16, np.float32)
    run("newer_kernels:new_options", x, products, clamped, quotients)
    assert_array_equal(products, np.cumprod(x, dtype=np.int64))
    assert_array_equal(clamped, x.clip(-3, 5))
    assert_allclose(quotients, x / 7, rtol=1e-6)


def test_expect_zero_is_the_identity_and_is_checked(run):
    x, out = np.maximum(5 - np.arange(16), 0).astype(i32), np.full(16, 9, i32)
    run("newer_kernels:zeros_from", x, out, 5)
    assert_array_equal(out, x)
    with pytest.raises(nereid.Error, match="not zero where the mask is true"):
        run("newer_kernels:zeros_from", x, out, 4)


@pytest.mark.parametrize("high", [9, 200])
def test_chained_comparisons_walrus_starred_and_keyword_only(run, high):
    x, out = np.arange(16, dtype=i32), np.full((2, 16), 9, i32)
    run("newer_kernels:syntax", x, out, 3, HIGH=high)
    assert_array_equal(out, [(3 <= x) & (x < high) & (high < 100), 3 * (2 * x + 6)])


@pytest.mark.parametrize("waves", [1, 8])
def test_a_kernel_reads_the_num_warps_that_was_asked_for(run, backend, waves):
    out = np.zeros(4, i32)
    run("newer_kernels:counts", out, num_warps=waves)
    assert out[:3].tolist() == [waves, 32 * waves, waves]
    assert out[3] == waves * (64 if backend.startswith("gfx9") else 32) or backend == "gpu"


@pytest.mark.filterwarnings("ignore:inline assembly")
def test_clocks_and_unit_numbers(run, backend):
    out = np.full(3, -1, np.int64)
    run("newer_kernels:clocks", out)
    assert 0 <= out[0] < 10**6 and 0 <= out[1] < 256
    assert out[2] == (backend == "gfx1250") or backend == "gpu"


def test_each_element_goes_round_a_mapped_loop_its_own_number_of_times(run):
    a, b = np.arange(8, dtype=i32) * 21 + 13, np.arange(32, dtype=i32) * 3
    out, steps = np.zeros((8, 32), i32), np.zeros((8, 32), np.float32)
    run("newer_kernels:divisors", a, b, out, steps)

    def count(x, y):
        return 0 if y == 0 else 1 + count(y, x % y)

    assert_array_equal(out, [[math.gcd(x, y) for y in b] for x in a])
    assert_array_equal(steps, [[count(x, y) for y in b] for x in a])


def test_a_mapped_branch_guards_its_loads_and_divisions(run):
    indices, table, out = np.arange(-20, 44, dtype=i32), np.arange(10, dtype=i32) ** 2, np.zeros(64, i32)
    run("newer_kernels:guarded", indices, table, out, 10)
    want = np.array([-1 if i < 0 else 1000 // (i - 9) if i >= 10 else table[i::-2].sum() for i in indices])
    for k in range(3):
        want = np.where(want < 50, 2 * want + k, want)
    assert_array_equal(out, want)


def test_a_mapped_function_of_packs(run):
    a, b = np.random.default_rng(0).integers(-99, 99, (2, 1024)).astype(i32)
    sums, less = np.zeros(1024, i32), np.zeros(1024, bool)
    run("newer_kernels:packed", a, b, sums, less)
    assert_array_equal(sums, a + b)
    assert_array_equal(less, a < b)
