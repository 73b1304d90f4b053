"""The shapes of kernel that serving engines launch, at small, ragged sizes, against float64.

Products take small integers and powers of two, so they are exact in any order. What must not be read or written holds NaN.
"""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.filterwarnings("ignore:.*has no instructions for float8")

f16, f32, bf16, fp8 = np.float16, np.float32, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn
H, B, E, F, I, N = "*fp16:16", "*bf16:16", "*fp8e4nv:16", "*fp32:16", "*i32:16", "i32:16"
EXPERTS = f"{B}, {B}, {B}, None, None, {F}, {I}, {I}, {I}, i32, {N}, {N}, {N}, 2"
SCALED_EXPERTS = f"{E}, {E}, {F}, {F}, {F}, {F}, {I}, {I}, {I}, i32, {N}, {N}, {N}, 2"
SCALED = f"{E}, {E}, {F}, {F}, {F}, i32, {N}, {N}, {N}, {N}"
PAGED = f"{H}, {H}, {H}, {H}, {I}, {I}, {I}, i32, i32, fp32, 2, 4, 64, 16"
LATENT = f"{H}, {H}, {F}, {F}, {I}, {I}, i32, i32, fp32, 128, 32, 16, 3"
PADDED = f"{H}, {H}, {H}, {H}, {I}, {N}, {N}, fp32"
GEMM = f"{H}, {H}, {H}, i32, {N}, {N}"

# (kernel, signature, num_warps, num_stages). The tests below take their constants from these signatures.
LAUNCHES = {
    "experts-64": ("experts", f"{EXPERTS}, 64, 64, 64", 4, 3),
    "experts-128": ("experts", f"{EXPERTS}, 128, 64, 64", 8, 3),
    "experts-16": ("experts", f"{EXPERTS}, 16, 64, 64", 4, 3),
    "scaled-experts-64": ("experts", f"{SCALED_EXPERTS}, 64, 64, 128", 4, 3),
    "scaled-experts-16": ("experts", f"{SCALED_EXPERTS}, 16, 64, 128", 4, 3),
    "scaled-64": ("block_scaled", f"{SCALED}, 64, 64, 128", 4, 3),
    "scaled-16": ("block_scaled", f"{SCALED}, 16, 64, 64", 4, 3),
    "paged-16": ("paged_attention", f"{PAGED}, 16, 32", 4, 3),
    "paged-64": ("paged_attention", f"{PAGED}, 64, 32", 4, 3),
    "latent-16": ("latent_decode", f"{LATENT}, 16, 32", 4, 2),
    "padded-80": ("padded_heads", f"{PADDED}, 80, 128, False, 64, 32", 4, 1),
    "padded-40": ("padded_heads", f"{PADDED}, 40, 64, True, 64, 32", 4, 1),
    "scan": ("chunked_scan", f"{H}, {H}, {H}, {F}, {H}, {I}, {H}, {F}, i32, 64, 32, 64, 32", 4, 2),
    "states": ("chunk_states", f"{H}, {H}, {H}, {F}, {H}, i32, 64, 32, 64", 4, 3),
    "persistent": ("persistent_gemm", f"{GEMM}, 4, 64, 64, 64", 4, 3),
    "while": ("while_gemm", f"{GEMM}, 64, 64, 64", 4, 3),
    "split-k": ("split_k_gemm", f"{H}, {H}, {F}, i32, {N}, {N}, 3, 64, 64, 32", 4, 3),
    "descriptor": ("descriptor_gemm", f"{H}, {H}, {H}, {I}, i32, {N}, {N}, 64, 64, 64", 4, 3),
    "packed": ("packed_gemm", f"{H}, {I}, {I}, {H}, {F}, i32, {N}, {N}, {N}, 16, 64, 32", 4, 3),
}


def constants(name):
    """The numbers and truth values in a launch's signature, which all come last."""
    words = LAUNCHES[name][1].split(", ")
    return [word == "True" if word.istitle() else int(word) for word in words if word.isdigit() or word in ("True", "False")]


