"""Attention with a variant's hooks, on PyTorch tensors or, in the simulator, on NumPy arrays.

    causal = nereid.load("causal.py")
    out = nereid.attention.forward(q, k, v, variant=causal)

Tensors are `[batch, head, position, channel]`. A variant is one module with its `extra` tuple, or
a list of modules with a list of such tuples. docs/attention.md is the guide.
"""

import sys
import weakref
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from . import _native
from ._module import Module
from ._records import Error

__all__ = ["Packing", "Tiling", "Trial", "backward", "decode", "forward", "serve", "survey", "tune"]

Variant = Module | Sequence[Module] | None
Parts = tuple[Module, ...]
Extras = tuple[tuple[Any, ...], ...]
Path = tuple[int, ...]


class Tiling(NamedTuple):
    """How one kernel cuts up the scores. A field of 0 takes the target's default."""

    queries: int = 0
    keys: int = 0
    waves: int = 0
    stages: int = 0


class Packing(NamedTuple):
    """Sequences that lie end to end in a batch of one; number `i` starts at `starts[i]`."""

    q_starts: Any  # int32, with the end of the last sequence too
    k_starts: Any
    longest_query: int
    longest_key: int


class Trial(NamedTuple):
    kernel: str
    tiling: Tiling
    milliseconds: float


_DEFAULT = Tiling()
_RANKS = {"lse": 3, "d_lse": 3, "page_table": 2, "lengths": 1, "q_starts": 1, "k_starts": 1}
_composed: dict[tuple[int, ...], object] = {}


def forward(
    q: Any,
    k: Any,
    v: Any,
    variant: Variant = None,
    extra: Sequence[Any] = (),
    *,
    scale: float | None = None,
    packing: Packing | None = None,
    return_lse: bool = False,
    deterministic: bool = True,
    tiling: Tiling = _DEFAULT,
    target: str | None = None,
) -> Any:
    """The output, and with `return_lse` also the log-sum-exp of each row.

    On PyTorch tensors it is differentiable in `q`, `k`, `v` and the tensors in `extra`, and works
    under `torch.compile`. `deterministic` is then passed on to `backward`.
    """
    parts, extras = _split(variant, extra)
    arguments = q, k, v, parts, extras, scale, packing, return_lse, tiling, target
    if _is_traced((q, k, v), extras):
        from ._attention_torch import forward as traced

        out, lse = traced(*arguments, deterministic)
    else:
        out, lse = _forward(*arguments)
    return (out, lse) if return_lse else out


def backward(
    d_out: Any,
    q: Any,
    k: Any,
    v: Any,
    out: Any,
    lse: Any,
    variant: Variant = None,
    extra: Sequence[Any] = (),
    *,
    learnt: Sequence[Any] = (),
    d_lse: Any = None,
    scale: float | None = None,
    packing: Packing | None = None,
    deterministic: bool = True,
    tilings: tuple[Tiling, Tiling] = (_DEFAULT, _DEFAULT),
    target: str | None = None,
) -> tuple[Any, ...]:
    """The gradients of `q`, `k` and `v`, and then of those tensors in `extra` that `learnt` lists.

    `lse` is None if the variant has no softmax. `tilings` are those of the kernel for the queries
    and of the kernel for the keys and values. `deterministic=False` allows one pass, with the
    second tiling, in which the last bits of the gradient of `q` vary between runs.
    """
    parts, extras = _split(variant, extra)
    if not isinstance(learnt, (tuple, list)):
        raise Error(f"learnt must be a list of tensors, not {type(learnt).__name__}")
    places = {path: x for path, x in _tensors_in(extras) if any(x is each for each in learnt)}
    for index, each in enumerate(learnt):
        if not any(x is each for x in places.values()):
            raise Error(f"learnt[{index}] is not one of the tensors in extra")
    tensors = dict(q=q, k=k, v=v, out=out, lse=lse, d_out=d_out, d_lse=d_lse)
    found = _backward(
        tensors, parts, extras, places, scale, packing, tilings, target, deterministic
    )
    shares = [[d for x, d in zip(places.values(), found[3:]) if x is each] for each in learnt]
    return *found[:3], *(sum(each[1:], each[0]) for each in shares)


