"""Recognises Triton's objects, without importing it."""

import inspect
import re
import sys
import types
from typing import Any

from ._records import Error

_OLDEST, _NEWEST = (3, 6), (3, 9)


class Wrapper:
    """The base of Nereid's own stand-in for a jit function."""

    fn: Any


def installed_version() -> str | None:
    """That of the Triton which the program has imported, or the nearest that Nereid knows."""
    text = str(getattr(sys.modules.get("triton"), "__version__", ""))
    if not (match := re.match(r"(\d+)\.(\d+)(\.\d+)?", text)):
        return None
    release = int(match[1]), int(match[2])
    nearest = min(max(release, _OLDEST), _NEWEST)
    return match[0] if release == nearest else "{}.{}".format(*nearest)


def is_a(value: object, name: str) -> bool:
    return any(
        kind.__name__ == name and kind.__module__.startswith("triton")
        for kind in type(value).__mro__
    )


def is_constexpr(value: object) -> bool:
    return is_a(value, "constexpr")


def is_dtype(value: object) -> bool:
    return is_a(value, "dtype")


def is_jit_function(value: object) -> bool:
    return (
        isinstance(value, Wrapper) or is_a(value, "KernelInterface") or is_a(value, "JITCallable")
    )


def is_aggregate(value: object) -> bool:
    """A class that `triton.aggregate` has made, or an instance of one."""
    kind = value if isinstance(value, type) else type(value)
    return "__triton_aggregate__" in vars(kind)


def aggregate_fields(kind: Any) -> dict[str, str]:
    """Each with its annotation, as far as that limits it to a constant or a tensor."""
    # Only the constructor's closure has the class as it was written.
    hidden = inspect.getclosurevars(kind.__setattr__).nonlocals
    annotations = hidden.get("all_annotations")
    if annotations is None:
        annotations = hidden["cls"].__annotations__
    names = {key: getattr(meant, "__name__", "") for key, meant in annotations.items()}
    return {
        key: name if name in ("constexpr", "tensor") else "object" for key, name in names.items()
    }


def aggregate_members(kind: Any) -> dict[str, Any]:
    """The methods and the constructor that the program gave it."""
    members = {**vars(kind), "__init__": kind.hash_attrs[0]}
    return {
        key: member
        for key, member in members.items()
        if (isinstance(member, types.FunctionType | types.MethodType) or is_jit_function(member))
        and not str(layers_of(member)[-1].__module__).startswith("triton.")
        and not key.startswith("__annotate")
    }


def is_builtin(function: types.FunctionType) -> bool:
    """Whether it is plain Python that Triton calls on a kernel's values."""
    code = function.__code__
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return "_semantic" in parameters or "_builder" in parameters


def unwrap_builtin(value: Any) -> Any:
    """The program's function inside `tl.core.builtin`. Any other value stays as it is."""
    is_wrapper = isinstance(value, types.FunctionType) and "__triton_builtin__" in vars(value)
    if is_wrapper and value.__globals__.get("__name__") == "triton.language.core":
        return getattr(value, "__wrapped__", value)
    return value


def layers_of(value: Any) -> list[Any]:
    """Triton's wrappers, outermost first, and then the Python function."""
    layers = [value]
    while not isinstance(layers[-1], types.FunctionType) and hasattr(layers[-1], "fn"):
        layers.append(layers[-1].fn)
    return layers


def check_layers(layers: list[Any]) -> None:
    """Refuses a wrapper that Nereid would pass over, with whatever it does to a launch."""
    function = layers[-1]
    for layer in layers[:-1]:
        owner = next((kind for kind in type(layer).__mro__ if "run" in vars(kind)), type(layer))
        is_known = owner.__module__.startswith("triton.") and is_jit_function(layer)
        if not (is_known or isinstance(layer, Wrapper) or is_a(layer, "Autotuner")):
            raise _unknown_decorator(type(layer).__qualname__, function.__name__)
    if hasattr(function, "__wrapped__"):
        code = function.__code__
        raise _unknown_decorator(getattr(code, "co_qualname", code.co_name), function.__name__)


def _unknown_decorator(name: str, function: str) -> Error:
    return Error(
        f"cannot tell what the decorator '{name.partition('.<locals>')[0]}' does to '{function}'; "
        "apply nereid.jit first, and the decorator to the result"
    )
