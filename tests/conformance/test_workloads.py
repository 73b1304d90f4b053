"""The yardstick's kernels at small, ragged sizes, against float64."""

import ml_dtypes
import numpy as np
import pytest

f16, f32, bf16 = np.float16, np.float32, ml_dtypes.bfloat16
STREAMING, GEMM, ATTENTION = (f"../benchmarks/kernels/{name}" for name in ("streaming", "gemm", "attention"))
rng = np.random.default_rng(7)


def randn(*shape, dtype=bf16):
    return rng.standard_normal(shape).astype(dtype)


def blank(*shape, dtype=bf16):
    return np.full(shape, np.nan, dtype)


def wide(*arrays):
    return [a.astype(np.float64) for a in arrays]


def assert_close(got, want, tolerance=1e-2):
    assert np.linalg.norm(got.astype(np.float64) - want) <= tolerance * np.linalg.norm(want)


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def test_add(run):
    x, y, out = randn(2500, dtype=f32), randn(2500, dtype=f32), blank(2500, dtype=f32)
    run(f"{STREAMING}:add", x, y, out, 2500, BLOCK=1024, grid=(3,))
    assert_close(out, x + y, 0)


def test_swiglu(run):
    gate, up, out = randn(2000), randn(2000), blank(2000)
    run(f"{STREAMING}:swiglu", gate, up, out, 2000, BLOCK=1024, grid=(2,))
    gate, up = wide(gate, up)
    assert_close(out, gate / (1 + np.exp(-gate)) * up)


@pytest.mark.parametrize("cols", [781, 1024])
def test_softmax(run, cols):
    x, out = randn(5, cols), blank(5, cols)
    run(f"{STREAMING}:softmax", x, out, cols, cols, BLOCK=1024, grid=(5,))
    assert_close(out, softmax(*wide(x)))


def test_rms_norm(run):
    x, weight, out = randn(3, 1280), randn(1280), blank(3, 1280)
    run(f"{STREAMING}:rms_norm", x, weight, out, 1280, 1280, 1e-6, BLOCK=2048, grid=(3,))
    x, weight = wide(x, weight)
    assert_close(out, x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-6) * weight)


def test_cross_entropy(run):
    logits, labels, loss = randn(3, 5003), np.array([0, 5002, 17]), blank(3, dtype=f32)
    run(f"{STREAMING}:cross_entropy", logits, labels, loss, 5003, 5003, BLOCK=2048, grid=(3,))
    assert_close(loss, -np.log(softmax(*wide(logits))[range(3), labels]), 1e-5)


def test_transpose(run):
    x, out = randn(80, 112), blank(112, 80)
    run(f"{STREAMING}:transpose", x, out, 80, 112, BLOCK=64, grid=(2, 2))
    assert_close(out, *wide(x.T), 0)


def test_cumsum(run):
    x, out = randn(2, 1000, dtype=f32), blank(2, 1000, dtype=f32)
    run(f"{STREAMING}:row_cumsum", x, out, 1000, BLOCK=1024, grid=(2,))
    assert_close(out, x.astype(np.float64).cumsum(1), 1e-5)