def decode(
    q: Any,
    k_pages: Any,
    v_pages: Any,
    page_table: Any,
    lengths: Any,
    variant: Variant = None,
    extra: Sequence[Any] = (),
    *,
    scale: float | None = None,
    splits: int = 0,
    return_lse: bool = False,
    tiling: Tiling = _DEFAULT,
    target: str | None = None,
) -> Any:
    """The last `q.shape[2]` tokens of each sequence against a cache that already holds them.

    The pages are `[page, head, slot, channel]`. `page_table[batch, i]` names a sequence's page
    number `i`, and `lengths[batch]` counts its tokens; both are int32.
    """
    if not 0 <= splits < 2**16:
        raise Error(f"splits is {splits}, but must be from 0 to 65535")
    tensors = _with_results(dict(q=q, k=k_pages, v=v_pages), return_lse)
    tensors |= dict(page_table=page_table, lengths=lengths)
    _call("decode", *_split(variant, extra), tensors, scale, None, (tiling,), target, (splits, 0))
    return (tensors["out"], tensors["lse"]) if return_lse else tensors["out"]


def serve(
    q: Any,
    k_pages: Any,
    v_pages: Any,
    page_table: Any,
    lengths: Any,
    q_starts: Any,
    variant: Variant = None,
    extra: Sequence[Any] = (),
    *,
    scale: float | None = None,
    return_lse: bool = False,
    tiling: Tiling = _DEFAULT,
    target: str | None = None,
) -> Any:
    """As `decode`, for sequences with any numbers of new tokens, end to end in a batch of one.

    Those of sequence `i` run from `q_starts[i]` to `q_starts[i + 1]`. The rows of the result that
    belong to no sequence are undefined.
    """
    tensors = _with_results(dict(q=q, k=k_pages, v=v_pages), return_lse)
    tensors |= dict(page_table=page_table, lengths=lengths, q_starts=q_starts)
    _call("serve", *_split(variant, extra), tensors, scale, None, (tiling,), target)
    return (tensors["out"], tensors["lse"]) if return_lse else tensors["out"]


