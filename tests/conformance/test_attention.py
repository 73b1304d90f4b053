"""The attention library against float64, gradients included."""

import ml_dtypes
import numpy as np
import pytest
from attention_reference import BF16, Model, assert_close, attend, call, gallery, gallery_model

import nereid
from nereid.attention import Packing, Tiling, backward, decode, forward

NAMES = "the output", "the log-sum-exp", "the gradient of q", "the gradient of k", "the gradient of v"
HEADER = "import triton\nimport triton.language as tl\nfrom triton.language.extra import libdevice\n"
# One target for each way of feeding the matrix units: the copy engine, cp.async, and registers.
FAMILIES = "sm_90a", "sm_100a", "sm_80", "gfx942", "gfx1100"


@pytest.fixture
def backend(backend):
    if backend == "triton":
        pytest.skip("the library is Nereid's own")
    return backend


def only_on(backend, *targets):
    if backend not in (*targets, "gpu"):
        pytest.skip("it does not depend on what sets this target apart")


def random(dtype, *shapes, spread=1.0):
    rng = np.random.default_rng(1)
    return [(rng.normal(size=shape) * spread).astype(dtype) for shape in shapes]


def operands(batch, heads, key_heads, queries, keys, size, value_size, dtype=np.float16):
    return random(dtype, (batch, heads, queries, size), (batch, key_heads, keys, size),
                  (batch, key_heads, keys, value_size), (batch, heads, queries, value_size))


def run_both_passes(backend, model, q, k, v, d_out, d_lse=None, **options):
    variant = model.variant, model.extra
    if model.activation:
        out, lse = call(forward, backend, q, k, v, *variant, **options), None
    else:
        out, lse = call(forward, backend, q, k, v, *variant, return_lse=True, **options)
    return out, lse, *call(backward, backend, d_out, q, k, v, out, lse, *variant, d_lse=d_lse, **options)


def compare(results, expected, dtype):
    for name, got, wanted in zip(NAMES, results, expected):
        if wanted is not None:
            assert_close(name, got, wanted, dtype)


def check(backend, model, q, k, v, d_out, **options):
    results = run_both_passes(backend, model, q, k, v, d_out, **options)
    compare(results, attend(model, q, k, v, d_out, **options), q.dtype)
    return results


def variant(source):
    return nereid.parse(HEADER + source.replace("\ndef ", "\n@triton.jit\ndef "), "variant.py")


@pytest.mark.parametrize("name", ["causal", "sliding_window", "alibi", "soft_cap", "prefix_lm", "document",
                                  "relative_bias", "sinks", "sigmoid", "rotary", "dropout", "selected_blocks"])
def test_gallery(backend, name):
    q, k, v, d_out = operands(2, 2, 1, 270, 270, 32, 32)
    # Scores must be large for a cap of 50 to show.
    check(backend, gallery_model(name, 2, 2, 270, 32), q, k, v, d_out, scale=3.0 if name == "soft_cap" else None)


@pytest.mark.parametrize("size, value_size, dtype", [(128, 128, BF16), (80, 96, np.float16), (256, 256, BF16),
                                                     (64, 20, BF16), (1, 3, np.float16)])
def test_head_sizes(backend, size, value_size, dtype):
    only_on(backend, *FAMILIES)
    check(backend, Model(), *operands(1, 4, 2, 70, 150, size, value_size, dtype))


@pytest.mark.parametrize("queries, keys", [(0, 5), (5, 0), (0, 0), (1, 1), (1, 140), (140, 1)])
def test_short_sequences(backend, queries, keys):
    only_on(backend, "sm_90a", "gfx942")
    check(backend, gallery_model("causal", 2, 2, 1, 32), *operands(2, 2, 1, queries, keys, 32, 32))


def test_empty_batch(backend):
    check(backend, Model(), *operands(0, 2, 1, 5, 5, 32, 32))


def test_strided_operands_and_a_gradient_of_the_log_sum_exp(backend):
    only_on(backend, "sm_90a", "gfx942")
    fused, wide, d_lse = *random(np.float16, (2, 150, 3, 2, 32), (2, 2, 150, 64)), *random(np.float32, (2, 2, 150))
    q, k, v = fused.transpose(2, 0, 3, 1, 4)
    check(backend, gallery_model("causal", 2, 2, 150, 32), q, k, v, wide[..., ::2], d_lse=d_lse, scale=-0.2)


