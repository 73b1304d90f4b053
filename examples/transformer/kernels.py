"""The kernels of a decoder block. Activations are [token, feature], and weights [in, out]."""

import triton
import triton.language as tl


@triton.jit
def rms_norm(x_ptr, gain_ptr, out_ptr, WIDTH: tl.constexpr, eps=1e-6):
    column = tl.arange(0, WIDTH)
    row = tl.program_id(0) * WIDTH + column
    x = tl.load(x_ptr + row).to(tl.float32)
    tl.store(out_ptr + row, x * tl.rsqrt(tl.sum(x * x) / WIDTH + eps) * tl.load(gain_ptr + column))


@triton.autotune([triton.Config({"BM": 64, "BN": 64, "BK": 32}, num_warps=4),
                  triton.Config({"BM": 128, "BN": 128, "BK": 64}, num_warps=8)], key=["N", "K"])
@triton.jit
def linear(x_ptr, w_ptr, residual_ptr, out_ptr, M, N, K,
           BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """x @ w, plus the residual if there is one. BN divides N, and BK divides K."""
    m = (tl.program_id(0) * BM + tl.arange(0, BM))[:, None]
    n = (tl.program_id(1) * BN + tl.arange(0, BN))[None, :]
    acc = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        x = tl.load(x_ptr + m * K + k[None, :], mask=m < M, other=0.0)
        acc = tl.dot(x, tl.load(w_ptr + k[:, None] * N + n), acc)
    if residual_ptr is not None:
        acc += tl.load(residual_ptr + m * N + n, mask=m < M)
    tl.store(out_ptr + m * N + n, acc, mask=m < M)


@triton.jit
def attention(qkv_ptr, out_ptr, tokens, WIDTH: tl.constexpr, D: tl.constexpr, BLOCK: tl.constexpr):
    """Causal. A row of qkv holds every head's query, then the keys, then the values."""
    m = (tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))[:, None]
    d = tl.program_id(1) * D + tl.arange(0, D)[None, :]
    q = tl.load(qkv_ptr + m * 3 * WIDTH + d, mask=m < tokens, other=0.0)
    peak = tl.full((BLOCK,), float("-inf"), tl.float32)
    total = tl.zeros((BLOCK,), tl.float32)
    out = tl.zeros((BLOCK, D), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * BLOCK, BLOCK):
        n = start + tl.arange(0, BLOCK)
        row = qkv_ptr + n[:, None] * 3 * WIDTH + d
        k = tl.load(row + WIDTH, mask=n[:, None] < tokens, other=0.0)
        v = tl.load(row + 2 * WIDTH, mask=n[:, None] < tokens, other=0.0)
        score = tl.where(n[None, :] <= m, tl.dot(q, k.T) * D**-0.5, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(score, 1))
        weight = tl.exp(score - new_peak[:, None])
        decay = tl.exp(peak - new_peak)
        total = total * decay + tl.sum(weight, 1)
        out = tl.dot(weight.to(v.dtype), v, out * decay[:, None])
        peak = new_peak
    tl.store(out_ptr + m * WIDTH + d, out / total[:, None], mask=m < tokens)


@triton.jit
def swiglu(gate_up_ptr, out_ptr, HIDDEN: tl.constexpr):
    """A row of gate_up holds the gate, and then what it gates."""
    column = tl.arange(0, HIDDEN)
    row = gate_up_ptr + tl.program_id(0) * 2 * HIDDEN + column
    gate = tl.load(row).to(tl.float32)
    tl.store(out_ptr + tl.program_id(0) * HIDDEN + column,
             gate * tl.sigmoid(gate) * tl.load(row + HIDDEN))
