"""Tells what a module declares once from what the host may have computed for one size.

A record holds values, and not the code that made them. So a launcher must not hide those of the
second kind, or must not leave the recorded sizes.
"""

import ast
import contextlib
import dis
import enum
import sys
import types
import weakref
from collections.abc import Sequence
from functools import wraps
from typing import Any, NamedTuple

from .._triton import is_a, is_constexpr, is_dtype, is_jit_function, layers_of
from .patches import Patches


class _Origin(NamedTuple):
    is_top_level: bool
    values: list[dict[str, Any]]  # of the configurations, as they were then


_tuners: weakref.WeakKeyDictionary[Any, _Origin] = weakref.WeakKeyDictionary()
_NO_SIZES = bool | float | str | enum.Enum | type | types.ModuleType | None


def patch(patches: Patches) -> None:
    kind = sys.modules["triton.runtime.autotuner"].Autotuner
    construct = kind.__init__

    @wraps(construct)
    def construct_noting(tuner: Any, /, *arguments: Any, **keywords: Any) -> None:
        construct(tuner, *arguments, **keywords)
        frame = sys._getframe(1)
        while frame.f_back and str(frame.f_globals.get("__name__")).startswith("triton."):
            frame = frame.f_back
        _tuners[tuner] = _Origin(_runs_once(frame), _values_of(tuner))

    patches.attribute(kind, "__init__", construct_noting)


def doubt_layers(function: Any, layers: Sequence[Any]) -> str:
    """Why these tuners and heuristics may suit only the present size. Empty if they are general."""
    declared = layers_of(function.__globals__.get(function.__name__)) if layers else []
    for layer in layers:
        is_declared = any(layer is each for each in declared)
        if is_a(layer, "Autotuner"):
            values = _values_of(layer)
            origin = _tuners.setdefault(layer, _Origin(False, values))
            if origin.values != values:
                return "the host has changed its tuner's configurations"
            if not (is_declared or origin.is_top_level):
                return "the host builds its tuner as it runs, perhaps for one size"
        elif is_a(layer, "Heuristics") and not is_declared:
            if any(_may_hold_size(rule, set()) for rule in layer.values.values()):
                return "the host builds its heuristics as it runs, perhaps for one size"
    return ""


def find_captured(function: Any) -> list[str]:
    """The variables of enclosing functions that a jit function uses, and that may be sizes."""
    return [name for name, value in _closure_of(function.fn) if _may_hold_size(value, set())]


def find_computed_defaults(function: Any) -> set[str]:
    """The parameters whose defaults an enclosing function has computed, and that may be sizes."""
    if "<locals>" not in function.fn.__qualname__:
        return set()
    written = function.parse().body[0].args.defaults
    return {
        each.name
        for each, node in zip(reversed(function.params), reversed(written))
        if not isinstance(node, ast.Constant) and _may_hold_size(each.default, set())
    }


def _runs_once(frame: types.FrameType) -> bool:
    """Whether it is at the top level of a module, and in no loop."""
    return frame.f_code.co_name == "<module>" and not any(
        "JUMP" in each.opname and each.argval <= frame.f_lasti <= each.offset
        for each in dis.get_instructions(frame.f_code)
    )


def _values_of(tuner: Any) -> list[dict[str, Any]]:
    return [dict(config.kwargs) for config in tuner.configs]


def _closure_of(function: types.FunctionType) -> list[tuple[str, Any]]:
    found = []
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # it is not assigned yet
            found.append((name, cell.cell_contents))
    return found


def _may_hold_size(value: Any, seen: set[int]) -> bool:
    value = value.value if is_constexpr(value) else value
    value = layers_of(value)[-1] if is_jit_function(value) else value
    if isinstance(value, _NO_SIZES) or is_dtype(value) or id(value) in seen:
        return False
    seen.add(id(value))
    if isinstance(value, types.FunctionType):
        if "<locals>" not in value.__qualname__ and value.__name__ != "<lambda>":
            return False
        defaults = *(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()
        value = [*defaults, *(each for _, each in _closure_of(value))]
    return not isinstance(value, tuple | list) or any(_may_hold_size(x, seen) for x in value)
