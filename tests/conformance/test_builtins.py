import math
import statistics

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

f16, f32, f64, i32, u32 = np.float16, np.float32, np.float64, np.int32, np.uint32
beyond_triton = pytest.mark.beyond_triton


def blank(shape, dtype=f32):
    return np.full(shape, 77, dtype)


def integers(low, high, shape, dtype):
    return np.random.default_rng(np.prod(shape) + high).integers(low, high, shape).astype(dtype)


def philox(counter, seed):
    """Philox4x32-10 on Python's integers."""
    (a, b, c, d), (low, high) = counter, (seed % 2**32, seed >> 32)
    for _ in range(10):
        (carry_a, word_a), (carry_c, word_c) = (
            divmod(a * 0xD2511F53, 2**32),
            divmod(c * 0xCD9E8D57, 2**32),
        )
        a, b, c, d = carry_c ^ b ^ low, word_c, carry_a ^ d ^ high, word_a
        low, high = (low + 0x9E3779B9) % 2**32, (high + 0xBB67AE85) % 2**32
    return a, b, c, d


def test_philox_gives_the_published_answer(run):
    """The digits-of-pi vector of Random123's known-answer tests."""
    state = np.array([0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344], u32)
    run("builtin_kernels:philox_block", state, 0x299F31D0A4093822)
    assert state.tolist() == [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1]


@pytest.mark.parametrize("seed, first", [(42, 7), (2**40 + 5, 2**32 - 9)])
def test_random_streams(run, seed, first):
    words, uniform, normal = blank((4, 64), u32), blank(64), blank(64)
    run("builtin_kernels:random_streams", words, uniform, normal, seed, first, N=64)
    want = np.array(
        [philox((i % 2**32, i >> 32, 0, 0), seed) for i in range(first, first + 64)], u32
    ).T
    assert_array_equal(words, want)
    signed = want.astype(i32)
    u = np.where(signed < 0, ~signed, signed).astype(f32) * f32(4.6566127342e-10)
    assert_array_equal(uniform, u[0])
    assert_allclose(normal, np.sqrt(-2 * np.log(u[0])) * np.cos(2 * np.pi * u[1]), atol=1e-4)


@pytest.mark.parametrize(
    "dtype, rows, cols, k", [(f32, 4, 64, 8), (f16, 2, 16, 16), (u32, 8, 8, 2)]
)
def test_sort_flip_and_topk(run, dtype, rows, cols, k):
    x = integers(-20, 20, (rows, cols), dtype)
    ascending, flipped, best = blank(x.shape, dtype), blank(x.shape, dtype), blank((rows, k), dtype)
    run("builtin_kernels:order", x, ascending, flipped, best, R=rows, C=cols, K=k)
    assert_array_equal(ascending, np.sort(x))
    assert_array_equal(flipped, x[::-1, ::-1])
    assert_array_equal(best, np.sort(x)[:, ::-1][:, :k])


@pytest.mark.parametrize("axis, shape", [(0, (4, 32)), (1, (16, 64))])
def test_gather(run, axis, shape):
    x = np.arange(512, dtype=f32).reshape(16, 32).copy()
    index = integers(0, x.shape[axis], shape, i32)
    run("builtin_kernels:pick", x, index, out := blank(shape), AXIS=axis, R=shape[0], C=shape[1])
    assert_array_equal(out, np.take_along_axis(x, index, axis))


@pytest.mark.parametrize("n, bins", [(32, 4), (512, 64)])
def test_histogram_drops_what_is_masked_or_out_of_range(run, n, bins):
    x = integers(0, bins + 2, n, i32)
    run("builtin_kernels:count", x, out := blank(bins, i32), n - 5, N=n, BINS=bins)
    assert_array_equal(out, np.bincount(x[:-5], minlength=bins)[:bins])


def test_interleave_cat_and_scalar_pairs(run):
    x, woven, joined, scalars = np.arange(32, dtype=f32), blank(32), blank(32), blank(2)
    run("builtin_kernels:rearrange", x, woven, joined, scalars)
    assert_array_equal(woven, x.reshape(2, 16).T.ravel())
    assert_array_equal(np.sort(joined), x)
    assert scalars.tolist() == [1, 0]


def test_softmax_cumprod_and_min_with_index(run):
    x = integers(-3, 4, (8, 32), f32)
    probabilities, products, lowest, at = blank(x.shape), blank(x.shape), blank(32), blank(32, i32)
    run("builtin_kernels:row_statistics", x, probabilities, products, lowest, at)
    assert_allclose(probabilities, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)
    assert_array_equal(products, x[::-1].cumprod(0)[::-1])
    assert_array_equal(lowest, x.min(0))
    assert_array_equal(at, x.argmin(0))