@pytest.fixture
def launch(run):
    def launch_by_name(name, *args, grid):
        kernel, _, num_warps, num_stages = LAUNCHES[name]
        run(f"serving_kernels:{kernel}", *args, *constants(name), grid=grid, num_warps=num_warps, num_stages=num_stages)

    return launch_by_name


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def cdiv(a, b):
    return -(-a // b)


def blank(*shape, dtype=f16):
    return np.full(shape, np.nan, dtype)


def integers(rng, *shape, dtype=f16):
    return rng.integers(-2, 3, shape).astype(dtype)


def normal(rng, *shape, scale=1.0):
    return (rng.standard_normal(shape) * scale).astype(f16)


def powers(rng, *shape):
    return (rng.choice([-1, 1], shape) * 2.0 ** rng.integers(-2, 3, shape)).astype(f32)


def wide(array):
    return array.astype(np.float64)


def scaled_product(a, b, a_scales, b_scales, group_n, group_k):
    def spread(x, scales):
        return wide(x) * wide(scales).repeat(group_k, 1)[:, : x.shape[1]]

    return spread(a, a_scales) @ spread(b, b_scales.repeat(group_n, 0)[: len(b)]).T


def route(rng, counts, rows):
    """Each pair's expert, the padded list of pairs, each block's owner, and the padded count. Two blocks are spare."""
    chosen = rng.permutation(np.repeat(list(counts), list(counts.values())))
    slots, owners = [], []
    for expert, count in counts.items():
        slots += [*np.flatnonzero(chosen == expert), *[len(chosen)] * (-count % rows)]
        owners += [expert] * cdiv(count, rows)
    # A program that ran a spare block would overwrite the first pair with zeros.
    return chosen, np.int32(slots + [0] * 2 * rows), np.int32(owners + [-1, -1]), np.int32([len(slots)])


@pytest.mark.parametrize("name, n, k", [
    ("experts-64", 128, 272), ("experts-64", 72, 75), ("experts-128", 80, 208), ("experts-16", 128, 272),
])
def test_experts(launch, rng, name, n, k):
    top, rows, columns, _ = constants(name)
    chosen, slots, owners, padded = route(rng, {0: rows + 5, -1: 4, 2: 1, 3: rows}, rows)
    pairs = len(chosen)
    a, b, gates = integers(rng, pairs // top, k, dtype=bf16), integers(rng, 4, n, k, dtype=bf16), powers(rng, pairs)
    b[1] = np.nan
    out = blank(pairs + 1, n, dtype=bf16)
    launch(name, a, b, out, None, None, gates, slots, owners, padded, pairs, n, k, 0, grid=(len(owners) * cdiv(n, columns),))
    want = [wide(b[e]) @ wide(a[pair // top]) * gates[pair] * (e >= 0) for pair, e in enumerate(chosen)]
    assert_array_equal(wide(out[:pairs]), wide(np.array(want).astype(bf16)))
    assert np.isnan(wide(out[pairs])).all()


def check_scaled_experts(launch, rng, name, a, b, a_scales, b_scales, group_n):
    top, rows, columns, depth = constants(name)
    pairs, (_, n, k) = len(a) * top, b.shape
    chosen, slots, owners, padded = route(rng, {1: pairs - 8, -1: 3, 0: 5}, rows)
    out = blank(pairs + 1, n, dtype=f32)
    launch(name, a, b, out, a_scales, b_scales, np.ones(pairs, f32), slots, owners, padded, pairs, n, k, group_n,
           grid=(len(owners) * cdiv(n, columns),))
    products = np.array([scaled_product(a, b[e], a_scales, b_scales[e], group_n, depth) for e in range(2)])
    assert_array_equal(out[:pairs], np.where(chosen[:, None] < 0, 0, products[chosen, np.arange(pairs) // top]))
    assert np.isnan(out[pairs]).all()


@pytest.mark.parametrize("name, tokens", [("scaled-experts-64", 41), ("scaled-experts-16", 13)])
def test_block_scaled_experts(launch, rng, name, tokens):
    a, b = integers(rng, tokens, 400, dtype=fp8), integers(rng, 2, 144, 400, dtype=fp8)
    check_scaled_experts(launch, rng, name, a, b, powers(rng, tokens, 4), powers(rng, 2, 2, 4), 128)


def check_block_scaled(launch, name, a, b, a_scales, b_scales, group_n):
    rows, columns, _ = constants(name)
    (m, k), n = a.shape, len(b)
    out = blank(m + 1, n, dtype=f32)
    launch(name, a, b, out, a_scales, b_scales, m, n, k, group_n, 128, grid=(cdiv(m, rows) * cdiv(n, columns),))
    assert_array_equal(out[:m], scaled_product(a, b, a_scales, b_scales, group_n, 128))
    assert np.isnan(out[m]).all()


@pytest.mark.parametrize("name, m, n, group_n", [
    ("scaled-64", 128, 192, 128), ("scaled-64", 128, 128, 48), ("scaled-64", 70, 144, 64), ("scaled-64", 70, 80, 24),
    ("scaled-16", 16, 256, 128), ("scaled-16", 5, 208, 96),
])
def test_block_scaled(launch, rng, name, m, n, group_n):
    a, b = integers(rng, m, 400, dtype=fp8), integers(rng, n, 400, dtype=fp8)
    check_block_scaled(launch, name, a, b, powers(rng, m, 4), powers(rng, cdiv(n, group_n), 4), group_n)


def extreme_case(rng, extreme, m, n):
    """Operands and scales over three groups of K. `(dot * row) * column` and its sum are exact, and never subnormal."""
    a, b = integers(rng, m, 384, dtype=f32), integers(rng, n, 384, dtype=f32)
    rows, columns = powers(rng, m, 3), np.ones((1, 3), f32)
    if extreme == "overflow":  # row * column is 2^130 in every other row, and the dots are small
        a, b, columns = a * 2.0**-9, b * 2.0**-9, columns * 2.0**60
        rows[::2] = 2.0**70
    elif extreme == "underflow":  # it is 2^-141 and would round, and the dots are large
        a, b, columns = (abs(a) + 1) * 2.0**7, (abs(b) + 1) * 2.0**7, columns * 2.0**-70
        rows[::2] = 2.0**-71 * (1 + 2.0**-10)
    elif extreme == "far apart":  # the ratio of one step's scale to the next overflows, then underflows
        a[:, :128] = a[:, 256:] = 0
        rows *= np.float32([2.0**100, 2.0**-100, 2.0**100])
    elif extreme == "zero rows":  # in the first step, a middle one, the last, and all
        rows[0::5, 0] = rows[1::5, 1] = rows[2::5, 2] = rows[3::5] = 0
    else:
        columns[0, 1] = 0
    return a.astype(fp8), b.astype(fp8), rows, columns


EXTREMES = ["overflow", "underflow", "far apart", "zero rows", "zero columns"]


@pytest.mark.parametrize("extreme", EXTREMES)
@pytest.mark.parametrize("name", ["scaled-64", "scaled-16"])
def test_block_scales_of_extreme_size(launch, rng, name, extreme):
    check_block_scaled(launch, name, *extreme_case(rng, extreme, constants(name)[0], 64), 128)


@pytest.mark.parametrize("extreme", EXTREMES)
def test_block_scales_of_extreme_size_in_experts(launch, rng, extreme):
    a, b, a_scales, b_scales = extreme_case(rng, extreme, 21, 64)
    check_scaled_experts(launch, rng, "scaled-experts-64", a, np.stack([b, b[::-1]]), a_scales, np.stack([b_scales, -b_scales]), 128)


def attend(q, k, v, scale, causal=False):
    """The result and each row's log of its sum. Under a causal mask the queries are the last tokens."""
    scores = wide(q) @ wide(k).T * scale
    if causal:
        scores[~np.tri(len(q), len(k), len(k) - len(q), bool)] = -np.inf
    lse = np.logaddexp.reduce(scores, 1)
    return np.exp(scores - lse[:, None]) @ wide(v), lse


def page_table(rng, lengths, page):
    """The table, the number of pages, and each sequence's slots. Spare entries name page 0, which no sequence owns."""
    needed = [cdiv(length, page) for length in lengths]
    pages = np.split(1 + rng.permutation(sum(needed)), np.cumsum(needed)[:-1])
    table = np.int32([np.pad(own, (0, max(needed) + 2 - len(own))) for own in pages])
    slots = [(own[:, None] * page + np.arange(page)).ravel()[:length] for own, length in zip(pages, lengths)]
    return table, sum(needed) + 1, slots


@pytest.mark.parametrize("name, new, lengths", [
    ("paged-16", [1, 1, 0, 6, 1], [133, 1, 9, 35, 64]), ("paged-64", [21, 1, 17], [21, 50, 139]),
])
def test_paged_attention(launch, rng, name, new, lengths):
    kv_heads, group, size, page, rows, _ = constants(name)
    table, pages, slots = page_table(rng, lengths, page)
    starts = np.int32([0, *np.cumsum(new)])
    q, out = normal(rng, sum(new), kv_heads * group, size), blank(sum(new) + 1, kv_heads * group, size)
    keys, values, want = blank(pages * page, kv_heads, size), blank(pages * page, kv_heads, size), wide(out)
    for own, start, end in zip(slots, starts, starts[1:]):
        keys[own], values[own] = normal(rng, 2, len(own), kv_heads, size)
        for h in range(kv_heads * group):
            want[start:end, h], _ = attend(q[start:end, h], keys[own, h // group], values[own, h // group], 0.2, causal=True)
    launch(name, q, keys, values, out, table, starts, np.int32(lengths), len(new), table.shape[1], 0.2,
           grid=(sum(new) // (rows // group) + len(new), kv_heads))
    assert_allclose(wide(out), want, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("heads, lengths", [(16, [301, 2, 96]), (20, [110])])
def test_latent_decoding(launch, rng, heads, lengths):
    content, rotary, page, splits, rows, _ = constants("latent-16")
    table, pages, slots = page_table(rng, lengths, page)
    q, cache = normal(rng, len(lengths), heads, content + rotary), blank(pages * page, content + rotary)
    out, lse = blank(len(lengths), heads, splits, content, dtype=f32), blank(len(lengths), heads, splits, dtype=f32)
    want, want_lse = wide(out), wide(lse)
    for s, own in enumerate(slots):
        cache[own] = normal(rng, len(own), content + rotary)
        share = cdiv(len(own), splits)
        for split, begin in enumerate(range(0, len(own), share)):
            keys = cache[own[begin : begin + share]]
            want[s, :, split], want_lse[s, :, split] = attend(q[s], keys, keys[:, :content], 0.1)
    launch("latent-16", q, cache, out, lse, table, np.int32(lengths), heads, table.shape[1], 0.1,
           grid=(len(lengths), cdiv(heads, rows), splits))
    assert_allclose(out, want, rtol=2e-3, atol=2e-3)
    assert_allclose(lse, want_lse, atol=1e-4)


@pytest.mark.parametrize("name, head_stride", [("padded-80", 96), ("padded-40", 48)])
def test_a_head_that_is_smaller_than_its_tile(launch, rng, name, head_stride):
    size, _, causal, rows, _ = constants(name)
    starts, heads = np.int32([0, 101, 120]), 2
    q, k, v, out = (blank(121, heads, head_stride) for _ in range(4))
    q[:120, :, :size], k[:120, :, :size], v[:120, :, :size] = normal(rng, 3, 120, heads, size)
    want = wide(out)
    for start, end in zip(starts, starts[1:]):
        for h in range(heads):
            own = np.s_[start:end, h, :size]
            want[own], _ = attend(q[own], k[own], v[own], 0.15, causal)
    launch(name, q, k, v, out, starts, heads * head_stride, head_stride, 0.15, grid=(2, heads, cdiv(101, rows)))
    assert_allclose(wide(out), want, rtol=2e-3, atol=2e-3)


def test_a_chunked_scan_equals_the_recurrence_over_tokens(launch, rng):
    dk, dv, chunk, _ = constants("scan")
    origins, tokens = np.int32([[-1, -1, -1, -1], [1, -1, 0, -1]]), 3 * chunk + 21
    q, k, v = normal(rng, 2, tokens, dk, scale=0.2), normal(rng, 2, tokens, dk, scale=0.2), normal(rng, 2, tokens, dv)
    initial, steps = normal(rng, 2, dk, dv), -0.03 * rng.random((2, tokens))
    decays = np.hstack([steps[:, at : at + chunk].cumsum(1) for at in range(0, tokens, chunk)]).astype(f32)
    out, final = blank(2, tokens, dv), blank(2, dk, dv, dtype=f32)
    launch("scan", q, k, v, decays, initial, origins, out, final, tokens, grid=(2,))
    for head in range(2):
        state, want = np.zeros((dk, dv)), []
        for t in range(tokens):
            if t % chunk == 0 and origins[head, t // chunk] >= 0:
                state = wide(initial[origins[head, t // chunk]])
            state = np.exp(steps[head, t]) * state + np.outer(wide(k[head, t]), wide(v[head, t]))
            want.append(wide(q[head, t]) @ state)
        assert_allclose(wide(out[head]), want, rtol=2e-3, atol=5e-3)
        assert_allclose(final[head], state, rtol=2e-3, atol=5e-3)


def test_a_state_that_feeds_its_own_update(launch, rng):
    dk, dv, chunk = constants("states")
    gates, tokens = np.float32([[0.9, 0.5, 0, 0.7, 0.8], [0, 0.6, 0.9, 0.4, 0]]), 4 * chunk + 9
    k, w, v = normal(rng, 2, tokens, dk, scale=0.1), normal(rng, 2, tokens, dk, scale=0.1), normal(rng, 2, tokens, dv)
    states, want = blank(2, 6, dk, dv), np.zeros((2, 6, dk, dv))
    launch("states", k, w, v, gates, states, tokens, grid=(2,))
    for (head, step), gate in np.ndenumerate(gates):
        own, state = np.s_[head, step * chunk : (step + 1) * chunk], want[head, step]
        want[head, step + 1] = gate * state + wide(k[own]).T @ (wide(v[own]) - wide(w[own]) @ state) if gate else state
    assert_allclose(wide(states), want, rtol=2e-3, atol=5e-3)


@pytest.mark.parametrize("m, n, k", [(192, 192, 128), (150, 144, 208), (40, 80, 48)])
def test_persistent_gemm(launch, rng, m, n, k):
    a, b, out = integers(rng, m, k), integers(rng, n, k), blank(m + 1, n)
    launch("persistent", a, b, out, m, n, k, grid=(constants("persistent")[0],))
    assert_array_equal(out, np.vstack([wide(a) @ wide(b).T, blank(n)]))


@pytest.mark.parametrize("k", [0, 48, 272])
def test_a_gemm_whose_loop_is_a_while(launch, rng, k):
    a, b, out = integers(rng, 70, max(k, 1)), integers(rng, max(k, 1), 80), blank(71, 80)
    launch("while", a, b, out, 70, 80, k, grid=(2, 2))
    assert_array_equal(out, np.vstack([wide(a[:, :k]) @ wide(b[:k]), blank(80)]))


@pytest.mark.parametrize("k", [48, 336])
def test_split_k_adds_to_what_is_there(launch, rng, k):
    a, b, out = integers(rng, 70, k), integers(rng, k, 48), integers(rng, 71, 48, dtype=f32)
    want = out + np.vstack([wide(a) @ wide(b), np.zeros(48)])
    launch("split-k", a, b, out, 70, 48, k, grid=(2, 1, constants("split-k")[0]))
    assert_array_equal(out, want)


@pytest.mark.beyond_triton
@pytest.mark.parametrize("offsets", [[(0, 0), (37, 16), (90, 72), (100, 0)], [(-5, 0), (-64, 0), (3, -24), (-40, -80)]])
def test_descriptors_at_loaded_offsets(launch, rng, offsets):
    (rows, columns, _), (m, n, k), margin = constants("descriptor"), (100, 80, 208), 80
    memory, b, out = blank(m + 2 * margin, k), integers(rng, n, k), blank(len(offsets) * rows, n)
    a = memory[margin:-margin]
    a[:] = integers(rng, m, k)
    launch("descriptor", a, b, out, np.int32(offsets), m, n, k, grid=(len(offsets), cdiv(n, columns)))
    padded = np.pad(wide(a), margin)
    assert_array_equal(out, np.vstack([padded[margin + row :, margin + shift :][:rows, :k] for row, shift in offsets]) @ wide(b).T)


def pack(nibbles):
    ordered = nibbles.reshape(len(nibbles), -1, 8)[..., [0, 2, 4, 6, 1, 3, 5, 7]].astype(np.uint8)
    return np.ascontiguousarray(ordered[..., 0::2] | ordered[..., 1::2] << 4).view(np.int32)


@pytest.mark.parametrize("m, n, k", [(16, 256, 192), (19, 80, 144)])
def test_weights_packed_along_the_columns(launch, rng, m, n, k):
    (rows, columns, _), group = constants("packed"), 64
    weights, zeros = rng.integers(0, 16, (k, n)), rng.integers(0, 16, (cdiv(k, group), n))
    a, scales, out = integers(rng, m, k), powers(rng, *zeros.shape).astype(f16), blank(m + 1, n, dtype=f32)
    launch("packed", a, pack(weights), pack(zeros), scales, out, m, n, k, group, grid=(cdiv(m, rows), cdiv(n, columns)))
    own = np.arange(k) // group
    assert_array_equal(out, np.vstack([wide(a) @ ((weights - zeros[own]) * wide(scales[own])), blank(n)]))
