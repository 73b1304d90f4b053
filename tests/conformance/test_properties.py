"""Kernels that the compiler restructures, on seeded, awkward operands, against float64.

Each operand is a window into a larger allocation of NaN. Reading outside a window spoils the
result, and every byte outside the output's window must come back unchanged. Sizes and strides keep
to a few classes of divisibility, so that many draws share one compiled variant.
"""

import zlib

import numpy as np
import pytest

GEMM, ATTENTION = (f"../benchmarks/kernels/{name}_rewrites" for name in ("gemm", "attention"))
GEMM_TILES = {"BM": 64, "BN": 64, "BK": 32, "num_warps": 4, "num_stages": 3}
ATTENTION_TILES = {"D": 32, "BM": 64, "BN": 32, "num_warps": 4, "num_stages": 2}
MATMULS = ["recomputed", "block_pointers", "descriptors", "hinted", "persistent"]
MARGIN = 4096


@pytest.fixture
def rng(request):
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


def cdiv(a, b):
    return -(-a // b)


def window(shape, strides, offset=0):
    """Strides are in elements. The first element lies `offset` elements past a 16-byte boundary."""
    spans = [max(side - 1, 0) * stride for side, stride in zip(shape, strides)]
    start = 8 * cdiv(MARGIN - sum(span for span in spans if span < 0), 8) + offset
    whole = np.full(8 * cdiv(start + sum(span for span in spans if span > 0) + MARGIN, 8), np.nan, np.float16)
    return np.ndarray(shape, np.float16, whole, 2 * start, [2 * stride for stride in strides])


def filled(rng, view):
    view[...] = rng.integers(-3, 4, view.shape)
    return view


def padded(rng, *shape):
    """Dense rows, with gaps of NaN between them that keep them aligned."""
    strides = [1]
    for side in shape[:0:-1]:
        strides.insert(0, 16 * int(cdiv(side * strides[0], 16) + rng.integers(1, 3)))
    return window(shape, strides, 8 * int(rng.integers(4)))


def dense(*shape):
    return window(shape, [int(np.prod(shape[d + 1:])) for d in range(len(shape))])


def steps(*views):
    return [stride // 2 for view in views for stride in view.strides]


def wide(view):
    return view.astype(np.float64)


def ragged(rng, most):
    """Odd, and more than 1."""
    return 2 * int(rng.integers(1, most // 2)) + 1


def sixteens(rng, most):
    return 16 * int(rng.integers(1, most // 16 + 1))


def assert_holds(out, want, tolerance=0.0):
    """Products of small integers are exact, in whatever order they are summed."""
    np.testing.assert_allclose(wide(out), want, rtol=tolerance, atol=tolerance)
    out[...] = np.nan
    assert (out.base.view(np.uint16) == np.float16(np.nan).view(np.uint16)).all(), "a write outside the output"


def check_matmul(run, name, a, b, c):
    (m, k), n = a.shape, b.shape[1]
    want = wide(a) @ wide(b)
    programs = 2 if name == "persistent" else cdiv(m, 64) * cdiv(n, 64)
    run(f"{GEMM}:{name}", a, b, c, m, n, k, *steps(a, b, c), grid=(programs,), **GEMM_TILES)
    assert_holds(c, want)


@pytest.mark.parametrize("name", MATMULS)
def test_matmul_of_any_size_and_row_stride(run, rng, name):
    for k in (0, 16, sixteens(rng, 160)):
        m, n = sixteens(rng, 160) if name == "hinted" else ragged(rng, 160), sixteens(rng, 160)
        check_matmul(run, name, filled(rng, padded(rng, m, k)), filled(rng, padded(rng, k, n)), padded(rng, m, n))


@pytest.mark.parametrize("name", ["recomputed", "block_pointers", "descriptors"])
def test_matmul_whose_rows_end_within_a_vector(run, rng, name):
    for _ in range(2):
        m, n, k = (ragged(rng, 120) for _ in range(3))
        check_matmul(run, name, filled(rng, padded(rng, m, k)), filled(rng, padded(rng, k, n)), padded(rng, m, n))


@pytest.mark.parametrize("name", ["block_pointers", "persistent"])
def test_matmul_gives_the_same_when_a_guard_fails(run, rng, name):
    """The strides have the divisibility of good ones, so only a launch guard can tell them apart."""
    m, n, k = ragged(rng, 140), sixteens(rng, 96), sixteens(rng, 96)
    good = [k + 16, n + 32, n + 16]
    for operand, factor in ((0, 1), (0, -1), (0, 0), (1, -1), (1, 0), (2, -1)):
        rows = [stride * (factor if index == operand else 1) for index, stride in enumerate(good)]
        a, b, c = (window(shape, (row, 1)) for shape, row in zip(((m, k), (k, n), (m, n)), rows))
        check_matmul(run, name, filled(rng, a), filled(rng, b), c)


def test_matmul_with_odd_strides_and_bases(run, rng):
    for sign in (1, -1):
        m, n, k = (ragged(rng, 100) for _ in range(3))
        a, b = window((m, k), (sign * (k + 2), 1), 1), window((k, n), (1, k + 4), 3)
        check_matmul(run, "persistent", filled(rng, a), filled(rng, b), window((m, n), (3 * n, 3 * sign), 5))


def test_matmul_whose_arguments_share_memory(run, rng):
    """A and B overlap, and the rows of C lie between those of A."""
    m, n, k = ragged(rng, 60) + 80, 48, 80
    whole = filled(rng, padded(rng, m, 144))
    a, b, c = whole[:, :k], whole[:k, 16:16 + n], whole[:, 96:]
    want = wide(whole)
    want[:, 96:] = wide(a) @ wide(b)
    run(f"{GEMM}:recomputed", a, b, c, m, n, k, *steps(a, b, c), grid=(cdiv(m, 64),), **GEMM_TILES)
    assert_holds(whole, want)


def test_matmul_in_place(run, rng):
    """Each program overwrites the rows of A that it alone has read."""
    m, n = ragged(rng, 200), 64
    a, b = filled(rng, padded(rng, m, n)), filled(rng, padded(rng, n, n))
    check_matmul(run, "recomputed", a, b, a)


def test_batched_matmul(run, rng):
    for direction in (1, -1):
        batch, m, n, k = 3, ragged(rng, 100), sixteens(rng, 96), sixteens(rng, 80)
        a, b = filled(rng, padded(rng, batch, m, k))[::direction], filled(rng, padded(rng, batch, k, n))
        c = padded(rng, batch, m, n)[::direction]
        run(f"{GEMM}:batched", a, b, c, m, n, k, *steps(a)[:2], *steps(b)[:2], *steps(c)[:2],
            grid=(cdiv(m, 64), cdiv(n, 64), batch), **GEMM_TILES)
        assert_holds(c, wide(a) @ wide(b))


def test_linear_layer(run, rng):
    m, n, k = ragged(rng, 140), sixteens(rng, 144), sixteens(rng, 112)
    x, weight, bias = (filled(rng, dense(*shape)) for shape in ((m, k), (n, k), (n,)))
    out = dense(m, n)
    run(f"{GEMM}:linear", x, weight, bias, out, m, n, k, ACTIVATION="relu",
        grid=(cdiv(m, 64) * cdiv(n, 64),), **GEMM_TILES)
    assert_holds(out, np.maximum(wide(x) @ wide(weight).T + bias, 0))


def random_bounds(rng):
    """Segments of no rows, of one, and of whole and ragged numbers of tiles."""
    return np.cumsum([0, *rng.permutation([0, 1, 64, ragged(rng, 128)])]).astype(np.int32)


def test_matmul_with_bounds_on_the_device(run, rng):
    bounds, n, k = random_bounds(rng), sixteens(rng, 64), sixteens(rng, 96)
    a, b, c = filled(rng, dense(bounds[-1], k)), filled(rng, dense(4, k, n)), dense(bounds[-1], n)
    run(f"{GEMM}:segmented", a, b, c, bounds, n, k, grid=(2, 1, 4), **GEMM_TILES)
    assert_holds(c, np.concatenate([wide(a[bounds[e]:bounds[e + 1]]) @ wide(b[e]) for e in range(4)]))


def attend(q, k, v, scale, causal):
    score = wide(q) @ wide(k).swapaxes(-1, -2) * scale
    if causal:
        score = np.where(np.tri(q.shape[-2], dtype=bool), score, -np.inf)
    weights = np.exp(score - score.max(-1, keepdims=True, initial=-np.inf))
    return weights / weights.sum(-1, keepdims=True) @ wide(v)


@pytest.mark.parametrize("name", ["natural_exp", "block_pointers", "descriptors"])
def test_attention_of_any_length_and_scale(run, rng, name):
    """A scale that is not positive turns the greatest score into the least."""
    for scale in (0.125, 0.125 if name != "natural_exp" else -0.125):
        s = 64 * int(rng.integers(1, 3)) if name == "block_pointers" else ragged(rng, 150)
        out = padded(rng, 1, 2, s, 32)
        q, k, v = (filled(rng, window(out.shape, steps(out))) for _ in range(3))
        run(f"{ATTENTION}:{name}", q, k, v, out, 2, s, *steps(out)[:3], scale, CAUSAL=True,
            grid=(cdiv(s, 64), 2), **ATTENTION_TILES)
        assert_holds(out, attend(q, k, v, scale, True), 5e-3)


def test_attention_with_bounds_on_the_device(run, rng):
    for scale in (0.125, 0.0):
        bounds = random_bounds(rng)
        out = padded(rng, int(bounds[-1]), 1, 32)
        q, k, v = (filled(rng, window(out.shape, steps(out))) for _ in range(3))
        row, head, _ = steps(out)
        run(f"{ATTENTION}:packed", q, k, v, out, bounds, head, row, scale, CAUSAL=True, grid=(2, 1, 4),
            **ATTENTION_TILES)
        parts = [attend(*(x[first:last, 0] for x in (q, k, v)), scale, True)
                 for first, last in zip(bounds, bounds[1:])]
        assert_holds(out, np.concatenate(parts)[:, None], 5e-3)


@pytest.mark.parametrize(("adds", "fills"), [(False, [-1e4, -1e30, -3e38]), (True, [-np.inf])])
def test_softmax_with_any_stand_in_for_minus_infinity(run, rng, adds, fills):
    """The first block hides every key from the last rows, and the last block hides none."""
    q, k, out = filled(rng, dense(64, 16)), filled(rng, dense(192, 16)), np.zeros(64, np.float32)
    for fill in fills:
        for scale in (0.25, -0.25):
            run("property_kernels:log_sum_exp", q, k, out, 3, 30, scale, fill, float(np.finfo(np.float32).min),
                ADDS=adds, FILL=fill if adds else None)
            weights = np.exp(wide(q) @ wide(k).T * scale) * ~np.tri(64, 192, 29, dtype=bool)
            np.testing.assert_allclose(out, np.log(weights.sum(1)), rtol=1e-5)


def test_sine_cosine_and_exp_over_the_whole_range(run, rng):
    """Quarter turns cancel the most digits, and the ends of exp's range leave the normal floats."""
    x = np.concatenate([[0, np.inf, np.nan, 3e38, 1e5, 88.72, 88.73, 103.9], rng.uniform(0, 105, 248),
                        np.pi / 2 * rng.integers(1, 70000, 128), 10 ** rng.uniform(-20, 12, 128)])
    x = np.concatenate([x, -x]).astype(np.float32)
    results = np.zeros((3, x.size), np.float32)
    run("property_kernels:sine_cosine_exp", x, *results, grid=(4,))
    with np.errstate(all="ignore"):
        for got, function in zip(results, (np.sin, np.cos, np.exp)):
            np.testing.assert_allclose(got, function(wide(x)).astype(np.float32), rtol=2.5e-7, atol=2e-45)
    assert np.signbit(results[0, x == 0]).tolist() == [False, True]


@pytest.mark.parametrize("height", [21, 75])
def test_sums_over_short_and_long_loops(run, rng, height):
    x, out = filled(rng, dense(64, height, 3)), dense(64, 3)
    run("property_kernels:band_sums", x, out, 3, HEIGHT=height, grid=(3,))
    assert_holds(out, wide(x).sum(1))


def test_steps_that_the_loop_carries(run, rng):
    x, out = rng.integers(-4, 5, 600).astype(np.float32), np.zeros(1, np.float32)
    run("property_kernels:growing_steps", x, out, 5, 1.5, num_warps=2)
    total = 0.0
    for turn in range(5):
        total = total * (1.5 - turn / 4) + x[sum(range(turn)):][:512].sum() + x[2**turn - 1:][:512].sum()
    assert out[0] == total
