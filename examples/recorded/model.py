"""A feed-forward block on Triton kernels. Nothing here knows of Nereid.

It writes its weights, an input and the output as raw float32, for the C++ program to compare with.
"""

import sys

import torch
import triton
import triton.language as tl

WIDTH, HIDDEN, ROWS = 96, 160, 32


@triton.jit
def rms_norm(x, gain, out, width, BLOCK: tl.constexpr):
    row, column = tl.program_id(0) * width, tl.arange(0, BLOCK)
    values = tl.load(x + row + column, mask=column < width, other=0)
    values *= tl.rsqrt(tl.sum(values * values) / width + 1e-6)
    tl.store(out + row + column, values * tl.load(gain + column, mask=column < width), mask=column < width)


@triton.autotune([triton.Config({"BM": 32, "BN": 32}), triton.Config({"BM": 64, "BN": 64})], key=["N", "K"])
@triton.heuristics({"EVEN_K": lambda args: args["K"] % 32 == 0})
@triton.jit
def linear(x, w, out, M, N, K, SILU: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, EVEN_K: tl.constexpr):
    m = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    n = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, 32):
        k = start + tl.arange(0, 32)
        rows, columns = m < M, n < N
        if not EVEN_K:
            rows, columns = rows & (k[None, :] < K), columns & (k[:, None] < K)
        a = tl.load(x + m * K + k[None, :], mask=rows, other=0)
        b = tl.load(w + k[:, None] * N + n, mask=columns, other=0)
        total += tl.dot(a, b, input_precision="ieee")
    if SILU:
        total *= tl.sigmoid(total)
    tl.store(out + m * N + n, total, mask=(m < M) & (n < N))


def project(x: torch.Tensor, w: torch.Tensor, silu: bool) -> torch.Tensor:
    (M, K), N = x.shape, w.shape[1]
    out = x.new_empty(M, N)
    linear[lambda meta: (triton.cdiv(M, meta["BM"]), triton.cdiv(N, meta["BN"]))](x, w, out, M, N, K, silu)
    return out


class FeedForward(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gain = torch.nn.Parameter(torch.rand(WIDTH) + 0.5)
        self.up = torch.nn.Parameter(torch.randn(WIDTH, HIDDEN) / WIDTH**0.5)
        self.down = torch.nn.Parameter(torch.randn(HIDDEN, WIDTH) / HIDDEN**0.5)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        normed = torch.empty_like(x)
        rms_norm[(len(x),)](x, self.gain, normed, WIDTH, BLOCK=triton.next_power_of_2(WIDTH))
        return project(project(normed, self.up, silu=True), self.down, silu=False)


if __name__ == "__main__":
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model, x = FeedForward().to(device).requires_grad_(False), torch.randn(ROWS, WIDTH).to(device)
    y = model(x)
    normed = torch.nn.functional.rms_norm(x, (WIDTH,), model.gain, 1e-6)
    torch.testing.assert_close(y, torch.nn.functional.silu(normed @ model.up) @ model.down)
    torch.cat([each.flatten() for each in (*model.parameters(), x, y)]).cpu().numpy().tofile(sys.argv[1])
