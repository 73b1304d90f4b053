"""The cases of attention_variants.py that have no rival library: each is held against another of Nereid's calls.

A case gives a row of facts and the calls to time, once its result has matched PyTorch's in float32.
"""

from functools import cache, partial
from pathlib import Path

import torch

import nereid
from nereid.attention import Tiling, decode, forward, serve

HERE = Path(__file__).parent
DEVICE, PAGE, CHECKED = "cuda", 16, 64
# batch, cached tokens, query heads, key heads, head size, page size
DECODES = [(64, 4096, 32, 8, 128, 16), (8, 32768, 32, 8, 128, 64), (1, 131072, 32, 8, 128, 16), (128, 4096, 32, 8, 64, 16)]


def randn(*shape, dtype=torch.bfloat16):
    return torch.randn(*shape, device=DEVICE, dtype=dtype)


def integers(values):
    return torch.tensor(values, device=DEVICE, dtype=torch.int32)


@cache
def gallery(name):
    return nereid.load(HERE / f"../../examples/attention/{name}.py")


def check(out, q, k, v, seen=None, tolerance=0.01):
    """The last queries of one sequence, whose tensors are [head, position, channel]. `seen` defaults to causal."""
    out, q = out[:, -CHECKED:].float(), q[:, -CHECKED:].float()
    if seen is None:
        seen = torch.ones(q.shape[1], k.shape[1], device=DEVICE, dtype=torch.bool).tril(k.shape[1] - q.shape[1])
    scores = q.unflatten(0, (k.shape[0], -1)) @ k.float().mT[:, None] * q.shape[2] ** -0.5
    expected = (scores.masked_fill(~seen, -torch.inf).softmax(3) @ v.float()[:, None]).flatten(0, 1)
    if not (error := ((out - expected).norm() / expected.norm()).item()) < tolerance:
        raise RuntimeError(f"the result is off by {error:.3g}")


def paged(batch, length, heads, size, page, caches=2):
    """A shuffled page table, and caches whose pages are [slot, head, channel] in memory."""
    pages = batch * nereid.cdiv(length, page)
    table = torch.randperm(pages, device=DEVICE, dtype=torch.int32).view(batch, -1)
    return table, *(randn(pages, page, heads, size).transpose(1, 2) for _ in range(caches))


def gathered(cache, pages, length):
    return cache[pages].transpose(0, 1).flatten(1, 2)[:, :length]