def test_rows_that_see_nothing_give_zeros(backend):
    only_on(backend, "sm_90a", "gfx942")
    model = Model(variant("""
def mask(batch, head, q_pos, k_pos, extra):
    return (k_pos < q_pos - 140) & (q_pos % 7 != 0)
def score(value, batch, head, q_pos, k_pos, extra):
    return tl.where(q_pos % 5 == 0, float("-inf"), value * tl.log((q_pos - k_pos).to(tl.float32)) / 5)
"""), mask=lambda b, h, i, j: (j < i - 140) & (i % 7 != 0) & (i % 5 != 0), score=lambda x, b, h, i, j: x * np.log(i - j) / 5)
    out, lse, d_q, _, _ = check(backend, model, *operands(1, 1, 1, 200, 200, 32, 32))
    blind = [0, 140, 145, 147]
    assert not out[0, 0, blind].any() and not d_q[0, 0, blind].any() and np.isneginf(lse[0, 0, blind]).all()


def test_a_weight_that_is_infinite_where_the_mask_hides_it(backend):
    only_on(backend, "sm_90a", "gfx942")
    model = Model(variant("""
def mask(batch, head, q_pos, k_pos, extra):
    return k_pos <= (q_pos & -1)
def weight(batch, head, q_pos, k_pos, extra):
    return 1 / (q_pos - k_pos + 1)
"""), mask=lambda b, h, i, j: j <= i, weight=lambda b, h, i, j: 1 / (abs(i - j) + 1))
    check(backend, model, *operands(1, 1, 1, 200, 200, 32, 32))


def test_a_huge_stand_in_for_minus_infinity(backend):
    only_on(backend, "sm_90a", "gfx942")
    model = Model(variant("""
def score(value, batch, head, q_pos, k_pos, extra):
    return tl.where(k_pos >= q_pos, value, -1e30)
"""), mask=lambda b, h, i, j: j >= i)
    check(backend, model, *operands(1, 1, 1, 200, 200, 32, 32))


def test_hooks_see_only_positions_inside_the_sequences(backend):
    """The simulator reports a read outside either table."""
    only_on(backend, "sm_90a", "gfx942")
    (bias,) = random(np.float32, (2, 2, 131, 133))
    shown = np.random.default_rng(2).random((2, 2, 131, 133)) < 0.5
    shown[0, 1, :128, :128], shown[1, 0, :128, :128] = True, False
    model = Model(variant("""
def at(table, batch, head, q_pos, k_pos):
    return tl.load(table + ((batch * 2 + head) * 131 + q_pos) * 133 + k_pos)
def score(value, batch, head, q_pos, k_pos, extra):
    return value + at(extra[0], batch, head, q_pos, k_pos)
def mask(batch, head, q_pos, k_pos, extra):
    return at(extra[1], batch, head, q_pos, k_pos)
"""), (bias, shown), score=lambda x, *at: x + bias[at], mask=lambda *at: shown[at])
    check(backend, model, *operands(2, 2, 1, 131, 133, 32, 32))


def test_variants_compose(backend):
    only_on(backend, "sm_90a", "gfx942")
    alibi, sinks = (gallery_model(name, 1, 2, 300, 32) for name in ("alibi", "sinks"))
    model = Model([gallery("causal"), gallery("sliding_window"), alibi.variant, gallery("soft_cap"), sinks.variant],
                  [(), (40,), alibi.extra, (), sinks.extra], mask=lambda b, h, i, j: (j <= i) & (i - j < 40),
                  score=lambda x, *at: 50 * np.tanh(alibi.score(x, *at) / 50), sink=sinks.sink)
    check(backend, model, *operands(1, 2, 2, 300, 300, 32, 32), scale=3.0)


def test_every_transform_of_rows_and_a_branch(backend):
    only_on(backend, "sm_90a", "gfx942")
    normalize = lambda x, *_: x / np.sqrt((x * x).mean(3, keepdims=True) + 1e-6)
    model = Model(variant("""
def query(x, batch, head, position, channel, extra):
    return x * tl.rsqrt(tl.sum(x * x, 1)[:, None] / 24 + 1e-6)
key = query
def value(x, batch, head, position, channel, extra):
    return tl.exp(x / 2) + channel * 0.1
def output(x, batch, head, position, channel, extra):
    return x * tl.sigmoid(x) - position * 0.01
def score(value, batch, head, q_pos, k_pos, extra):
    if head == 1:
        value = libdevice.atan(value) * value
    return value
"""), query=normalize, key=normalize, value=lambda x, b, h, i, d: np.exp(x / 2) + d * 0.1,
        output=lambda x, b, h, i, d: x / (1 + np.exp(-x)) - i * 0.01,
        score=lambda x, b, h, i, j: np.where(h == 1, np.arctan(x) * x, x))
    check(backend, model, *operands(1, 2, 1, 70, 90, 24, 24))