def survey(
    queries: int,
    keys: int,
    variant: Variant = None,
    extra: Sequence[Any] = (),
    *,
    batch: int = 1,
    heads: int = 1,
    block: tuple[int, int] = (128, 128),
    target: str | None = None,
) -> Any:
    """How `forward` treats each block, as a NumPy array `[batch, head, query block, key block]`.

    0 is skipped, 1 is masked and 2 is whole. It is simulated, so `extra` holds NumPy arrays.
    """
    numpy = __import__("numpy")
    if min(*block) < 1 or min(queries, keys, batch, heads) < 0:
        raise Error("a survey needs blocks with positive sides, and sizes that are not negative")
    blocks = numpy.zeros((batch, heads, -(-queries // block[0]), -(-keys // block[1])), "uint8")
    tensors, tilings = dict(blocks=blocks), (Tiling(*block),)
    _call("survey", *_split(variant, extra), tensors, None, None, tilings, target, (queries, keys))
    return blocks


def tune(
    q: Any,
    k: Any,
    v: Any,
    variant: Variant = None,
    extra: Sequence[Any] = (),
    *,
    packing: Packing | None = None,
    pages: tuple[Any, ...] | None = None,
    with_backward: bool = False,
    deterministic: bool = True,
) -> list[Trial]:
    """Times the tilings around the default on a GPU. Each kernel's trials come fastest first.

    With `pages`, which is `(page_table, lengths)`, it tunes `decode`, and with `q_starts` after
    those, `serve`.
    """
    parts, extras = _split(variant, extra)
    tensors = _with_results(dict(q=q, k=k, v=v), _has_softmax(parts))
    time = partial(_call, parts=parts, extras=extras, packing=packing, is_timed=True)
    if pages:
        tensors |= zip(("page_table", "lengths", "q_starts"), pages)
        found = time("serve" if "q_starts" in tensors else "decode", tensors=tensors)
    else:
        found = time("forward", tensors=tensors)
    if with_backward and not pages:
        tensors = _with_gradients(tensors | dict(d_out=tensors["out"]))
        found += time(_backward_kind(deterministic), tensors=tensors)
    trials = [Trial(kernel, Tiling(*tiling), ms) for kernel, tiling, ms in found]
    return sorted(trials, key=lambda trial: (trial.kernel, trial.milliseconds))


def _split(variant: Variant, extra: Sequence[Any]) -> tuple[Parts, Extras]:
    if not isinstance(extra, (tuple, list)):
        raise Error(f"extra must be a tuple, not {type(extra).__name__}; write (value,) for one")
    if isinstance(variant, Module):
        return (variant,), (tuple(extra),)
    parts = () if variant is None else variant
    if not isinstance(parts, (tuple, list)) or not all(isinstance(p, Module) for p in parts):
        raise Error("a variant is what nereid.load gives, or a list of those")
    extras = extra or [()] * len(parts)
    if len(extras) != len(parts) or not all(isinstance(each, (tuple, list)) for each in extras):
        raise Error(f"the variant has {len(parts)} parts, so extra must hold a tuple for each")
    return tuple(parts), tuple(tuple(each) for each in extras)


def _is_traced(inputs: tuple[Any, ...], extras: Extras) -> bool:
    """Whether autograd or a compiler must see the call. If not, it skips PyTorch's dispatcher."""
    torch = sys.modules.get("torch")
    if torch is None or not all(isinstance(x, torch.Tensor) for x in inputs):
        return False
    if torch.compiler.is_compiling() or type(inputs[0]) is not torch.Tensor:
        return True
    wanted = (getattr(x, "requires_grad", False) for _, x in _tensors_in((inputs, extras)))
    return torch.is_grad_enabled() and any(wanted)


def _tensors_in(values: Sequence[Any], path: Path = ()) -> Iterator[tuple[Path, Any]]:
    for index, x in enumerate(values):
        if isinstance(x, (tuple, list)):
            yield from _tensors_in(x, (*path, index))
        elif hasattr(x, "shape"):
            yield (*path, index), x


def _compose(parts: Parts) -> object:
    key = tuple(part._serial for part in parts)
    if (variant := _composed.get(key)) is None:
        variant = _composed[key] = _native.compose_attention([part._handle for part in parts])
        for part in parts:
            weakref.finalize(part, _composed.pop, key, None)
    return variant


def _has_softmax(parts: Parts) -> bool:
    return _native.has_softmax(_compose(parts))


def _describe(name: str, x: Any) -> tuple[Any, tuple[int, ...], tuple[int, ...]]:
    """The tensor with its shape and its strides in elements, both padded to four sides."""
    if hasattr(x, "new_empty"):
        strides = x.stride()
    elif hasattr(x, "__array_interface__"):
        strides = [stride // x.itemsize for stride in x.strides]
    else:
        raise Error(f"{name} must be a PyTorch tensor or a NumPy array, not {type(x).__name__}")
    rank = _RANKS.get(name, 4)
    if len(strides) != rank:
        layout = " [batch, head, position, channel]" if rank == 4 else ""
        raise Error(f"{name} must have {rank} dimensions{layout}, but has {len(strides)}")
    return x, (*x.shape, 1, 1, 1)[:4], (*strides, 1, 1, 1)[:4]


def _empty(model: Any, shape: Sequence[int], dtype: str | None = None) -> Any:
    if hasattr(model, "new_empty"):
        return model.new_empty(shape, dtype=dtype and getattr(sys.modules["torch"], dtype))
    return sys.modules["numpy"].empty(shape, dtype or model.dtype)


def _with_results(tensors: dict[str, Any], needs_lse: bool) -> dict[str, Any]:
    q, rows, _ = _describe("q", tensors["q"])
    dtype = "bfloat16" if "float8" in str(q.dtype) else None
    out = _empty(q, (*rows[:3], _describe("v", tensors["v"])[1][3]), dtype)
    return tensors | dict(out=out, lse=_empty(q, rows[:3], "float32") if needs_lse else None)


def _with_gradients(tensors: dict[str, Any]) -> dict[str, Any]:
    return tensors | {f"d_{name}": _empty(*_describe(name, tensors[name])[:2]) for name in "qkv"}


def _forward(
    q: Any,
    k: Any,
    v: Any,
    parts: Parts,
    extras: Extras,
    scale: float | None,
    packing: Packing | None,
    needs_lse: bool,
    tiling: Tiling,
    target: str | None,
) -> tuple[Any, Any]:
    tensors = _with_results(dict(q=q, k=k, v=v), needs_lse)
    _call("forward", parts, extras, tensors, scale, packing, (tiling,), target)
    return tensors["out"], tensors["lse"]


def _gradient_like(path: Path, x: Any) -> tuple[Any, int]:
    """A tensor with the strides of `x`, by which hooks address it, and the elements that it spans."""
    is_torch = hasattr(x, "new_empty")
    strides = x.stride() if is_torch else [stride // x.itemsize for stride in x.strides]
    span = 0 if 0 in x.shape else 1
    for stride, side in sorted(zip(strides, x.shape)):
        if side > 1 and span > 0:
            if stride < span:
                raise Error(
                    f"the extra at {list(path)} can have no gradient: its elements overlap or run "
                    "backwards, so pass a contiguous copy"
                )
            span += (side - 1) * stride
    if is_torch:
        return x.new_empty_strided(x.shape, strides), span
    numpy = sys.modules["numpy"]
    return numpy.ndarray(x.shape, x.dtype, numpy.empty(span, x.dtype), strides=x.strides), span


def _backward_kind(deterministic: bool) -> str:
    return "backward" if deterministic else "unordered backward"


def _backward(
    tensors: dict[str, Any],
    parts: Parts,
    extras: Extras,
    learnt: dict[Path, Any],
    scale: float | None,
    packing: Packing | None,
    tilings: Sequence[Tiling],
    target: str | None,
    deterministic: bool,
) -> list[Any]:
    tensors = _with_gradients(tensors)
    d_extras = tuple((*_gradient_like(path, x), *path) for path, x in learnt.items())
    kind = _backward_kind(deterministic)
    _call(kind, parts, extras, tensors, scale, packing, tilings, target, d_extras=d_extras)
    return [tensors["d_q"], tensors["d_k"], tensors["d_v"], *(each[0] for each in d_extras)]


def _describe_starts(packing: Packing) -> dict[str, Any]:
    starts = {name: _describe(name, x) for name, x in zip(("q_starts", "k_starts"), packing)}
    for name, (x, shape, strides) in starts.items():
        if str(x.dtype).removeprefix("torch.") != "int32" or (shape[0] > 1 and strides[0] != 1):
            raise Error(f"{name} must be a contiguous vector of int32")
    if len(packing.q_starts) != len(packing.k_starts) or len(packing.q_starts) == 0:
        raise Error("q_starts and k_starts must each have one more entry than there are sequences")
    return starts


def _call(
    kind: str,
    parts: Parts,
    extras: Extras,
    tensors: dict[str, Any],
    scale: float | None = None,
    packing: Packing | None = None,
    tilings: Sequence[Tiling] = (),
    target: str | None = None,
    counts: tuple[int, int] = (0, 0),
    is_timed: bool = False,
    d_extras: Extras = (),
) -> Any:
    described = {name: _describe(name, x) for name, x in tensors.items() if x is not None}
    if packing is not None:
        described |= _describe_starts(packing)
        counts = packing.longest_query, packing.longest_key
    model = next(iter(tensors.values()))
    allocate = None if is_timed else lambda size: _empty(model, (size,), "uint8")
    first, second = (*tilings, _DEFAULT, _DEFAULT)[:2]
    settings = scale, counts, first, second, target, allocate
    return _native.attend(_compose(parts), kind, described, extras, d_extras, *settings)
