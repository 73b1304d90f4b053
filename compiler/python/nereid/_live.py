"""Takes a kernel from a running program: `nereid.jit(function)`.

The function's text is set at its own line in an otherwise empty file, so that messages and line
tables point at the original. The globals that it uses follow, written from their live values. Jit
functions of other modules are imported, and so are read from their files.
"""

import ast
import inspect
import sys
import textwrap
import types
from collections.abc import Callable
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from ._module import Grid, Kernel, Module, ModuleOptions
from ._records import Error

if TYPE_CHECKING:
    from typing import Unpack


def _is_a(value: object, name: str) -> bool:
    return any(
        kind.__name__ == name and kind.__module__.startswith("triton")
        for kind in type(value).__mro__
    )


def is_constexpr(value: object) -> bool:
    return _is_a(value, "constexpr")


def is_dtype(value: object) -> bool:
    return _is_a(value, "dtype")


def is_jit_function(value: object) -> bool:
    return (
        isinstance(value, LiveKernel)
        or _is_a(value, "KernelInterface")
        or _is_a(value, "JITCallable")
    )


def _layers(value: Any) -> list[Any]:
    """Triton's wrappers, outermost first, and then the Python function."""
    layers = [value]
    while not isinstance(layers[-1], types.FunctionType) and hasattr(layers[-1], "fn"):
        layers.append(layers[-1].fn)
    return layers


def _spell(value: Any) -> str | None:
    """A constant as an expression, in which `_tl` is Triton's language module."""
    if is_constexpr(value):
        inner = _spell(value.value)
        return inner and f"_tl.constexpr({inner})"
    if is_dtype(value):
        return f"_tl.{value.codegen_name()}"
    if value is None or isinstance(value, bool):
        return repr(value)
    for kind in (int, str):
        if isinstance(value, kind):
            return kind.__repr__(value)
    if isinstance(value, float):
        return f"float('{float(value)!r}')"
    if isinstance(value, tuple | list):
        parts = [_spell(element) for element in value]
        return None if None in parts else f"({''.join(f'{part}, ' for part in parts)})"
    return None


def _spell_tuner(tuner: Any) -> str | None:
    configs = []
    for config in tuner.configs:
        values = {name: _spell(value) for name, value in config.kwargs.items()}
        if None in values.values():
            return None
        configs.append(
            f"_triton.Config({{{', '.join(f'{name!r}: {text}' for name, text in values.items())}}}"
            f", num_warps={config.num_warps}, num_stages={config.num_stages}"
            f", maxnreg={config.maxnreg}, pre_hook={'lambda _: None' if config.pre_hook else None})"
        )
    return (
        f"@_triton.autotune([{', '.join(configs)}], key={list(tuner.keys)!r}, reset_to_zero="
        f"{list(tuner.reset_to_zero)!r}, restore_value={list(tuner.restore_value)!r})"
    )


def _scope(function: types.FunctionType) -> dict[str, Any]:
    scope = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        try:
            scope[name] = cell.cell_contents
        except ValueError:  # the enclosing function has not bound it yet
            pass
    return scope