def stream():
    """The kernel of `stream/add`, whose best configuration stands for the memory's bandwidth."""
    count, add = 1 << 27, nereid.load(HERE / "kernels/streaming.py").add
    x, y, z = (randn(count, dtype=torch.float32) for _ in range(3))
    return {"case": "stream/add", "bytes": 12 * count}, {
        f"{block}/{warps}": partial(add[count // block,], x, y, z, count, block, num_warps=warps)
        for block, warps in [(1024, 4), (4096, 8)]}


def decoding(batch, length, heads, key_heads, size, page):
    q, (table, k, v) = randn(batch, heads, 1, size), paged(batch, length, key_heads, size, page)
    call = partial(decode, q, k, v, table, integers([length] * batch))
    check(call()[-1], q[-1], *(gathered(x, table[-1], length) for x in (k, v)))
    return {"case": f"decoding {batch} x {length}, head size {size}, pages of {page}", "bytes": 4 * k.numel()}, {"nereid": call}


def latent_decoding(heads, splits, batch=128, length=4096, size=576, rank=512):
    q, (table, cache) = randn(batch, heads, 1, size), paged(batch, length, 1, size, 64, caches=1)
    call = partial(decode, q, cache, cache[..., :rank], table, integers([length] * batch), splits=splits)
    keys = gathered(cache, table[-1], length)
    check(call()[-1], q[-1], keys, keys[..., :rank])
    return {"case": f"latent decoding, {heads} heads, splits={splits}", "bytes": 2 * cache.numel(),
            "flops": 2 * batch * heads * length * (size + rank)}, {"nereid": call}


def paged_prefill(batch=4, length=4096, heads=32, key_heads=8, size=128):
    q, (table, k, v) = randn(1, batch * length, heads, size).transpose(1, 2), paged(batch, length, key_heads, size, PAGE)
    whole = [torch.stack([gathered(x, pages, length) for pages in table]).contiguous() for x in (k, v)]
    causal, starts = gallery("causal"), integers(range(0, (batch + 1) * length, length))
    calls = {"nereid": partial(serve, q, k, v, table, integers([length] * batch), starts, causal),
             "unpaged": partial(forward, q[0].unflatten(1, (batch, length)).transpose(0, 1), *whole, causal)}
    for call in calls.values():
        check(call()[-1], q[0], whole[0][-1], whole[1][-1])
    return {"case": f"paged prefill, pages of {PAGE}"}, calls


def mixed_step(prompts=(300, 1100, 2700), decodes=100, longest=4096, heads=32, key_heads=8, size=128):
    lengths = [*prompts, *(longest // 8 + longest * 7 * i // (8 * decodes) for i in range(decodes))]
    count, edge, causal = len(prompts), sum(prompts), gallery("causal")
    q, (table, k, v) = randn(1, edge + decodes, heads, size).transpose(1, 2), paged(len(lengths), longest, key_heads, size, PAGE)
    starts, on_device = integers([0, *prompts, *[1] * decodes]).cumsum(0).int(), integers(lengths)
    together = partial(serve, q, k, v, table, on_device, starts, causal)
    prefill = partial(serve, q[:, :, :edge], k, v, table[:count], on_device[:count], starts[:count + 1], causal)
    rest = partial(decode, q[:, :, edge:].transpose(0, 2), k, v, table[count:], on_device[count:])
    both = together()[0]
    for out, end, at in [(both[:, :edge], edge, count - 1), (prefill()[0], edge, count - 1),
                         (both[:, -1:], edge + decodes, -1), (rest()[-1], edge + decodes, -1)]:
        check(out, q[0, :, end - out.shape[1]:end], *(gathered(x, table[at], lengths[at]) for x in (k, v)))
    return {"case": "a mixed step"}, {"nereid": together, "apart": lambda: (prefill(), rest())}


def fp8_forward(size, tiling, length=16384):
    heads = 2048 // size
    narrow = [randn(1, heads, length, size).to(torch.float8_e4m3fn) for _ in range(3)]
    ones = torch.ones(heads, device=DEVICE)
    calls = {"nereid": partial(forward, *narrow, gallery("fp8"), (ones, ones, ones, 1), tiling=Tiling(*tiling)),
             "bf16": partial(forward, *(x.bfloat16() for x in narrow))}
    for call in calls.values():
        check(call()[0], *(x[0] for x in narrow), torch.tensor(True, device=DEVICE), tolerance=0.05)
    return {"case": f"fp8 forward, head size {size}, {tiling or 'default tiling'}"}, calls


def selected_blocks(length=16384, heads=16, size=128, block=128):
    """Each block of queries names an eighth of all the blocks of keys. There is no mask, here or in the dense pass."""
    blocks, (q, k, v) = length // block, (randn(1, heads, length, size) for _ in range(3))
    lists = torch.rand(heads, blocks, blocks, device=DEVICE).argsort(2)[..., :blocks // 8].int().contiguous()
    variant = nereid.parse(f"""
import triton, triton.language as tl
@triton.jit
def key_blocks(batch, head, q_pos, extra):
    return tl.load(extra[0] + (head * {blocks} + q_pos // {block}) * {blocks // 8} + tl.arange(0, {blocks // 8})[None, :]), {block}
""")
    calls = {"nereid": partial(forward, q, k, v, variant, (lists,)), "dense": partial(forward, q, k, v)}
    seen = (lists[:, -1, :, None] == torch.arange(length, device=DEVICE) // block).any(1)
    check(calls["nereid"]()[0], q[0], k[0], v[0], seen[:, None, None])
    calls["dense"]()
    return {"case": "an eighth of the blocks"}, calls


GROUPS = {
    "decode": [stream, *(partial(decoding, *shape) for shape in DECODES)],
    "latent": [partial(latent_decoding, heads, splits) for heads in (16, 128) for splits in (0, 1, 2)],
    "serve": [paged_prefill, mixed_step],
    "fp8": [partial(fp8_forward, size, ()) for size in (64, 128, 256)] + [partial(fp8_forward, 128, (128, 256, 8, 2))],
    "selected": [selected_blocks],
}


def describe(row):
    """A ratio is the other call's time over the case's own."""
    times = row["ms"]
    mine = times.get("nereid", min(times.values()))
    facts = [f"{mine:.3f} ms"]
    facts += [f"{row[key] / mine / unit:.0f} {name}" for key, unit, name in [("bytes", 1e6, "GB/s"), ("flops", 1e9, "TFLOP/s")] if key in row]
    facts += [f"{theirs / mine:.2f}x {name}" for name, theirs in times.items() if "nereid" in times and name != "nereid"]
    return f"{row['case']}: {', '.join(facts)}"
