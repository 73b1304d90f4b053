"""What a record says of a launch's kernel and variant. docs/record-format.md has the fields.

A constant is marked as tuned, or as a heuristic's, only if the recorded source holds all that decided
it. Any other counts as the application's own, and a launcher asks its caller for it.
"""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from .. import _native
from .._records import Error
from .._source import Sheet
from .._transcript import Transcript
from .._triton import installed_version, is_a, is_aggregate, is_constexpr, is_jit_function
from .launches import Launch, is_inductors
from .origins import find_captured, find_computed_defaults
from .translation import Translation, add_descriptor_options
from .variant import Texts

Fields = dict[str, Any]


class Described(NamedTuple):
    """The fields that are the same in every launch."""

    kernel: Fields
    source: Fields
    variant: Fields


class _Decorated(Transcript):
    layers: Sequence[Any]

    def __init__(self, root: Any) -> None:
        super().__init__(root)
        self.alone = self.modules()  # without the functions that a launch passes

    def _decorators(self, sheet: Sheet, layers: list[Any]) -> list[str]:
        found = []
        for layer in self.layers if layers[-1] is self.function else ():
            if is_a(layer, "Autotuner"):
                found.append(self._spell_tuner(sheet, layer))
            else:
                # What the others gave is among the options.
                wanted = [key for key in layer.values if key in layer.arg_names]
                rules = (f"{key!r}: {self._refer(sheet, layer.values[key])}" for key in wanted)
                found.append(f"@_triton.heuristics({{{', '.join(rules)}}})")
        return [*found, *super()._decorators(sheet, layers)]


class _DecoratedTranslation(Translation, _Decorated):
    def __init__(self, source: Any, layers: Sequence[Any]) -> None:
        self.layers = layers
        super().__init__(source)


def describe_kernel(launch: Launch) -> Described:
    function, recipe, call = launch.source.fn, launch.variant.recipe, launch.call
    module = str(function.__module__)
    is_generated = module.startswith("torch._inductor") or any(map(is_inductors, call.layers))
    modules, alone, entries = recipe.modules, recipe.modules, list(recipe.entries)
    obstacle = None if is_generated else call.doubt or _find_obstacle(launch)
    layers = () if is_generated or obstacle else call.layers
    if not is_generated:
        try:
            # A compiled kernel that the program has kept may be older than the values it read.
            if Translation(launch.source).modules() != modules:
                raise Error("a value that it reads has changed since it was compiled")
            whole = _DecoratedTranslation(launch.source, layers)
            modules, alone, entries = whole.modules(), whole.alone, whole.entries
        except Error as reason:
            obstacle, layers = str(reason).partition("\n")[0], ()

    kernel: Fields = {
        "module": "torch.compile" if is_generated else _without_alias(module),
        "function": recipe.name,
        "triton_version": installed_version() or "",
        "assertions": recipe.has_assertions,
        "environment": _find_variables(launch, modules),
    }
    identity = [kernel, *(re.split("\n+", _without_alias(text)) for _, _, text in alone)]
    kernel["id"] = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]
    if is_generated:
        kernel["only_recorded_sizes"] = "torch.compile writes sizes into a kernel's source"
    elif captured := find_captured(function):
        why = f"the function that made it may have computed '{captured[0]}' from a size"
        kernel["only_recorded_sizes"] = why
    keys = [key for layer in layers for key in getattr(layer, "keys", ())]
    kernel["tuning_key"] = [name for name in function.arg_names if name in keys]

    constants = [each.name for each in function.params if each.is_constexpr]
    derived = {name for layer in layers if is_a(layer, "Heuristics") for name in layer.values}
    configs = [config for layer in layers for config in getattr(layer, "configs", ())]
    # A default is a tuned value too, if the configuration that lost would have replaced it.
    tuned = (
        call.tuned | (call.omitted & {key for each in configs for key in each.kwargs})
    ) - derived
    omitted = call.omitted - tuned - (set() if is_generated else find_computed_defaults(function))
    if obstacle and (call.layers or call.doubt):
        kernel["notes"] = [f"its launcher takes every constant, because {obstacle}"]
        tuned = omitted = frozenset()
    variant = {
        "signature": ", ".join(add_descriptor_options(entries, recipe.descriptors)),
        "options": recipe.options,
        "tuned": [name for name in constants if name in tuned],
        "heuristics": [name for name in constants if name in derived],
        "defaults": [name for name in constants if name in omitted],
        "target": launch.variant.code.target,
        "simulated": recipe.platform is None,
    }
    passed = zip(function.arg_names, entries)
    source = {
        "functions": [entry for name, entry in passed if _has_function(launch.values.get(name))],
        "modules": [_describe_module(*each) for each in modules],
    }
    return Described(kernel, source, variant)


def _find_obstacle(launch: Launch) -> str | None:
    """Why the recorded source could not tell for which sizes the decorators' values are right."""
    tuners = [layer for layer in launch.call.layers if is_a(layer, "Autotuner")]
    for layer in launch.call.layers:
        methods = [layer.run, getattr(layer, "prune_configs", layer.run)]
        if not (is_a(layer, "Autotuner") or is_a(layer, "Heuristics")) or not all(
            str(getattr(each, "__module__", "")).startswith("triton.") for each in methods
        ):
            return f"{type(layer).__name__} chooses them by code of its own"
    if len(tuners) > 1:
        return "it has several tuners"
    configs = [config for tuner in tuners for config in tuner.configs]
    if any(config.pre_hook for config in configs):
        return "its caller must do the work of the configuration's pre_hook"
    for each in launch.source.fn.params:
        if not each.is_constexpr and any(each.name in config.kwargs for config in configs):
            return f"tuning sets '{each.name}', which is not a constexpr"
    return None


def _find_variables(launch: Launch, modules: Texts) -> dict[str, str]:
    """Those that the compiler has read, and those that a heuristic or another target's code may."""
    names = {
        each.partition("=")[0] for each in _native.describe_module(launch.variant.kernel._module)[2]
    }
    text = "".join(text for _, _, text in modules)
    if re.search(r"\b(environ|getenv)\b", text):
        names.update(re.findall(r"""['"](\w\w+)['"]""", text))
    return {name: os.environ[name] for name in sorted(names) if name in os.environ}


def _has_function(value: Any) -> bool:
    if is_constexpr(value):
        return _has_function(value.value)
    return (
        any(map(_has_function, value))
        if isinstance(value, tuple | list)
        else is_jit_function(value) or is_aggregate(value)
    )


def _without_alias(text: str) -> str:
    """A child of `multiprocessing` knows the main module by another name."""
    return text.replace("__mp_main__", "__main__")


def _describe_module(name: str, file: str, text: str) -> Fields:
    """A number stands for a gap, and is that of the next line."""
    lines: list[str | int] = []
    following = 1
    for number, line in enumerate(_without_alias(text).split("\n"), 1):
        if line:
            lines += [line] if number == following else [number, line]
            following = number + 1
    return {"name": _without_alias(name), "file": os.path.basename(file), "lines": lines}
