"""Calls of published libraries' public functions, forwards and backwards, at the sizes of a small model."""

import importlib
from collections.abc import Callable, Iterator
from functools import partial

import torch
import torch.nn.functional as F
from torch import nn

IS_TINY = torch.cuda.device_count() == 0  # for the simulator
BATCH, LENGTH, HEADS, HEAD = (1, 128, 2, 64) if IS_TINY else (4, 2048, 8, 64)
TOKENS, WIDTH, CLASSES = (32, 256, 1000) if IS_TINY else (4096, 2048, 32000)
Workload = Callable[[], object]


def randn(*shape: int, dtype: torch.dtype = torch.bfloat16, scale: float = 1) -> torch.Tensor:
    return (torch.randn(shape) * scale).to(dtype).requires_grad_()


def train(function: Callable, *args: object, **keywords: object) -> None:
    results = function(*args, **keywords)
    outputs = [x for x in (results if isinstance(results, tuple | list) else [results])
               if isinstance(x, torch.Tensor) and x.requires_grad]
    if outputs:
        torch.autograd.backward(outputs, [torch.randn_like(x) for x in outputs])


def find(path: str) -> Callable:
    module, name = path.split(":")
    return getattr(importlib.import_module(module), name)


def operand(kind: str, batch: int = BATCH, length: int = LENGTH) -> object:
    heads = (batch, length, HEADS)
    makers = {
        "x": lambda: randn(TOKENS, WIDTH),
        "x3": lambda: randn(batch, length, WIDTH),
        "w": lambda: randn(WIDTH),
        "scalar": lambda: randn(1),
        "eps": lambda: 1e-6,
        "logits": lambda: randn(TOKENS // 4, CLASSES) * 1,
        "odd_logits": lambda: randn(TOKENS // 4, 50257) * 1,
        "hidden": lambda: randn(TOKENS // 4, WIDTH),
        "head": lambda: randn(CLASSES, WIDTH, scale=WIDTH**-0.5),
        "teacher": lambda: operand("hidden").detach(),
        "teacher_head": lambda: operand("head").detach(),
        "labels": lambda: torch.randint(CLASSES, (TOKENS // 4,)),
        "log_p": lambda: randn(TOKENS // 4, CLASSES, dtype=torch.float32).log_softmax(1),
        "p": lambda: randn(TOKENS // 4, CLASSES, dtype=torch.float32).softmax(1),
        "image": lambda: randn(16, WIDTH, 256),
        "scores": lambda: randn(batch, HEADS, 256, 256),
        "filter": lambda: randn(HEADS, HEADS, 3, 3),
        "heads_first": lambda: randn(batch, HEADS, length // 4, HEAD),
        "angles": lambda: randn(1, length // 4, HEAD).detach(),
        "q": lambda: randn(*heads, HEAD),
        "unit": lambda: F.normalize(randn(*heads, HEAD), dim=-1),
        "small": lambda: randn(*heads, HEAD, scale=0.05),
        "gate": lambda: F.logsigmoid(randn(*heads, dtype=torch.float32) + 3),
        "gates": lambda: F.logsigmoid(randn(*heads, HEAD) + 3),
        "flat_gates": lambda: F.logsigmoid(randn(batch, length, WIDTH)),
        "beta": lambda: randn(*heads).sigmoid(),
        "bonus": lambda: randn(HEADS, HEAD),
    }
    return makers[kind]() if kind in makers else int(kind)


def call(path: str, kinds: str, **keywords: object) -> None:
    train(find(path), *map(operand, kinds.split()), **keywords)


def call_packed(path: str, kinds: str) -> None:
    """Sequences of different lengths, end to end."""
    bounds = torch.tensor([*(start for start in (0, 100, 1500, 1564, 4000) if start < 4 * LENGTH), 4 * LENGTH], dtype=torch.int32)
    train(find(path), *(operand(kind, 1, 4 * LENGTH) for kind in kinds.split()), cu_seqlens=bounds)


def call_layer(path: str, arguments: tuple, kinds: str) -> None:
    train(find(path)(*arguments).bfloat16(), *map(operand, kinds.split()))


LIGER = {
    "cross_entropy": "odd_logits labels", "fused_linear_cross_entropy": "hidden head labels",
    "fused_linear_jsd": "hidden head hidden head", "geglu": "x x", "swiglu": "x x", "relu_squared": "x",
    "group_norm": f"image w w {WIDTH} 32 eps", "layer_norm": "x w w eps", "rms_norm": "x w eps",
    "fused_add_rms_norm": "x x w eps", "dyt": "x scalar w w", "jsd": "log_p log_p", "kl_div": "log_p p",
    "tvd": "p p", "softmax": "x", "sparsemax": "x", "multi_token_attention": "scores filter",
    "fused_neighborhood_attention": "heads_first heads_first heads_first",
    "rope": "heads_first heads_first angles angles", "modulated_rms_norm": "x w x",
}
FLA_OPS = {
    "gated_delta_rule:chunk_gated_delta_rule": "unit unit q gate beta",
    "kda:chunk_kda": "unit unit q gates beta",
    "rwkv7:chunk_rwkv7": "q gates unit q small small",
    "gla:chunk_gla": "q q q gates",
    "rwkv6:chunk_rwkv6": "q q q gates bonus",
    "delta_rule:chunk_delta_rule": "unit unit q beta",
    "gsa:chunk_gsa": "small small q q gates",
    "comba:chunk_comba": "unit unit q small gate beta",
    "abc:chunk_abc": "small small q q",
    "attn:parallel_attn": "q q q",
    "forgetting_attn:parallel_forgetting_attn": "q q q gate",
    "simple_gla:chunk_simple_gla": "q q q gate",
    "simple_gla:parallel_simple_gla": "q q q gate",
    "simple_gla:fused_chunk_simple_gla": "q q q gate",
    "retention:chunk_retention": "q q q",
    "linear_attn:fused_recurrent_linear_attn": "q q q",
    "gla:fused_recurrent_gla": "q q q gates",
    "delta_rule:fused_recurrent_delta_rule": "unit unit q beta",
    "rwkv6:fused_recurrent_rwkv6": "q q q gates bonus",
    "hgrn:chunk_hgrn": "x3 flat_gates",
    "hgrn:fused_recurrent_hgrn": "x3 flat_gates",
}
FLA_PACKED = ["gated_delta_rule:chunk_gated_delta_rule", "gla:chunk_gla", "attn:parallel_attn"]
FLA_LAYERS = {
    "RMSNorm": ((WIDTH,), "x"), "LayerNorm": ((WIDTH,), "x"), "GroupNorm": ((16, WIDTH), "x"),
    "FusedRMSNormGated": ((HEAD,), "q q"), "L2Norm": ((), "q"), "RotaryEmbedding": ((HEAD,), "q q"),
    "ShortConvolution": ((WIDTH, 4), "x3"), "GatedMLP": ((WIDTH,), "x"),
    "FusedCrossEntropyLoss": ((), "logits labels"), "FusedLinearCrossEntropyLoss": ((), "hidden labels head"),
    "FusedKLDivLoss": ((), "hidden teacher head teacher_head"),
}


class Decoder(nn.Module):
    """One block of a language model, with its embedding and its loss."""

    def __init__(self, width: int = 1024, classes: int = 8191) -> None:
        super().__init__()
        self.embed, self.norm = nn.Embedding(classes, width), nn.RMSNorm(width)
        self.qkv, self.up = nn.Linear(width, 3 * width), nn.Linear(width, 2 * width)
        self.head = nn.Linear(width, classes)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        x = self.embed(tokens)
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, -1, HEAD)).permute(2, 0, 3, 1, 4)
        position = torch.arange(tokens.shape[1], device=x.device)
        angle = position[:, None] * 1e4 ** (torch.arange(HEAD, device=x.device) / -HEAD)
        q, k = ((y * angle.cos() + y.roll(HEAD // 2, -1) * angle.sin()).to(x.dtype) for y in (q, k))
        score = (q @ k.mT / 8).masked_fill(position[:, None] < position, -torch.inf)
        x = x + (score.softmax(-1) @ v).transpose(1, 2).flatten(2)
        gate, up = self.up(self.norm(x)).chunk(2, -1)
        logits = self.head(x + F.silu(gate) * up)
        return F.cross_entropy(logits.flatten(0, 1).float(), tokens.roll(-1, 1).flatten())


def mixer() -> nn.Module:
    return nn.Sequential(nn.LayerNorm(768), nn.Linear(768, 3072), nn.GELU(), nn.Dropout(0.1),
                         nn.Linear(3072, 768), nn.LayerNorm(768), nn.Tanh())


def convolutional() -> nn.Module:
    return nn.Sequential(nn.Conv2d(3, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(3, 2, 1),
                         nn.Conv2d(64, 128, 3, padding=1), nn.GroupNorm(8, 128), nn.SiLU(),
                         nn.Upsample(scale_factor=2.0), nn.AdaptiveAvgPool2d(1))


def sample(logits: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """Nucleus sampling, and some statistics."""
    ordered, order = logits.softmax(-1).sort(descending=True)
    kept = ordered * (ordered.cumsum(-1) < 0.9)
    choice = (kept / -torch.rand_like(kept).log()).argmax(-1, keepdim=True)
    return order.gather(-1, choice), logits.var(0), logits.logsumexp(-1), logits.flatten().cumsum(0)


def adam(weight: torch.Tensor, slope: torch.Tensor, mean: torch.Tensor, square: torch.Tensor) -> None:
    slope = slope / slope.norm().clamp(min=1)
    mean.lerp_(slope, 0.1)
    square.lerp_(slope * slope, 0.01)
    weight.sub_(1e-3 * mean / (square.sqrt() + 1e-8))


def flex(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    from torch.nn.attention.flex_attention import flex_attention
    return flex_attention(q, k, v, lambda score, batch, head, i, j: score - (i - j).abs() / (head + 8))


COMPILED: dict[str, Callable[[], tuple]] = {
    "decoder": lambda: (Decoder().bfloat16(), torch.randint(8191, (8, 512))),
    "convolutional": lambda: (convolutional(), torch.randn(32, 3, 56, 56)),
    "mixer": lambda: (mixer().bfloat16(), randn(32, 197, 768)),
    "sample": lambda: (sample, torch.randn(TOKENS, 256)),
    "adam": lambda: (adam, *(torch.rand(1000, 4099) for _ in range(4))),
    "flex": lambda: (flex, *(randn(BATCH, HEADS, LENGTH, HEAD) for _ in range(3))),
}


def call_compiled(name: str) -> None:
    function, *args = COMPILED[name]()
    train(torch.compile(function), *args)


def workloads() -> Iterator[tuple[str, Workload]]:
    """The longest come first, so that parallel processes end together."""
    for name in COMPILED:
        yield f"inductor/{name}", partial(call_compiled, name)
    for path in FLA_PACKED:
        yield f"fla/{path.split(':')[1]}-packed", partial(call_packed, f"fla.ops.{path}", FLA_OPS[path])
    for path, kinds in FLA_OPS.items():
        yield f"fla/{path.split(':')[1]}", partial(call, f"fla.ops.{path}", kinds)
    for name, kinds in LIGER.items():
        yield f"liger/{name}", partial(call, f"liger_kernel.transformers.functional:liger_{name}", kinds)
    for name, (arguments, kinds) in FLA_LAYERS.items():
        yield f"fla/{name}", partial(call_layer, f"fla.modules:{name}", arguments, kinds)
