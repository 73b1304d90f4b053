"""Intercepts the launches that a program makes through Triton, and says what each is specialised on."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import triton.language as tl
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction, mangle_type

OPTIONS = ("num_warps", "num_stages", "maxnreg", "enable_fp_fusion")
run_with_triton = JITFunction.run


@dataclass
class Launch:
    function: JITFunction
    grid: tuple[int, ...]
    values: dict[str, Any]  # of every parameter, in order
    options: dict[str, Any]

    @property
    def path(self) -> Path:
        return Path(self.function.fn.__code__.co_filename)

    def signature(self) -> str:
        return ", ".join(entry(self.values[parameter.name], parameter) for parameter in self.function.params)

    def portable_options(self) -> dict[str, Any]:
        return {name: self.options[name] for name in OPTIONS if self.options.get(name) is not None}

    def with_triton(self, values: dict[str, Any]) -> object:
        return run_with_triton(self.function, grid=self.grid, warmup=False, **values, **self.options)


def entry(value: Any, parameter: Any) -> str:
    """One entry of a signature, specialised as Triton would."""
    if isinstance(value, tl.constexpr):
        return entry(value.value, parameter)
    if isinstance(value, tuple | list):
        return f"({''.join(f'{entry(element, parameter)}, ' for element in value)})"
    if isinstance(value, tl.dtype):
        return f"tl.{value.codegen_name()}"
    if isinstance(value, JITFunction):
        return value.__name__
    if parameter.is_constexpr or value is None or isinstance(value, str):
        return repr(value)
    if isinstance(value, bool):
        return "u1"
    kind = parameter.annotation_type or mangle_type(value)
    number = value.data_ptr() if hasattr(value, "data_ptr") else value
    if parameter.do_not_specialize or not isinstance(number, int) or kind[0] in "fb":
        return kind
    if number == 1:
        return f"{kind}:1"
    return f"{kind}:16" if number % 16 == 0 and not parameter.do_not_specialize_on_alignment else kind


def skip_tuning() -> None:
    """Each tuner takes its middle candidate, untimed."""

    def middle(tuner: Autotuner, keywords: dict) -> list:
        candidates = prune(tuner, keywords)
        return [candidates[(len(candidates) - 1) // 2]]

    prune = Autotuner.prune_configs
    Autotuner.prune_configs = middle
    Autotuner._bench = lambda *_, **__: [0.0] * 3


def intercept(handle: Callable[[Launch], object]) -> None:
    """Gives every launch to `handle`, which must run it. Nothing is tuned."""

    def run(function: JITFunction, *args: object, grid: Any, warmup: bool, **keywords: Any) -> object:
        if warmup:
            return run_with_triton(function, *args, grid=grid, warmup=True, **keywords)
        options = {name: keywords.pop(name) for name in list(keywords) if name not in function.arg_names}
        bound = function.signature.bind(*args, **keywords)
        bound.apply_defaults()
        values = dict(bound.arguments)
        return handle(Launch(function, tuple(map(int, grid(values) if callable(grid) else grid)), values, options))

    JITFunction.run = run
    skip_tuning()


def intercept_inductor() -> None:
    """Inductor has a launcher of its own. This sends its first candidate through Triton's instead."""
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner

    def run(tuner: Any, *args: object, stream: object, **keywords: object) -> None:
        config = tuner.configs[0]
        args, grid = tuner._interpret_args_grid(args, config)
        tuner.fn[grid](*args, **keywords, **config.kwargs, num_warps=config.num_warps,
                       num_stages=config.num_stages, sanitize_overflow=False)

    CachingAutotuner.precompile = lambda *_, **__: None
    CachingAutotuner.run = run


def relative_to_packages(path: Path) -> str | None:
    """The path below the folder that it was imported from; nothing for a generated file."""
    roots = [root for root in map(Path, sys.path) if root.is_absolute() and path.is_relative_to(root)]
    return str(path.relative_to(max(roots, key=lambda root: len(root.parts)))) if roots else None
