"""Recognises Triton's objects, without importing it."""

import types
from typing import Any


class Wrapper:
    """The base of Nereid's own stand-in for a jit function."""

    fn: Any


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


def layers_of(value: Any) -> list[Any]:
    """Triton's wrappers, outermost first, and then the Python function."""
    layers = [value]
    while not isinstance(layers[-1], types.FunctionType) and hasattr(layers[-1], "fn"):
        layers.append(layers[-1].fn)
    return layers


def spell(value: Any, language: str = "_tl") -> str | None:
    """A constant as an expression, in which `language` names Triton's language module."""
    if is_constexpr(value):
        inner = spell(value.value, language)
        return inner and f"{language}.constexpr({inner})"
    if is_dtype(value):
        return f"{language}.{value.codegen_name()}"
    if value is None or isinstance(value, bool):
        return repr(value)
    for kind in (int, str):
        if isinstance(value, kind):
            return kind.__repr__(value)
    if isinstance(value, float):
        return f"float('{float(value)!r}')"
    if isinstance(value, tuple | list):
        parts = [spell(element, language) for element in value]
        return None if None in parts else f"({''.join(f'{part}, ' for part in parts)})"
    if isinstance(value, dict):
        pairs = spell(list(value.items()), language)
        return pairs and f"dict({pairs})"
    return None
