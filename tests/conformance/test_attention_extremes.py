"""The attention library where scores are huge, and with hooks that it cannot honour."""

import numpy as np
import pytest
from attention_reference import call
from numpy.testing import assert_allclose

import nereid
from nereid.attention import backward, decode, forward

HEADER = "import triton\nimport triton.language as tl\n@triton.jit\n"
SCORES, PAIRS = "(value, batch, head, q_pos, k_pos, extra):\n    ", "(batch, head, q_pos, k_pos, extra):\n    "
ROWS = "(x, batch, head, position, channel, extra):\n    "


@pytest.fixture
def backend(backend):
    if backend not in ("sm_90a", "gfx942", "gpu"):
        pytest.skip("it does not depend on what sets this target apart")
    return backend


def variant(source):
    return nereid.parse(f"{HEADER}def {source}\n", "variant.py")


def gradient_of_values(backend, q, k, v, d_out, *hooks, **options):
    out, lse = call(forward, backend, q, k, v, *hooks, return_lse=True, **options)
    gradients = call(backward, backend, d_out, q, k, v, out, lse, *hooks, **options)
    assert all(np.isfinite(gradient).all() for gradient in gradients)
    return gradients[2][0]


def softmax(scores):
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def test_gradients_of_rows_that_see_only_a_fill(backend):
    filled = variant(f"score{SCORES}return tl.where(k_pos <= q_pos - 20 * head, value, extra[0])")
    q, k, v, d_out = np.random.default_rng(0).normal(size=(4, 1, 2, 150, 32)).astype(np.float16)
    seen = np.arange(150) <= np.arange(150)[:, None] - 20 * np.arange(2)[:, None, None]
    for fill in (-1e4, -1e9, -1e30):
        weights = softmax(np.where(seen, q[0].astype(float) @ k[0].swapaxes(1, 2) / 32**0.5, fill))
        assert_allclose(gradient_of_values(backend, q, k, v, d_out, filled, (fill,)),
                        weights.swapaxes(1, 2) @ d_out[0], atol=5e-3)


@pytest.mark.parametrize("scale", [0.1, -0.1])
def test_gradients_of_huge_scores(backend, scale):
    """Every score is about 10^8, and each key has a twin."""
    q, k, v, d_out = np.random.default_rng(1).integers(-2, 3, (4, 1, 1, 100, 32)).astype(np.float16)
    q, k = q * 4096, np.repeat(k[:, :, :50], 2, 2) * 8192
    weights = softmax(q[0].astype(float) @ k[0].swapaxes(1, 2) * scale)
    assert_allclose(gradient_of_values(backend, q, k, v * 0, d_out, None, (), scale=scale),
                    weights.swapaxes(1, 2) @ d_out[0], atol=2e-2)


@pytest.mark.parametrize("source", [
    f"activation{SCORES}return value / (tl.sum(value, 1)[:, None] + 1e-6)",
    f"score{SCORES}return tl.cumsum(value, 1)",
    f"score{SCORES}return value - tl.max(value)",
    f"mask{PAIRS}return k_pos <= tl.max(q_pos)",
    f"weight{PAIRS}return tl.flip(k_pos, 1)",
    f"key{ROWS}return x - tl.sum(x, 0)[None, :]",
    "sink(batch, head, q_pos, extra):\n    return tl.min(q_pos)",
])
def test_a_hook_that_mixes_positions_is_refused_at_its_line(backend, source):
    q = np.ones((1, 1, 300, 32), np.float16)
    with pytest.raises(nereid.Error, match=r"variant\.py:5:\d+: error: a hook sees one block of positions"):
        call(forward, backend, q, q, q, variant(source), ())


def test_a_hook_may_sum_along_an_axis_of_its_own(backend):
    bias = variant(f"score{SCORES}return value + tl.sum(k_pos[:, :, None] % 3 * tl.arange(0, 2)[None, None, :], 2)")
    q, k, v = np.random.default_rng(2).normal(size=(3, 1, 1, 150, 32)).astype(np.float16)
    expected = softmax(q.astype(float) @ k.swapaxes(2, 3) / 32**0.5 + np.arange(150) % 3) @ v
    assert_allclose(call(forward, backend, q, k, v, bias, ()), expected, atol=5e-3)


@pytest.mark.parametrize("page", [1000, 2**30])
def test_a_bad_page_is_blamed_on_the_cache(backend, page):
    if backend == "gpu":
        pytest.skip("only the simulator reports faults")
    causal = variant(f"mask{PAIRS}return k_pos <= q_pos")
    q, (k, v) = np.ones((1, 1, 1, 32), np.float16), (np.ones((2, 1, 16, 32), np.float16) for _ in range(2))
    with pytest.raises(nereid.Error, match=r"^<attention>/pages.py:\d+:\d+: error: out of bounds: .* of '[kv]"):
        decode(q, k, v, np.int32([[0, page]]), np.int32([32]), causal, target=backend)


def test_a_sequence_decodes_to_the_same_bits_in_any_batch(backend):
    rng = np.random.default_rng(3)
    q, (k, v) = rng.normal(size=(8, 2, 1, 32)).astype(np.float16), rng.normal(size=(2, 128, 1, 16, 32)).astype(np.float16)
    table, lengths = np.int32([rng.permutation(128) for _ in range(8)]), np.int32([1400, 300, 2048, 5, 5, 5, 5, 5])
    together = call(decode, backend, q, k, v, table, lengths, return_lse=True)
    for at, pages in [(0, 88), (1, 19)]:
        alone = call(decode, backend, q[at : at + 1], k, v, table[at : at + 1, :pages], lengths[at : at + 1], return_lse=True)
        for one, all_of_them in zip(alone, together):
            np.testing.assert_array_equal(one[0], all_of_them[at])
