"""Says in Nereid's terms what Triton asks its compiler for."""

import enum
import numbers
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .._records import Error
from .._spelling import is_named_tuple, parts_of, spell, spell_class
from .._transcript import Transcript
from .._triton import is_aggregate, is_constexpr, is_dtype, is_jit_function

Path = tuple[int, ...]
DescriptorOptions = tuple[tuple[str, bool], ...]  # for each: its padding, and whether it rounds

_KEPT = ("num_warps", "num_stages", "maxnreg", "enable_fp_fusion", "launch_cooperative_grid",
         "launch_pdl")  # fmt: skip
# These change no result. A cluster only spreads a program, and overflow is never checked.
_HINTS = ("debug", "sanitize_overflow", "num_ctas", "waves_per_eu", "matrix_instr_nonkdim", "kpack",
          "schedule_hint", "allow_flush_denorm", "enable_reflect_ftz", "sched4reg", "clc",
          "min_shared_mem", "wgp_cu_mode")  # fmt: skip
PLAIN = ("zero", False)
_STRING_OR_DESCRIPTOR = re.compile(r"""(['"])(\\.|[^\\])*?\1|(?P<type>tensordesc<[^>]*>)""")


@dataclass(frozen=True)
class Passed:
    """A run-time value, by its place among a launch's arguments and then within tuples."""

    path: Path
    name: str
    rank: int  # of a tensor descriptor, and otherwise 0


def translate_options(asked: Any, defaults: Any) -> dict[str, object]:
    """Both are a back end's options. One that Nereid does not know must have its default."""

    def settled(name: str, value: Any) -> object:
        if name == "extern_libs":  # AMD's back end puts them in an order of its own
            return dict(value or ())
        return value or None

    given = vars(asked)
    for name, value in given.items():
        if name not in _KEPT + _HINTS and settled(name, value) != settled(
            name, getattr(defaults, name, None)
        ):
            raise Error(f"the option '{name}' steers Triton's own back end")
    return {name: given[name] for name in _KEPT if given.get(name) is not None}


def add_descriptor_options(entries: Sequence[str], options: DescriptorOptions) -> tuple[str, ...]:
    """Triton's type for a descriptor leaves them out."""
    remaining = iter(options)

    def extend(match: re.Match[str]) -> str:
        padding, rounds = next(remaining, PLAIN) if match["type"] else PLAIN
        if (padding, rounds) == PLAIN:
            return match[0]
        parts = "'tl._with_descriptor_options'", match[0], ascii(padding)
        return _spell_tuple(None, ["nereid.instance", *parts, "'tf32'" if rounds else "None"])

    return tuple(_STRING_OR_DESCRIPTOR.sub(extend, entry) for entry in entries)


class Translation(Transcript):
    """The modules and the signature for an `ASTSource`."""

    def __init__(self, source: Any) -> None:
        super().__init__(source.fn)
        self._watch = self.watch  # for the functions among the constants
        self._source = source
        self.passed: list[Passed] = []
        # A launch has an argument for each entry of Triton's signature, constant or not.
        self._positions = {name: position for position, name in enumerate(source.signature)}
        self.entries: list[str] = []
        for number, parameter in enumerate(source.fn.params):
            kind = source.signature.get(parameter.name)
            if kind is None and (number,) not in source.constants:
                raise Error(f"the signature leaves out '{parameter.name}'")
            self.entries.append(self._spell_entry(parameter.name, kind, (number,)))

    def _spell_entry(self, name: str, kind: Any, path: Path) -> str:
        if path in self._source.constants:
            return self._spell_constant(name, self._source.constants[path])
        if isinstance(kind, tuple):
            parts = [self._spell_entry(name, part, (*path, i)) for i, part in enumerate(kind)]
            return _spell_tuple(type(kind) if is_named_tuple(type(kind)) else None, parts)
        rank = kind.count(",") + 1 if kind.startswith("tensordesc<") else 0
        self.passed.append(Passed((self._positions[name], *path[1:]), name, rank))
        divisor = dict(map(tuple, self._source.attrs.get(path, ()))).get("tt.divisibility", 1)
        return f"{kind}:{divisor}" if divisor > 1 and re.match(r"\*|[iu]\d", kind) else kind

    def _spell_constant(self, name: str, value: Any) -> str:
        while is_constexpr(value):
            value = value.value
        if is_jit_function(value):
            return self._express(self._main, value, "function")
        if is_aggregate(value) and not isinstance(value, type):
            return self._express(self._main, value, "aggregate")
        if is_dtype(value) and not hasattr(value, "element_ty"):
            return f"tl.{value.codegen_name()}"
        if isinstance(value, enum.Enum) or parts_of(value) is not None:
            parts = [self._spell_constant(name, part) for part in parts_of(value) or ()]
            return _spell_tuple(type(value), parts)
        if isinstance(value, tuple | list):
            return _spell_tuple(None, [self._spell_constant(name, part) for part in value])
        text = spell(value)
        if text and isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
            return repr(float(value))
        if text and (isinstance(value, numbers.Integral | str | None) or text in ("True", "False")):
            return text
        raise Error(f"'{name}' is a constant of type {type(value).__name__}")


def _spell_tuple(kind: type | None, parts: list[str]) -> str:
    if kind:
        if (spelt := spell_class(kind, "")) is None:
            raise Error(f"the class {kind.__name__} has operators of its own")
        parts = ["nereid.instance", ascii(spelt), *parts]
    return f"({''.join(f'{part}, ' for part in parts)})"