@beyond_triton
@pytest.mark.parametrize("shift", [0, -3, 5])
def test_descriptors_fill_and_clip_at_both_ends(run, shift):
    x, out = integers(1, 9, (24, 48), f32), blank((24, 48))
    run("builtin_kernels:descriptor_copy", x, out, 21, 37, 48, shift, grid=(2, 2))
    want = blank((24, 48))
    want[:21, :37] = np.pad(x[:21, :37], ((8, 8), (0, 0)))[8 + shift : 29 + shift] + 1
    assert_array_equal(out, want)


@pytest.mark.parametrize("k", [72, 128])
def test_block_pointers_advance_through_a_loop(run, k):
    a, b = integers(-3, 4, (20, k), f16), integers(-3, 4, (k, 32), f16)
    run("builtin_kernels:block_pointer_matmul", a, b, out := blank((32, 32)), 20, k)
    assert_array_equal(out, np.pad(a.astype(f32) @ b.astype(f32), ((0, 12), (0, 0))))


def test_dot_scaled_decodes_microscaling_formats(run):
    a = integers(-4, 5, (32, 64), f32).astype(ml_dtypes.float8_e4m3fn)
    codes = integers(0, 16, (64, 32), np.uint8)
    a_scale, b_scale = integers(125, 129, (32, 2), np.uint8), integers(126, 130, (32, 2), np.uint8)
    packed = codes[0::2] | codes[1::2] << 4
    run(
        "builtin_kernels:scaled_dot",
        a.view(np.uint8).copy(),
        a_scale,
        packed,
        b_scale,
        out := blank((32, 32)),
    )
    lhs = a.astype(f64) * np.repeat(2.0 ** (a_scale - 127.0), 32, 1)
    rhs = (
        codes.view(ml_dtypes.float4_e2m1fn).astype(f64)
        * np.repeat(2.0 ** (b_scale - 127.0), 32, 1).T
    )
    assert_array_equal(out, lhs @ rhs)


@pytest.mark.parametrize("precision", ["tf32x3", "ieee"])
def test_precise_dots_keep_the_bits_that_tf32_drops(run, precision):
    a, b = (np.random.default_rng(seed).uniform(0.5, 1, (32, 32)).astype(f32) for seed in (0, 1))
    run("builtin_kernels:precise_dot", a, b, out := blank((32, 32)), PRECISION=precision)
    assert_allclose(out, a.astype(f64) @ b.astype(f64), rtol=3e-6)


@pytest.mark.parametrize("dtype", [i32, u32, np.int64])
def test_atomics_follow_the_sign_of_their_type(run, dtype):
    x, before = integers(-2, 2, 32, dtype), integers(-2, 2, (5, 32), dtype)
    run("builtin_kernels:update", x, cells := before.copy(), old := blank(32, dtype))
    assert_array_equal(old, before[0])
    assert_array_equal(cells[0], np.maximum(before[0], x))
    assert_array_equal(cells[1], np.where(np.arange(32) < 20, np.minimum(before[1], x), before[1]))
    assert_array_equal(cells[2], before[2] ^ x)
    assert_array_equal(cells[3], x)
    assert_array_equal(cells[4], np.where(before[4] == x, x + 1, before[4]))


def integrate(function, end, panels=32):
    nodes, weights = np.polynomial.legendre.leggauss(16)
    width = end / panels
    return (
        (function((np.arange(panels)[:, None] + (nodes + 1) / 2) * width) * weights).sum()
        * width
        / 2
    )


def bessel_j(n, x):
    """These three are the integrals of DLMF 10.9 and 10.32."""
    return integrate(lambda t: np.cos(n * t - x * np.sin(t)), np.pi) / np.pi


def bessel_y(n, x):
    tail = integrate(
        lambda t: (np.exp(n * t) + (-1) ** n * np.exp(-n * t)) * np.exp(-x * np.sinh(t)), 9
    )
    return (integrate(lambda t: np.sin(x * np.sin(t) - n * t), np.pi) - tail) / np.pi


def bessel_i(n, x):
    return integrate(lambda t: np.exp(x * np.cos(t)) * np.cos(n * t), np.pi) / np.pi