@pytest.mark.parametrize("b_transposed", [False, True])
@pytest.mark.parametrize("m, n, k", [(256, 128, 192), (144, 80, 112), (131, 67, 45)])
def test_matmul(run, m, n, k, b_transposed):
    a, b, c = randn(m, k), randn(n, k).T if b_transposed else randn(k, n), blank(m, n)
    strides = [s // 2 for s in a.strides + b.strides]
    run(f"{GEMM}:matmul", a, b, c, m, n, k, *strides, n, BM=128, BN=64, BK=64, num_warps=8,
        grid=(-(-m // 128) * -(-n // 64),))
    assert_close(c, np.matmul(*wide(a, b)))


def test_matmul_int4(run):
    m, n, k = 9, 128, 256
    a, scale, c = randn(m, k, dtype=f16), randn(k // 128, n, dtype=f16), blank(m, n, dtype=f16)
    packed = rng.integers(-(2**31), 2**31, (k // 8, n), dtype=np.int32)
    weights = (((packed[:, None] >> np.arange(0, 32, 4)[:, None]) & 15) - 8).reshape(k, n)
    run(f"{GEMM}:matmul_int4", a, packed, scale, c, m, n, k, BM=16, BN=64, BK=64, grid=(2, 1))
    assert_close(c, np.matmul(*wide(a, weights * scale.repeat(128, 0))))


def test_fused_mlp(run):
    x, w1, w2, out = randn(100, 64), randn(64, 192), randn(192, 64), blank(100, 64)
    run(f"{GEMM}:fused_mlp", x, w1, w2, out, 100, D=64, HIDDEN=192, BM=64, BH=64, grid=(2,))
    x, w1, w2 = wide(x, w1, w2)
    assert_close(out, np.maximum(x @ w1, 0) @ w2)


@pytest.mark.parametrize("d, s, causal, group, window, softcap", [
    (64, 256, False, 1, 0, 0), (128, 200, False, 1, 0, 0), (128, 272, True, 1, 0, 0), (64, 300, True, 2, 70, 2.0),
])
def test_attention_forward(run, d, s, causal, group, window, softcap):
    q, k, v = randn(2, s, d), randn(2 // group, s, d), randn(2 // group, s, d)
    out, lse = blank(2, s, d), blank(2, s, dtype=f32)
    run(f"{ATTENTION}:forward", q, k, v, out, lse, s, d**-0.5, D=d, BM=128, BN=64, CAUSAL=causal, GROUP=group,
        WINDOW=window, SOFTCAP=softcap, num_warps=8, grid=(-(-s // 128), 2))
    q, k, v = wide(q, k.repeat(group, 0), v.repeat(group, 0))
    score = q @ k.swapaxes(1, 2) * d**-0.5
    score = softcap * np.tanh(score / softcap) if softcap else score
    behind = np.arange(s)[:, None] - np.arange(s)
    score = np.where((behind >= (0 if causal else -s)) & (behind < (window or s)), score, -np.inf)
    assert_close(out, softmax(score) @ v)
    assert_close(lse, np.log2(np.exp(score).sum(-1)), 1e-4)


def test_attention_backward_kv(run):
    s, d = 128, 64
    inputs = [randn(s, d) for _ in range(4)]
    q, k, v, dout = wide(*inputs)
    score = np.where(np.tri(s, dtype=bool), q @ k.T * d**-0.5, -np.inf)
    p = softmax(score)
    lse, delta = np.log2(np.exp(score).sum(1)), (p @ v * dout).sum(1)
    run(f"{ATTENTION}:backward_kv", *inputs, lse.astype(f32), delta.astype(f32), dk := blank(s, d),
        dv := blank(s, d), s, d**-0.5, D=d, BM=32, BN=64, grid=(2, 1))
    assert_close(dv, p.T @ dout)
    assert_close(dk, (p * (dout @ v.T - delta[:, None])).T @ q * d**-0.5)


def test_paged_decode(run):
    kv_heads, group, d, page, lengths = 2, 4, 64, 16, np.array([1, 150], np.int32)
    q, out = randn(2, kv_heads, group, d), blank(2, kv_heads, group, d)
    k, v = randn(20, page, kv_heads, d), randn(20, page, kv_heads, d)
    pages = rng.permutation(20).astype(np.int32).reshape(2, 10).copy()
    run(f"{ATTENTION}:paged_decode", q, k, v, pages, lengths, out, 10, d**-0.5, KV_HEADS=kv_heads, GROUP=group,
        D=d, PAGE=page, BN=64, grid=(2, kv_heads))
    for b, h in np.ndindex(2, kv_heads):
        query, keys, values = wide(q[b, h], *(t[pages[b], :, h].reshape(-1, d)[:lengths[b]] for t in (k, v)))
        assert_close(out[b, h], softmax(query @ keys.T * d**-0.5) @ values)