@pytest.mark.parametrize("name", ["prefix_lm", "rotary", "selected_blocks"])
def test_packed_sequences(backend, name):
    only_on(backend, "sm_90a", "gfx942")
    starts = [np.cumsum([0, *lengths], dtype=np.int32) for lengths in ([130, 0, 1, 7, 260], [140, 3, 1, 0, 257])]
    q, k, v, d_out = operands(1, 2, 1, starts[0][-1], starts[1][-1], 32, 32)
    model = gallery_model(name, 5, 2, 260 if name == "selected_blocks" else 140, 32)
    results = run_both_passes(backend, model, q, k, v, d_out, packing=Packing(*starts, 260, 257))
    qs, ks, vs, ds = (np.split(x, starts[side][1:-1], 2) for x, side in [(q, 0), (k, 1), (v, 1), (d_out, 0)])
    each = [attend(model, *one, batch=index) for index, one in enumerate(zip(qs, ks, vs, ds))]
    compare(results, [np.concatenate(parts, 2) for parts in zip(*each)], q.dtype)


SELECTS = """
def key_blocks(batch, head, q_pos, extra):
    return tl.load(extra[0] + q_pos // extra[1] * 2 + tl.arange(0, 2)[None, :]), 128
"""


@pytest.mark.parametrize("queries", [1, 128])
def test_blocks_that_no_query_selects_are_not_visited(backend, queries):
    """They hold NaN, which a weight of zero would not hide."""
    only_on(backend, "sm_90a", "gfx942")
    lists = np.random.default_rng(0).choice([0, 2, 3, -1, -99], (200, 2)).astype(np.int32)
    lists[:2] = [2, 0], [3, 3]
    model = Model(variant(SELECTS), (lists, queries), mask=lambda b, h, i, j: (lists[i // queries] == j[..., None] // 128).any(-1))
    q, k, v, d_out = operands(1, 2, 1, 200, 400, 32, 32)
    expected = attend(model, q, k, v, d_out)
    k[:, :, 128:256] = v[:, :, 128:256] = np.nan
    compare(run_both_passes(backend, model, q, k, v, d_out), expected, q.dtype)


@pytest.mark.parametrize("size", [2**31 - 1, 2**31, 2**32 + 8, 2**63 - 1])
def test_one_huge_block_holds_every_key(backend, size):
    only_on(backend, "sm_90a", "gfx942")
    model = Model(variant("\ndef key_blocks(batch, head, q_pos, extra): return 0, extra[0]"), (size,))
    check(backend, model, *operands(1, 1, 1, 20, 150, 32, 32))


def test_decoding_reads_no_page_that_is_not_selected(backend):
    only_on(backend, "sm_90a", "gfx942")
    q, k, v = random(BF16, (1, 2, 1, 32), *[(2, 1, 128, 32)] * 2)
    table, lists = np.int32([[2**20, 1, 2**20, 0, 2**20]]), np.int32([3, 1])
    out = call(decode, backend, q, k, v, table, np.int32([600]), variant(SELECTS), (lists, 1000))
    compare([out], attend(Model(), q, k.reshape(1, 1, 256, 32), v.reshape(1, 1, 256, 32)), BF16)


def check_decoding(backend, model, lengths, tokens=1, page=16, size=64, stored=BF16, heads=(8, 2), values=None,
                   **options):
    """`values` makes the values' cache from both of those that are drawn."""
    batch, pages = len(lengths), nereid.cdiv(max(lengths), page)
    table = np.random.default_rng(3).permutation(batch * pages).astype(np.int32).reshape(batch, pages)
    (q,) = random(BF16, (batch, heads[0], tokens, size))
    caches = [x.transpose(0, 2, 1, 3) for x in random(stored, *[(batch * pages, page, heads[1], size)] * 2)]
    caches = [caches[0], values(*caches)] if values else caches
    expected = []
    for index, length in enumerate(lengths):
        k, v = (np.concatenate(cache[table[index]], 1)[None, :, :length] for cache in caches)
        expected.append(attend(model, q[index:index + 1], k, v, batch=index, first_query=max(length - tokens, 0)))
        for cache in caches:
            unused = np.arange(length, pages * page)
            cache[table[index, unused // page], :, unused % page] = np.nan
    results = call(decode, backend, q, *caches, table, np.int32(lengths), model.variant, model.extra,
                   return_lse=not model.activation, **options)
    results = [results] if model.activation else results
    compare(results, [np.concatenate(parts) for parts in list(zip(*expected))[:len(results)]], BF16)


@pytest.mark.parametrize("splits", [1, 3])
def test_decoding(backend, splits):
    check_decoding(backend, Model(), [1100, 0, 1, 64], splits=splits, heads=(4, 1))


@pytest.mark.parametrize("name", ["sliding_window", "alibi", "document", "sinks", "sigmoid", "rotary", "dropout",
                                  "selected_blocks"])
def test_decoding_several_tokens_with_hooks(backend, name):
    only_on(backend, "sm_90a", "gfx942")
    model = gallery_model(name, 2, 8, 100 if name == "sliding_window" else 600, 48)
    check_decoding(backend, model, [600, 37], tokens=5, page=12, size=48, splits=130)


def test_an_fp8_cache(backend):
    model = gallery_model("fp8_cache", 2, 2, 150, 64)
    check_decoding(backend, model, [150, 20], stored=ml_dtypes.float8_e4m3fn)
    (q,), (k, v) = random(BF16, (1, 2, 40, 64)), random(ml_dtypes.float8_e4m3fn, (1, 2, 50, 64), (1, 2, 50, 64))
    compare([call(forward, backend, q, k, v, model.variant, model.extra)], attend(model, q, k, v), BF16)


@pytest.mark.parametrize("dtype, size, value_size", [(ml_dtypes.float8_e4m3fn, 128, 128), (ml_dtypes.float8_e4m3fnuz, 24, 16),
                                                     (ml_dtypes.float8_e4m3fn, 256, 200), (ml_dtypes.float8_e4m3fn, 320, 288)])
def test_fp8_operands_stay_within_the_stated_bound(backend, dtype, size, value_size):
    if size != 128:
        only_on(backend, "sm_90a", "gfx942")
    q, k, v, _ = operands(1, 2, 1, 20, 300, size, value_size, dtype)
    of_q, of_k, of_v = np.float32([0.5, 8]), np.float32([0.5]), np.float32([3])
    weights = np.exp(q.astype(float) @ k.astype(float).swapaxes(2, 3) * size**-0.5 * of_q[:, None, None] * of_k)
    weights, values = weights / weights.sum(3, keepdims=True), v.astype(float) * of_v
    out = call(forward, backend, q, k, v, gallery("fp8"), (of_q, of_k, of_v, 2))
    error = abs(out.astype(float) - weights @ values)
    bound = 0.07 * weights @ abs(values) + 2**-16 * weights.max(3, keepdims=True) * abs(values).sum(2, keepdims=True)
    assert out.dtype == BF16 and (error <= bound).all()
    # Roundings cancel, so a typical error is far smaller.
    assert error.mean() < 0.03 * abs(weights @ values).mean()


def test_fp8_sequences_that_are_packed_at_odd_places(backend):
    only_on(backend, "sm_90a", "gfx942")
    starts = np.int32([0, 131, 131, 136, 290])
    q, k, v, _ = operands(1, 2, 1, 290, 290, 32, 48, ml_dtypes.float8_e4m3fn)
    out = call(forward, backend, q, k, v, gallery("causal"), packing=Packing(starts, starts, 154, 154))
    for pieces in zip(*(np.split(x.astype(float), starts[1:-1], 2) for x in (out, q, k, v))):
        model = Model(mask=lambda b, h, i, j: j <= i)
        assert (abs(pieces[0] - attend(model, *pieces[1:])[0]) <= 0.071 * attend(model, *pieces[1:3], abs(pieces[3]))[0] + 1e-3).all()


def test_tilings_change_nothing(backend):
    only_on(backend, "sm_90a", "gfx942")
    model, (q, k, v, d_out) = gallery_model("causal", 1, 1, 150, 32), operands(1, 1, 1, 150, 150, 32, 32)
    out, lse = call(forward, backend, q, k, v, model.variant, return_lse=True, tiling=Tiling(64, 16, 4, 3))
    gradients = call(backward, backend, d_out, q, k, v, out, lse, model.variant,
                     tilings=(Tiling(16, 32, 1), Tiling(32, 64, 4)))
    compare((out, lse, *gradients), attend(model, q, k, v, d_out), q.dtype)
