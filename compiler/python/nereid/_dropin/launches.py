"""One launch as the application made it, for the record."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Any

from .._module import Kernel
from .._triton import is_a
from .variant import Recipe


@dataclass
class Launch:
    function: Any  # Triton's JITFunction. If a compile worker sent it, its `fn` is None
    layers: list[Any]  # the tuners and heuristics that the call came through, outermost first
    given: set[str]  # the parameters that neither those tuners nor those heuristics set
    values: dict[str, Any]  # of every parameter
    options: dict[str, object]
    grid: tuple[int, ...]
    # Triton makes a constant of an integer argument that is 1, so it is `1` here and not `i32:1`.
    signature: str
    target: str
    kernel: Kernel
    recipe: Recipe  # with the modules' texts, each entry of the signature, and `has_assertions`


def describe(compiled: Any, grid: Sequence[int], arguments: Sequence[Any]) -> Launch | None:
    """Called within the launch. Gives None for a tuner's trial."""
    layers = _find_layers()
    if layers is None:
        return None
    source, variant = compiled.src, compiled.variant
    names = source.fn.arg_names
    values = dict(zip(variant.recipe.arguments, arguments))
    values |= {names[path[0]]: value for path, value in source.constants.items() if len(path) == 1}
    given = set(names)
    for layer in layers:
        if is_a(layer, "Heuristics"):
            given -= layer.values.keys()
        configs = [each.config for each in getattr(layer, "launchers", ())]  # Inductor's
        for config in configs or getattr(layer, "configs", None) or ():
            given -= config.kwargs.keys()
    return Launch(
        source.fn,
        layers,
        given,
        values,
        variant.recipe.options,
        tuple(map(int, grid)),
        variant.code.signature,
        variant.code.target,
        variant.kernel,
        variant.recipe,
    )


def _find_layers() -> list[Any] | None:
    """Libraries subclass the tuners and replace their methods, so the stack is asked."""
    layers: list[Any] = []
    frame: FrameType | None = sys._getframe()
    while frame := frame and frame.f_back:
        name = frame.f_code.co_name
        if frame.f_code.co_varnames[:1] != ("self",) or (name != "run" and "bench" not in name):
            continue
        owner = frame.f_locals.get("self")
        if not is_a(owner, "KernelInterface") or is_a(owner, "JITFunction"):
            continue
        if name != "run" or frame.f_locals.get("benchmark_run"):
            return None
        if not layers or layers[0] is not owner:
            layers.insert(0, owner)
    return layers
