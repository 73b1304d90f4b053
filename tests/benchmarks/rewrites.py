"""Times the yardstick's matmul and attention, written in other ways, as measure.py times the yardstick.

    python rewrites.py [--compilers triton,nereid] [--only gemm/,attn/packed] [--json FILE]
"""

import math
import sys
from collections.abc import Callable
from functools import partial

import measure  # first, because it sets the caches' folders
import torch
import torch.nn.functional as F
import triton
from cases import Case, Config, cdiv, one_head, randn, relative, table, visible
from torch.nn.attention import SDPBackend, sdpa_kernel

GEMM_TILES = table("BM BN BK num_warps num_stages", (128, 256, 64, 8, 4), (128, 256, 64, 8, 3))
ATTENTION_TILES = table("BM BN num_warps num_stages", (128, 128, 8, 3), (128, 128, 8, 2))
SIDE = 4096


def tiles(config: Config) -> int:
    return cdiv(SIDE, config["BM"]) * cdiv(SIDE, config["BN"])


def product(name: str, args: list, grid: Callable[[Config], tuple[int, ...]], out: torch.Tensor,
            reference: Callable[..., torch.Tensor], *operands: torch.Tensor, **constants: object) -> Case:
    """`reference` of the operands is the library's call, and in float32 the expected value."""
    return Case(f"gemm_rewrites:{name}", args, grid, GEMM_TILES, [out],
                lambda: relative(out, reference(*(x.float() for x in operands)).view_as(out)),
                partial(reference, *operands), flops=2 * out.numel() * operands[0].shape[-1],
                constants=constants)


def matmul(name: str) -> Case:
    a, b, c = (randn(SIDE, SIDE) for _ in range(3))
    most = torch.cuda.get_device_properties().multi_processor_count if name == "persistent" else math.inf
    return product(name, [a, b, c, SIDE, SIDE, SIDE, *a.stride(), *b.stride(), *c.stride()],
                   lambda config: (min(tiles(config), most),), c, torch.matmul, a, b)


def batched() -> Case:
    batch, n = 8, SIDE // 2
    a, b, c = (randn(batch, n, n) for _ in range(3))
    return product("batched", [a, b, c, n, n, n, *[n * n, n] * 3],
                   lambda config: (cdiv(n, config["BM"]), cdiv(n, config["BN"]), batch), c, torch.bmm, a, b)


def linear() -> Case:
    x, weight, bias, out = randn(SIDE, SIDE), randn(SIDE, SIDE), randn(SIDE), randn(SIDE, SIDE)
    return product("linear", [x, weight, bias, out, SIDE, SIDE, SIDE], lambda config: (tiles(config),), out,
                   lambda x, weight, bias: torch._addmm_activation(bias, x, weight.T), x, weight, bias,
                   ACTIVATION="relu")


def segmented() -> Case:
    """The segments are equal, so that the library can do the same work; the kernel does not know."""
    experts, n = 8, SIDE // 2
    a, b, c = (randn(experts, n, n) for _ in range(3))
    bounds = torch.arange(experts + 1, device="cuda", dtype=torch.int32) * n
    return product("segmented", [a, b, c, bounds, n, n],
                   lambda config: (cdiv(n, config["BM"]), cdiv(n, config["BN"]), experts), c, torch.bmm, a, b)


def attention(name: str, causal: bool) -> Case:
    batch, heads, s, d = 2, 16, 8192, 128
    if name == "packed":
        q, k, v, out = (randn(batch, s, heads, d).transpose(1, 2) for _ in range(4))
        sizes = [torch.arange(batch + 1, device="cuda", dtype=torch.int32) * s, *q.stride()[1:3]]
        others = (heads, batch)
    else:
        q, k, v, out = (randn(batch, heads, s, d) for _ in range(4))
        sizes, others = [heads, s, *q.stride()[:3]], (batch * heads,)
    seen = visible(s, causal, 0)

    def cudnn() -> torch.Tensor:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return F.scaled_dot_product_attention(q, k, v, is_causal=causal)

    def error() -> float:
        worst = max(relative(out[at], one_head(q[at], k[at], v[at], seen)) for at in ((0, 0), (-1, -1)))
        return worst if out.isfinite().all() else math.nan

    return Case(f"attention_rewrites:{name}", [q, k, v, out, *sizes, d**-0.5],
                lambda config: (cdiv(s, config["BM"]), *others), ATTENTION_TILES, [out], error, cudnn,
                flops=4 * batch * heads * d * seen.sum().item(), constants={"D": d, "CAUSAL": causal})


REWRITES = {
    **{f"gemm/{name}": partial(matmul, name)
       for name in ("recomputed", "block_pointers", "descriptors", "hinted", "persistent")},
    "gemm/batched": batched,
    "gemm/linear": linear,
    "gemm/segmented": segmented,
    **{f"attn/{name}{'-causal' * causal}": partial(attention, name, causal)
       for name, causal in (("natural_exp", False), ("natural_exp", True), ("block_pointers", False),
                            ("block_pointers", True), ("descriptors", True), ("packed", True))},
}

if __name__ == "__main__":
    # Triton builds a descriptor that is made on the device in memory that the host provides.
    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))
    measure.CASES = REWRITES
    sys.exit(measure.main())
