"""Attention in float64, and the gallery's variants in NumPy. Hooks are differentiated numerically."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import ml_dtypes
import numpy as np

import nereid

GALLERY = Path(__file__).parents[2] / "examples" / "attention"
BF16 = ml_dtypes.bfloat16
STEP = 1e-5


@cache
def gallery(name):
    return nereid.load(GALLERY / f"{name}.py")


@dataclass
class Model:
    """A variant. Its hooks take whole arrays, and indices that broadcast as [b, h, i, j]."""
    variant: object = None
    extra: tuple = ()
    score: object = lambda x, b, h, i, j: x
    mask: object = lambda b, h, i, j: True
    activation: object = None
    weight: object = lambda b, h, i, j: 1.0
    sink: object = lambda b, h, i: -np.inf
    query: object = None
    key: object = None
    value: object = None
    output: object = None


def indices(shape, batch, first=0):
    b, h, i, j = np.ogrid[tuple(slice(side) for side in shape)]
    return b + batch, h, i + first, j


def through(hook, x, batch, first=0):
    x = x.astype(np.float64)
    return hook(x, *indices(x.shape, batch, first)) if hook else x


def back_through(hook, x, weights, batch):
    if not hook:
        return weights
    steps = np.eye(x.shape[-1]) * STEP
    x = x.astype(np.float64)
    changes = [through(hook, x + step, batch) - through(hook, x - step, batch) for step in steps]
    return np.stack([(change * weights).sum(-1) for change in changes], -1) / (2 * STEP)


def attend(model, q, k, v, d_out=None, d_lse=0.0, scale=None, batch=0, first_query=0):
    """The output and the log-sum-exp, and with `d_out` also the three gradients."""
    scale = q.shape[3] ** -0.5 if scale is None else scale
    group = q.shape[1] // k.shape[1]
    queries = through(model.query, q, batch, first_query)
    keys, values = (np.repeat(through(hook, x, batch), group, 1) for hook, x in [(model.key, k), (model.value, v)])
    x = queries @ keys.swapaxes(2, 3) * scale
    at = indices(x.shape, batch, first_query)
    seen, factor = np.broadcast_to(model.mask(*at), x.shape), model.weight(*at)
    hooked = lambda x: model.activation(model.score(x, *at), *at) if model.activation else model.score(x, *at)
    with np.errstate(all="ignore"):
        slope = np.nan_to_num((hooked(x + STEP) - hooked(x - STEP)) / (2 * STEP))
        if model.activation:
            p, lse = np.where(seen, hooked(x), 0), None
        else:
            logits = np.where(seen, hooked(x), -np.inf)
            lse = np.logaddexp(np.logaddexp.reduce(logits, 3, keepdims=True, initial=-np.inf), model.sink(*at[:3]))
            p, lse = np.nan_to_num(np.exp(logits - lse)), lse[..., 0]
    plain = (p * factor) @ values
    out = through(model.output, plain, batch, first_query)
    if d_out is None:
        return out, lse

    d_plain = back_through(model.output, plain, d_out.astype(np.float64), batch)
    d_p = d_plain @ values.swapaxes(2, 3) * factor
    d_y = d_p if model.activation else p * (d_p - (d_p * p).sum(3, keepdims=True) + np.asarray(d_lse)[..., None])
    d_x = np.where(seen, d_y * slope, 0) * scale
    grouped = lambda x: x.reshape(x.shape[0], k.shape[1], group, *x.shape[2:]).sum(2)
    return (out, lse, back_through(model.query, q, d_x @ keys, batch),
            back_through(model.key, k, grouped(d_x.swapaxes(2, 3) @ queries), batch),
            back_through(model.value, v, grouped((p * factor).swapaxes(2, 3) @ d_plain), batch))


def philox_word(seed, counters, rounds):
    """The first word of Philox 4x32, from Salmon et al. (2011)."""
    low = 0xFFFFFFFF
    a, b, c, d = (x.astype(np.uint64) for x in np.broadcast_arrays(*counters))
    keys = [seed & low, seed >> 32]
    for _ in range(rounds):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = second >> 32 ^ b ^ keys[0], second & low, first >> 32 ^ d ^ keys[1], first & low
        keys = [keys[0] + 0x9E3779B9 & low, keys[1] + 0xBB67AE85 & low]
    return a.astype(np.uint32).view(np.int32)


def gallery_model(name, batch, heads, length, size, real=np.float32):
    """`real` is the type of the tables, whose values are always those of float32."""
    rng = np.random.default_rng(7)
    slopes = (2.0 ** -np.arange(3, heads + 3)).astype(np.float32)
    prompts = rng.integers(length // 2, length, batch, dtype=np.int32)
    documents = np.sort(rng.choice(4, (batch, length), p=[0.55, 0.01, 0.04, 0.4])).astype(np.int32)
    table, logits = rng.normal(size=(heads, 41)).astype(np.float32), rng.normal(4, 1, heads).astype(np.float32)
    frequencies = (1e4 ** -np.linspace(0, 1, size // 2)).astype(np.float32)
    window = max(length - 10, 1)
    decay = np.log(rng.uniform(0.9, 1, (batch, heads, length))).cumsum(2).astype(np.float32)

    lists = rng.integers(-1, nereid.cdiv(length, 48), (batch, heads, length // 70 + 1, 3), dtype=np.int32)
    slopes, table, logits, frequencies, decay = (x.astype(real) for x in (slopes, table, logits, frequencies, decay))

    def rotate(x, b, h, i, d):
        turned = (x[..., ::2] + 1j * x[..., 1::2]) * np.exp(1j * i * frequencies[:x.shape[3] // 2].astype(np.float64))
        return np.stack([turned.real, turned.imag], -1).reshape(x.shape)

    def drop(b, h, i, j):
        word = philox_word(1234, (j, i, h, b), 7)
        return (np.where(word < 0, ~word, word) >= 0.25 * 2**31) / 0.75

    fields = {
        "causal": dict(mask=lambda b, h, i, j: j <= i),
        "sliding_window": dict(extra=(window,), mask=lambda b, h, i, j: (j <= i) & (j > i - window)),
        "alibi": dict(extra=(slopes,), score=lambda x, b, h, i, j: x - slopes[h] * (i - j)),
        "soft_cap": dict(score=lambda x, *_: 50 * np.tanh(x / 50)),
        "prefix_lm": dict(extra=(prompts,), mask=lambda b, h, i, j: (j <= i) | (j < prompts[b])),
        "document": dict(extra=(documents, length), mask=lambda b, h, i, j: documents[b, i] == documents[b, j]),
        "relative_bias": dict(extra=(table, 20), score=lambda x, b, h, i, j: x + table[h, np.clip(j - i, -20, 20) + 20]),
        "sinks": dict(extra=(logits,), sink=lambda b, h, i: logits[h]),
        "learnable_sink": dict(extra=(logits, window), sink=lambda b, h, i: logits[h],
                               mask=lambda b, h, i, j: (j <= i) & (j > i - window)),
        "forgetting": dict(extra=(decay, heads * length, length), mask=lambda b, h, i, j: j <= i,
                           score=lambda x, b, h, i, j: x + decay[b, h, i] - decay[b, h, j]),
        "sigmoid": dict(extra=(-3.0,), activation=lambda x, *_: 1 / (1 + np.exp(3 - x))),
        "rotary": dict(extra=(frequencies,), query=rotate, key=rotate),
        "latent": dict(extra=(frequencies[:32], size - 64), mask=lambda b, h, i, j: j <= i,
                       query=lambda x, *at: np.concatenate([x[..., :-64], rotate(x[..., -64:], *at)], 3)),
        "selected_blocks": dict(extra=(lists, lists[0].size, lists[0, 0].size, 70, 48, 3),
                                mask=lambda b, h, i, j: (j <= i) & (lists[b, h, i // 70] == j[..., None] // 48).any(-1)),
        "dropout": dict(extra=(1234, 0.25), weight=drop),
        "fp8_cache": dict(extra=(slopes * 4, logits), key=lambda x, b, h, i, d: x * slopes[h] * 4,
                          value=lambda x, b, h, i, d: x * logits[h]),
    }
    return Model(gallery(name), **fields[name])


def call(function, backend, *arguments, **options):
    """Runs a function of `nereid.attention` on NumPy arrays: simulated, or through PyTorch on a GPU."""
    if backend != "gpu":
        return function(*arguments, target=backend, **options)
    import torch

    copies = {}  # A tensor in `learnt` is the very one that is in `extra`.

    def upload(x):
        if isinstance(x, (tuple, list)):
            return type(x)(*map(upload, x)) if hasattr(x, "_fields") else tuple(map(upload, x))
        if not isinstance(x, np.ndarray):
            return x
        host = torch.from_numpy(x.view(f"i{x.itemsize}"))
        copy = torch.empty_strided(host.shape, host.stride(), dtype=host.dtype, device="cuda")
        return copies.setdefault(id(x), copy.copy_(host).view(getattr(torch, x.dtype.name)))

    def download(x):
        return x.cpu().float().numpy().astype(np.dtype(str(x.dtype).removeprefix("torch.")))

    result = function(*upload(arguments), **{name: upload(x) for name, x in options.items()})
    return tuple(map(download, result)) if isinstance(result, tuple) else download(result)


def assert_close(name, got, expected, dtype):
    """Within a few roundings of `dtype`, measured against the larger elements."""
    assert got.shape == expected.shape, name
    size = np.abs(expected[np.isfinite(expected)]).max(initial=0.05)
    np.testing.assert_allclose(got.astype(np.float64), expected, rtol=0, equal_nan=False, err_msg=name,
                               atol=2.5 * float(ml_dtypes.finfo(dtype).eps) * size)
