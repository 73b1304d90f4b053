"""Attention as PyTorch operators, which autograd and `torch.compile` treat as opaque.

An operator takes only tensors, numbers and text. So a variant travels as its modules' serial
numbers, and its extras as three lists with a `layout` that says how to put them together again.
"""

# mypy: disable-error-code="import-not-found, misc"

from collections.abc import Sequence
from typing import Any

import torch

from . import attention
from ._module import Module
from ._records import Error
from .attention import Extras, Packing, Parts, Tiling

_SETTINGS = (
    "Tensor? q_starts, Tensor? k_starts, SymInt[] longest, SymInt[] serials, str layout, "
    "Tensor[] tensors, SymInt[] integers, float[] reals, float? scale, str? target, bool deterministic"
)


def _flatten(extras: Sequence[Any], lists: tuple[list[Any], list[int], list[float]]) -> str:
    layout = ""
    for value in extras:
        if isinstance(value, (tuple, list)):
            layout += "(" + _flatten(value, lists) + ")"
        elif value is None or isinstance(value, bool):
            layout += "N" if value is None else "T" if value else "F"
        elif isinstance(value, torch.Tensor):
            layout += "t"
            lists[0].append(value)
        elif isinstance(value, (int, torch.SymInt)):
            layout += "i"
            lists[1].append(value)
        elif isinstance(value, float):
            layout += "r"
            lists[2].append(value)
        else:
            raise Error(f"autograd cannot carry an extra of type {type(value).__name__}")
    return layout


def _unflatten(layout: str, *lists: Sequence[Any]) -> Extras:
    sources = dict(zip("tir", map(iter, lists)))
    stack: list[list[Any]] = [[]]
    for letter in layout:
        if letter == "(":
            stack.append([])
        elif letter == ")":
            finished = tuple(stack.pop())
            stack[-1].append(finished)
        elif letter in sources:
            stack[-1].append(next(sources[letter]))
        else:
            stack[-1].append({"N": None, "T": True, "F": False}[letter])
    return tuple(stack[0])


def _parts_of(serials: Sequence[int]) -> Parts:
    try:
        return tuple(Module._alive[int(serial)] for serial in serials)
    except KeyError:
        raise Error("a module of this attention variant has been released") from None


def _read(settings: Sequence[Any]) -> tuple[Parts, Extras, float | None, Packing | None, Any]:
    q_starts, k_starts, longest, serials, layout, *lists, scale, target, _ = settings
    packing = None if q_starts is None else Packing(q_starts, k_starts, *longest)
    return _parts_of(serials), _unflatten(layout, *lists), scale, packing, target


@torch.library.custom_op(
    "nereid::attention",
    mutates_args=(),
    schema=f"(Tensor q, Tensor k, Tensor v, bool needs_lse, int[] tiling, {_SETTINGS}) "
    "-> (Tensor, Tensor)",
)
def _forward(q: Any, k: Any, v: Any, needs_lse: bool, tiling: list[int], *settings: Any) -> Any:
    parts, extras, scale, packing, target = _read(settings)
    with_lse = needs_lse or attention._has_softmax(parts)
    out, lse = attention._forward(
        q, k, v, parts, extras, scale, packing, with_lse, Tiling(*tiling), target
    )
    return out, lse if with_lse else q.new_zeros(q.shape[:3], dtype=torch.float32)


@_forward.register_fake
def _forward_shapes(q: Any, k: Any, v: Any, *_: Any) -> Any:
    dtype = torch.bfloat16 if q.dtype.itemsize == 1 else q.dtype
    return q.new_empty((*q.shape[:3], v.shape[3]), dtype=dtype), q.new_empty(
        q.shape[:3], dtype=torch.float32
    )


@torch.library.custom_op(
    "nereid::attention_backward",
    mutates_args=(),
    schema="(Tensor d_out, Tensor q, Tensor k, Tensor v, Tensor out, Tensor lse, Tensor? d_lse, "
    f"int[] learnt, {_SETTINGS}) -> Tensor[]",
)
def _backward(
    d_out: Any,
    q: Any,
    k: Any,
    v: Any,
    out: Any,
    lse: Any,
    d_lse: Any,
    learnt: list[int],
    *rest: Any,
) -> Any:
    """`learnt` numbers the tensors among the extras whose gradients follow the first three."""
    parts, extras, scale, packing, target = _read(rest)
    if not attention._has_softmax(parts):
        lse = d_lse = None
    # The gradient of a sum is one element, repeated, which no wide load can read.
    d_out = d_out if d_out.stride(3) == 1 else d_out.contiguous()
    tensors = dict(q=q, k=k, v=v, out=out, lse=lse, d_out=d_out, d_lse=d_lse)
    places = dict(x for index, x in enumerate(attention._tensors_in(extras)) if index in learnt)
    is_ordered = rest[-1] or torch.are_deterministic_algorithms_enabled()
    return attention._backward(
        tensors, parts, extras, places, scale, packing, (), target, is_ordered
    )


@_backward.register_fake
def _backward_shapes(d_out: Any, q: Any, k: Any, v: Any, *rest: Any) -> Any:
    _, _, _, learnt, _, _, _, _, _, tensors, *_ = rest
    tables = [tensors[index] for index in learnt]
    d_tables = [x.new_empty_strided(x.shape, x.stride()) for x in tables]
    return [q.new_empty(q.shape), k.new_empty(k.shape), v.new_empty(v.shape), *d_tables]


def _remember(ctx: Any, inputs: Sequence[Any], output: Sequence[Any]) -> None:
    q, k, v, _, _, q_starts, k_starts, *ctx.before, tensors = inputs[:11]
    ctx.after = inputs[11:]
    ctx.learnt = [index for index, x in enumerate(tensors) if x.requires_grad]
    ctx.parts = _parts_of(ctx.before[1]) if type(q) is torch.Tensor else None  # keeps them alive
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(q, k, v, *output, q_starts, k_starts, *tensors)


def _differentiate(ctx: Any, d_out: Any, d_lse: Any) -> tuple[Any, ...]:
    q, k, v, out, lse, q_starts, k_starts, *tensors = ctx.saved_tensors
    d_out = torch.zeros_like(out) if d_out is None else d_out
    settings = (q_starts, k_starts, *ctx.before, tensors, *ctx.after)
    gradients = _backward(d_out, q, k, v, out, lse, d_lse, ctx.learnt, *settings)
    # PyTorch takes any list that holds nothing but tensors, an empty one too, as a list of them.
    rest = [[None] * len(x) if _is_tensor_list(x) else None for x in settings]
    d_tensors = dict(zip(ctx.learnt, gradients[3:]))
    rest[2 + len(ctx.before)] = [d_tensors.get(index) for index in range(len(tensors))]
    return *gradients[:3], None, None, *rest


def _is_tensor_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(x, torch.Tensor) for x in value)


_forward.register_autograd(_differentiate, setup_context=_remember)


def forward(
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
    deterministic: bool,
) -> Any:
    """The output and the log-sum-exp, which is zeros if there is no softmax."""
    lists: tuple[list[Any], list[int], list[float]] = [], [], []
    layout = _flatten(extras, lists)
    serials = [part._serial for part in parts]
    starts = (None, None, [0, 0]) if packing is None else (*packing[:2], list(packing[2:]))
    settings = (*starts, serials, layout, *lists, scale, target, deterministic)
    return _forward(q, k, v, needs_lse, list(tiling), *settings)
