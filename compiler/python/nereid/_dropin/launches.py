"""One launch as the application made it, for the record."""

import sys
from collections.abc import Sequence
from types import FrameType
from typing import Any, NamedTuple

from .._triton import is_a, layers_of
from .origins import doubt_layers
from .variant import Variant


class Call(NamedTuple):
    """The way from the application to a jit function."""

    layers: tuple[Any, ...]  # the tuners and heuristics that it came through, outermost first
    tuned: frozenset[str]  # what the chosen configurations set
    omitted: frozenset[str]  # the parameters that were left to their defaults
    doubt: str  # why the layers may suit only this size; they are then left out


class Launch(NamedTuple):
    source: Any  # Triton's `ASTSource`. If a compile worker sent it, `source.fn.fn` is None
    variant: Variant
    call: Call
    values: dict[str, Any]  # of every parameter
    grid: tuple[int, ...]


def describe(
    source: Any, variant: Variant, grid: Sequence[int], arguments: Sequence[Any]
) -> Launch | None:
    """Called within the launch. Gives None for a tuner's trial."""
    if (call := _find_call(source.fn)) is None:
        return None
    names = source.fn.arg_names
    values = dict(zip(variant.recipe.arguments, arguments))
    values |= {names[path[0]]: value for path, value in source.constants.items() if len(path) == 1}
    return Launch(source, variant, call, values, tuple(map(int, grid)))


def is_inductors(layer: Any) -> bool:
    return hasattr(layer, "inductor_meta")


def _find_call(function: Any) -> Call | None:
    """Libraries subclass the tuners and replace their methods, so the stack is asked."""
    layers: list[Any] = []
    tuned, omitted = set[str](), set[str]()
    frame: FrameType | None = sys._getframe()
    while frame := frame and frame.f_back:
        name = frame.f_code.co_name
        if frame.f_code.co_varnames[:1] != ("self",) or (name != "run" and "bench" not in name):
            continue
        known = frame.f_locals
        owner: Any = known.get("self")
        if not is_a(owner, "KernelInterface"):
            continue
        if is_a(owner, "JITFunction"):
            if owner is function and _is_tritons(frame):
                omitted = {*function.arg_names[len(known["args"]) :]} - known["kwargs"].keys()
        elif name != "run" or known.get("benchmark_run"):
            return None
        elif is_inductors(owner):
            layers.insert(0, owner)
            tuned.update(key for each in owner.launchers for key in each.config.kwargs)
        # A hook or a heuristic of one kernel may launch another.
        elif any(each is function for each in layers_of(owner)) or not _is_tritons(frame):
            if not layers or layers[0] is not owner:
                layers.insert(0, owner)
            if is_a(owner, "Autotuner") and _is_tritons(frame) and "config" in known:
                tuned.update(known["config"].kwargs)
    doubt = "" if any(map(is_inductors, layers)) else doubt_layers(function, layers)
    return Call(() if doubt else tuple(layers), frozenset(tuned), frozenset(omitted), doubt)


def _is_tritons(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("triton.")
