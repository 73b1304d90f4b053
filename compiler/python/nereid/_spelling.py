"""Writes live constants as expressions that the front end reads."""

import dataclasses
import enum
import sys
from functools import lru_cache
from types import FunctionType
from typing import Any

from ._triton import is_constexpr, is_dtype

IMPORTS = [
    f"import {module} as _{module}"
    for module in ("collections", "dataclasses", "enum", "functools", "torch", "triton")
] + ["import triton.language as _tl"]


def is_named_tuple(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_fields")


def fields_of(kind: Any) -> list[str] | None:
    """Of a named tuple, or of a dataclass that compares as a tuple of its fields does."""
    if is_named_tuple(kind):
        return list(kind._fields)
    if not dataclasses.is_dataclass(kind):
        return None
    fields, compare = dataclasses.fields(kind), getattr(kind.__eq__, "__code__", None)
    is_generated = compare is not None and compare.co_filename == "<string>"
    return [f.name for f in fields] if is_generated and all(f.compare for f in fields) else None


@lru_cache(maxsize=256)
def has_own_operators(kind: Any) -> bool:
    """Whether the program has changed what an instance's plain form would compute."""
    plain = next(base for base in kind.__mro__ if base.__module__ == "builtins")
    inherited = set() if plain is object else {k for k in dir(plain) if k.startswith("__")}
    harmless = {"__new__", "__init__", "__repr__", "__hash__", "__getnewargs__", "__reduce__"}
    operators = (inherited - harmless) | {"__bool__", "__len__"}
    return any(
        isinstance(vars(base).get(name), FunctionType)
        for base in kind.__mro__
        for name in operators
    )


@lru_cache(maxsize=256)
def spell_class(kind: Any, prefix: str = "_") -> str | None:
    """An enum, or a record without its methods. `prefix` goes before the names of modules."""
    name, origin = repr(kind.__name__), repr(f"{kind.__module__}:{kind.__qualname__}")
    if not issubclass(kind, enum.Enum):
        maker = "collections.namedtuple" if is_named_tuple(kind) else "dataclasses.make_dataclass"
        fields = fields_of(kind)
        return None if fields is None else f"{prefix}{maker}({name}, {fields}, module={origin})"
    members = spell({key: member.value for key, member in kind.__members__.items()}, prefix)
    if members is None or any(
        getattr(getattr(kind, method, None), "__module__", "enum") != "enum"
        for method in ("__eq__", "__bool__")
    ):
        return None
    base = next(
        base
        for base in ("IntFlag", "IntEnum", "StrEnum", "Flag", "Enum")
        if issubclass(kind, getattr(enum, base, ()))
    )
    mixed = [plain.__name__ for plain in (int, str, float) if issubclass(kind, plain)]
    option = f", type={mixed[0]}" if mixed and base in ("Flag", "Enum") else ""
    return f"{prefix}enum.{base}({name}, {members}, module={origin}{option})"


def parts_of(value: Any) -> tuple[Any, ...] | None:
    """What an instance of `spell_class` is made from."""
    if isinstance(value, enum.Enum):
        return (value.value,)
    fields = fields_of(type(value))
    return None if fields is None else tuple(getattr(value, field) for field in fields)


def spell(value: Any, prefix: str = "_") -> str | None:
    """A constant as an expression, or None if it is not one."""
    try:
        return _spell(value, prefix)
    except RecursionError:  # it holds itself
        return None


def _spell(value: Any, prefix: str) -> str | None:
    def each(items: Any) -> str | None:
        parts = [_spell(item, prefix) for item in items]
        return None if None in parts else "".join(f"{part}, " for part in parts)

    kind: Any = type(value)
    if value is None or kind in (bool, int, str):
        return ascii(value)
    if is_constexpr(value):
        inner = _spell(value.value, prefix)
        return inner and f"{prefix}tl.constexpr({inner})"
    if is_dtype(value) and hasattr(value, "element_ty"):
        inner = None if value.is_block() else _spell(value.element_ty, prefix)
        return inner and f"{prefix}tl.pointer_type({inner})"
    if is_dtype(value):
        return f"{prefix}tl.{value.codegen_name()}"
    if (kind.__module__, kind.__name__) == ("torch", "dtype"):
        return f"{prefix}{value}" if prefix else None
    if not isinstance(value, enum.Enum) and has_own_operators(kind):
        return None
    if (parts := parts_of(value)) is not None:
        made, given = spell_class(kind, prefix), each(parts)
        return None if made is None or given is None else f"{made}({given})"
    if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.number | numpy.bool_):
        # These wrap round or round off where Python's numbers do not.
        differs = value.dtype.kind == "u" or (value.dtype.kind != "b" and value.itemsize < 8)
        return None if differs or type(value.item()) is kind else _spell(value.item(), prefix)
    if isinstance(value, int | str):
        return int.__repr__(value) if isinstance(value, int) else ascii(str.__str__(value))
    if isinstance(value, float):
        return _spell_float(float(value))
    if isinstance(value, dict) and not hasattr(value, "__missing__"):
        pairs = [(_spell(key, prefix), _spell(item, prefix)) for key, item in value.items()]
        is_whole = all(key and item for key, item in pairs)
        return f"{{{', '.join(f'{key}: {item}' for key, item in pairs)}}}" if is_whole else None
    if not isinstance(value, tuple | list | set | frozenset) or (items := each(value)) is None:
        return None
    if isinstance(value, set | frozenset):
        return f"{{*({items})}}"
    return f"[{items}]" if isinstance(value, list) else f"({items})"


def _spell_float(value: float) -> str:
    return f"({value!r})".replace("inf", "1e999").replace("nan", "1e999 * 0")


def is_settled(value: Any) -> bool:
    """Whether the spelling of a constant can never change."""
    if is_constexpr(value) or isinstance(value, list | dict | set):
        return False
    if dataclasses.is_dataclass(value) and not isinstance(value, type | enum.Enum):
        return False
    return not isinstance(value, tuple) or all(map(is_settled, value))