class _File:
    """The text that stands for a live function and all that it uses."""

    def __init__(self, root: Any) -> None:
        self.home = _layers(root)[-1]
        self.lines: dict[int, str] = {}
        self.head = ["import triton as _triton", "import triton.language as _tl"]
        self.tail: list[str] = []
        self.defines: dict[str, object] = {}
        self.bound: dict[str, Any] = {self.home.__name__: root}
        self.seen: set[types.FunctionType] = set()
        self._define(root)

    def text(self) -> str:
        lines = [self.lines.get(number, "") for number in range(1, max(self.lines) + 1)]
        head = "; ".join(self.head)
        lines[0] = f"{head}\n{lines[0]}" if lines[0] else head
        return "\n".join([*lines, *self.tail, ""])

    def _define(self, value: Any) -> None:
        layers = _layers(value)
        function = layers[-1]
        try:
            source, first = inspect.getsourcelines(function)
        except OSError as reason:
            raise Error(f"cannot read the source of '{function.__name__}': {reason}") from None
        lines = textwrap.dedent("".join(source)).splitlines()
        try:
            definition = ast.parse("\n".join(lines)).body[0]
        except SyntaxError as reason:
            raise Error(f"cannot read the source of '{function.__name__}': {reason}") from None
        if not isinstance(definition, ast.FunctionDef):
            raise Error(f"'{function.__name__}' is not defined by a def statement")
        if function is self.home or len(layers) > 1:
            self._redecorate(lines, definition, layers)
        # A decorator may have been added on a line of its own, which belongs before the first.
        added = len(lines) - len(source)
        block = ["\n".join(lines[: added + 1]), *lines[added + 1 :]]
        if added and first > 2 and first - 1 not in self.lines:
            block, first = lines, first - 1
        if function.__code__.co_filename == self.home.__code__.co_filename:
            self.lines.update(enumerate(block, first))
        else:
            self.tail += block
        scope = _scope(function)
        for node in ast.walk(ast.parse("\n".join(lines))):
            if isinstance(node, ast.Name) and node.id in scope and node.id not in self.bound:
                self._bind(node.id, scope[node.id])

    @staticmethod
    def _redecorate(lines: list[str], definition: ast.FunctionDef, layers: list[Any]) -> None:
        """Writes the tuner's live configurations in place of the code that made them."""
        tuner = next((layer for layer in layers if _is_a(layer, "Autotuner")), None)
        spelt = tuner and _spell_tuner(tuner)
        kept = []
        for decorator in definition.decorator_list:
            name = ast.unparse(decorator.func if isinstance(decorator, ast.Call) else decorator)
            if name.endswith("heuristics") or (name.endswith("autotune") and not spelt):
                kept.append(f"@{ast.unparse(decorator)}")
            elif "autotune" in name and spelt:
                kept.append(spelt)
        if spelt and spelt not in kept:
            kept.insert(0, spelt)
        inner = layers[-2] if len(layers) > 1 else None
        if _is_a(inner, "ConstexprFunction"):
            kept.append("@_triton.constexpr_function")
        else:
            flags = ("do_not_specialize", "do_not_specialize_on_alignment")
            options = (f"{flag}={list(getattr(inner, flag, None) or ())!r}" for flag in flags)
            kept.append(f"@_triton.jit({', '.join(options)})")
        room = definition.lineno - 1
        lines[:room] = [""] * (room - len(kept)) + kept

    def _bind(self, name: str, value: Any) -> None:
        self.bound[name] = value
        function = _layers(value)[-1] if is_jit_function(value) else value
        if (spelt := _spell(value)) is not None:
            self.head.append(f"{name} = {spelt}")
        elif isinstance(value, types.ModuleType):
            self.head.append(f"import {value.__name__} as {name}")
        elif not isinstance(getattr(function, "__name__", None), str):
            pass  # If the kernel needs it, the compiler says so at the place of use.
        elif isinstance(function, types.FunctionType) and self._is_local(function):
            if function.__name__ != name:
                self.tail.append(f"{name} = {function.__name__}")
            if function not in self.seen and function is not self.home:
                self.seen.add(function)
                self.bound.setdefault(function.__name__, value)
                self._define(value)
        elif function.__name__.isidentifier() and (origin := getattr(function, "__module__", "")):
            self.head.append(f"from {self._public(origin, function)} as {name}")
            self._capture_globals(value)

    def _is_local(self, function: types.FunctionType) -> bool:
        if function.__name__ == "<lambda>" or function.__module__.startswith("triton."):
            return False
        return function.__globals__ is self.home.__globals__ or "<locals>" in function.__qualname__

    @staticmethod
    def _public(origin: str, function: Any) -> str:
        if origin.startswith("triton."):
            for module in ("triton.language", "triton"):
                found = getattr(sys.modules[module], function.__name__, None)
                if found is not None and _layers(found)[-1] is function:
                    origin = module
                    break
        return f"{origin} import {function.__name__}"

    def _capture_globals(self, value: Any) -> None:
        """Overrides the constants of an imported jit function with their live values."""
        function = _layers(value)[-1]
        if not is_jit_function(value) or function in self.seen:
            return
        self.seen.add(function)
        if function.__module__.startswith("triton."):
            return
        for name in function.__code__.co_names:
            found = function.__globals__.get(name)
            if is_constexpr(found) and isinstance(found.value, int | float | str):
                self.defines[f"{function.__module__}.{name}"] = _spell(found.value)
            elif is_jit_function(found):
                self._capture_globals(found)


class LiveKernel(Kernel):
    """Reads its function on first use, when the globals that follow it have been defined.

    The heuristics that come before any tuning run as the Python functions that they are.
    """

    def __init__(self, function: Any, options: ModuleOptions) -> None:
        self.fn = function
        self._options = options
        self._heuristics: dict[str, Callable[[dict[str, Any]], object]] = {}
        for layer in takewhile(lambda each: _is_a(each, "Heuristics"), _layers(function)):
            self._heuristics |= layer.values

    def __getattr__(self, name: str) -> Any:
        if name not in ("_module", "_handle", "arg_names", "name"):
            raise AttributeError(name)
        file, options = _File(self.fn), self._options.copy()
        options["include_dirs"] = [*options.get("include_dirs", ()), *(p or "." for p in sys.path)]
        options["defines"] = {**file.defines, **options.get("defines", {})}
        module = Module(file.home.__code__.co_filename, file.text(), options)
        super().__init__(module._handle, file.home.__name__)
        return vars(self)[name]

    def __getitem__(self, grid: Grid) -> Callable[..., None]:
        launch = super().__getitem__(grid)
        return partial(self._apply_heuristics, launch) if self._heuristics else launch

    def _apply_heuristics(
        self, launch: Callable[..., None], /, *arguments: object, **keywords: object
    ) -> None:
        known = dict(zip(self.arg_names, arguments), **keywords)
        for name, compute in self._heuristics.items():
            if name not in known:
                known[name] = keywords[name] = compute(known)
        launch(*arguments, **keywords)


def jit(function: Any, **options: "Unpack[ModuleOptions]") -> Kernel:
    """Makes a kernel of a `@triton.jit` function, tuned or not, or of a plain one."""
    if isinstance(function, Kernel):
        return function
    if not isinstance(_layers(function)[-1], types.FunctionType):
        raise Error(f"nereid.jit takes a function, not {type(function).__name__}")
    return LiveKernel(function, options)


def as_argument(function: Any) -> Kernel:
    """One kernel for each live function, so that launches that pass it share their variants."""
    if "_nereid_kernel" not in vars(function):
        function._nereid_kernel = jit(function)
    kernel: Kernel = function._nereid_kernel
    return kernel