normal_quantile = statistics.NormalDist().inv_cdf
signed, positive, unit = (
    np.linspace(-30, 31, 32),
    np.geomspace(0.05, 40, 32),
    np.linspace(1e-6, 1 - 1e-6, 32),
)
SPECIAL = {
    "erfinv": (2 * unit - 1, lambda x: normal_quantile((1 + x) / 2) / math.sqrt(2)),
    "erfcinv": (np.geomspace(1e-30, 1.9, 32), lambda x: -normal_quantile(x / 2) / math.sqrt(2)),
    "normcdfinv": (unit, normal_quantile),
    "erfcx": (np.linspace(-5, 25, 32), lambda x: math.exp(x * x) * math.erfc(x)),
    "j0": (signed, lambda x: bessel_j(0, x)),
    "j1": (signed, lambda x: bessel_j(1, x)),
    "y0": (positive, lambda x: bessel_y(0, x)),
    "y1": (positive, lambda x: bessel_y(1, x)),
    "cyl_bessel_i0": (signed, lambda x: bessel_i(0, x)),
    "cyl_bessel_i1": (signed, lambda x: bessel_i(1, x)),
    "lgamma": (positive, math.lgamma),
    "rcbrt": (signed, lambda x: 1 / np.cbrt(x)),
}


@pytest.mark.parametrize("name", SPECIAL)
def test_special_functions(run, name):
    x, reference = SPECIAL[name]
    run("builtin_kernels:apply", x.copy(), out := blank(32, f64), NAME=name, N=32)
    assert_allclose(out, [reference(float(value)) for value in x], rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize(
    "name, want",
    [
        ("float2int_rd", [-3, 0, 2, 3, 2**31 - 1, -(2**31), 0, -1]),
        ("float2int_ru", [-2, 1, 3, 4, 2**31 - 1, -(2**31), 0, 0]),
        ("float2uint_rn", [0, 0, 2, 4, 2**32 - 1, 0, 0, 0]),
    ],
)
def test_conversions_round_as_named_and_saturate(run, name, want):
    x = np.array([-2.5, 0.5, 2.5, 3.5, 1e20, -1e20, np.nan, -0.25], f32)
    run("builtin_kernels:apply", x, out := blank(8, np.int64), NAME=name, N=8)
    assert out.tolist() == want


@pytest.mark.parametrize("dtype", [f16, ml_dtypes.bfloat16, np.int8])
def test_abs_clamp_and_negation_of_narrow_types(run, dtype):
    x = np.arange(-8, 8).astype(dtype)
    run("builtin_kernels:narrow_math", x, out := blank((3, 16)), N=16)
    wide = x.astype(f32)
    assert_array_equal(out, [abs(wide), wide.clip(-2, 3), -wide])


def test_nested_early_returns(run):
    x = np.array([-11, -5, -9, 0, 3, 7, 8], i32)
    run("builtin_kernels:early_returns", x, out := blank((7, 2), i32), grid=(7,))
    assert out.tolist() == [[0, -11], [8, 5], [99, 18], [1, 77], [4, 3], [8, 7], [99, 16]]


@beyond_triton
@pytest.mark.parametrize(
    "dtype, cases",
    [
        (
            i32,
            [
                (3, 3, -1),
                (2, -9, -4),
                (2, 9, -1),
                (-(2**31), 2**31 - 1, 2**30),
                (2**31 - 1, -(2**31), -(2**31)),
            ],
        ),
        (u32, [(2**31 - 2, 2**31 + 2, 1), (5, 2, 1)]),
        (np.int64, [(2**40, -(2**40), -(2**39))]),
        (np.int8, [(100, -128, -90)]),
    ],
)
def test_ranges_at_the_ends_of_their_types(run, dtype, cases):
    for bounds in cases:
        run("builtin_kernels:list_range", np.array(bounds, dtype), out := blank(8, np.int64))
        assert out.tolist() == [*range(*bounds), *[77] * 8][:8]


@beyond_triton
@pytest.mark.parametrize("n, want", [(0, 0), (10, 55), (-4, -1)])
def test_a_loop_carries_a_tuple_that_began_as_constants(run, n, want):
    run("builtin_kernels:carry_constants", out := blank(1, i32), n)
    assert out[0] == want


def test_an_assertion_fails_only_where_it_is_unmasked(run, backend):
    if backend in ("triton", "gpu"):
        pytest.skip("a failed assertion may fault the context")
    import nereid

    x = np.array([1, 2, 3, 4, 5, 0, 0, 0], i32)
    run("builtin_kernels:checked", x, 5)
    with pytest.raises(nereid.Error, match="must be positive"):
        run("builtin_kernels:checked", x, 6)


def test_host_code_sees_the_gpu_that_the_kernel_runs_on(run, backend):
    run("builtin_kernels:wave_constants", out := blank(3, i32))
    waves = [32, 64] if backend in ("triton", "gpu") else [64 if backend.startswith("gfx9") else 32]
    assert out.tolist() in [[wave, 2 * wave, 3 * wave] for wave in waves]


def test_a_loop_with_many_loads(run):
    x = integers(-3, 4, (3, 12, 64), f32)
    run("builtin_kernels:many_loads", x, out := blank(64), 3)
    assert_array_equal(out, np.arange(1, 13) @ x.sum(0))
