"""Writes the file that stands for a live function and all that it uses.

The function's text is set at its own line in an otherwise empty file, so that messages and line
tables point at the original. Its globals, defaults and decorators are written from their live
values. Jit functions of other modules are imported, and so are read from their files; the live
values of their constants become defines.
"""

import ast
import inspect
import itertools
import sys
import textwrap
import types
from collections.abc import Iterator
from typing import Any

from ._records import Error
from ._triton import is_a, is_constexpr, is_jit_function, layers_of, spell

Function = types.FunctionType
Edit = tuple[ast.expr, str]


def _scope(function: Function) -> dict[str, Any]:
    """The variables that a function can read from outside itself."""
    code, scope = function.__code__, dict(function.__globals__)
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        try:
            scope[name] = cell.cell_contents
        except ValueError:  # the enclosing function has not bound it yet
            pass
    return scope


def _names(code: types.CodeType) -> Iterator[str]:
    """The globals and the attributes that some code mentions."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


def _is_tritons(module: str) -> bool:
    return module.partition(".")[0] == "triton"


def _unreadable(function: Function, reason: object) -> Error:
    return Error(f"cannot read the source of '{function.__name__}': {reason}")


def _edited(source: str, edits: list[Edit]) -> list[str]:
    """The lines of `source` with some expressions replaced. Every line keeps its number."""
    text = source.encode()
    starts = [0, *itertools.accumulate(map(len, text.splitlines(keepends=True)))]
    for node, new in sorted(edits, key=lambda edit: (-edit[0].lineno, -edit[0].col_offset)):
        begin = starts[node.lineno - 1] + node.col_offset
        end = starts[(node.end_lineno or 0) - 1] + (node.end_col_offset or 0)
        text = text[:begin] + new.encode() + b"\n" * text.count(b"\n", begin, end) + text[end:]
    return [line.decode() for line in text.splitlines()]


def _find_lambda(function: Function) -> ast.Lambda:
    """Of the lambdas on the function's line, the smallest whose body holds all of its code."""
    try:
        tree = ast.parse("".join(inspect.findsource(function)[0]))
    except (OSError, SyntaxError) as reason:
        raise _unreadable(function, reason) from None
    code = function.__code__
    found = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno
    ]
    spans = [span for span in getattr(code, "co_positions", tuple)() if span[3]]
    if len(found) > 1 and spans:
        start = min((line, column) for line, _, column, _ in spans)
        found = [node for node in found if (node.lineno, node.col_offset) <= start]
        found = [
            node for node in found if start < (node.end_lineno or 0, node.end_col_offset or 0)
        ][-1:]
    if len(found) != 1:
        raise _unreadable(function, "give the lambda a line of its own")
    return found[0]


class Transcript:
    def __init__(self, root: Any) -> None:
        self.home: Function = layers_of(root)[-1]
        self.defines: dict[str, object] = {}
        self._lines: dict[int, str] = {}
        self._head = ["import triton as _triton", "import triton.language as _tl"]
        self._tail: list[str] = []
        self._bound: dict[str, Any] = {self.home.__name__: self.home}
        self._captured: set[object] = set()
        self._define(root, self.home.__name__)

    def text(self) -> str:
        lines = [self._lines.get(number, "") for number in range(1, max(self._lines) + 1)]
        head = "; ".join(self._head)
        lines[0] = f"{head}\n{lines[0]}" if lines[0] else head
        return "\n".join([*lines, *self._tail, ""])

    def _define(self, value: Any, name: str) -> None:
        layers = layers_of(value)
        function = layers[-1]
        if function.__name__ == "<lambda>":
            text = ast.unparse(_find_lambda(function))
            edits = self._bind_names(function, [ast.parse(text)])
            self._tail.append(f"{name} = {_edited(text, edits)[0]}")
            return
        try:
            source, first = inspect.getsourcelines(function)
            text = textwrap.dedent("".join(source))
            definition = ast.parse(text).body[0]
        except (OSError, SyntaxError) as reason:
            raise _unreadable(function, reason) from None
        if not isinstance(definition, ast.FunctionDef):
            raise Error(f"'{function.__name__}' is not defined by a def statement")
        # Closures of one definition cannot all stand on its lines.
        is_in_place = function.__code__.co_filename == self.home.__code__.co_filename and not any(
            number in self._lines for number in range(first, first + len(source))
        )
        if is_in_place:
            self._lines.update(enumerate(source, first))

        lines = _edited(text, self._bind_definition(function, definition))
        room = definition.lineno - 1
        lines[room] = lines[room].replace(f" {definition.name}", f" {name}", 1)
        decorators = self._decorators(layers) if function is self.home or len(layers) > 1 else []
        # Decorators that have no lines of their own go before the first, if there is room.
        spare = max(len(decorators) - room, 0)
        lines[:room] = [""] * (room - len(decorators)) + decorators
        if indent := source[0][: len(source[0]) - len(source[0].lstrip())]:
            lines, spare = ["if True:", *(indent + line for line in lines)], spare + 1
        if not is_in_place:
            self._tail += lines
        elif first > spare + 1 and all(first - 1 - up not in self._lines for up in range(spare)):
            self._lines.update(enumerate(lines, first - spare))
        else:
            self._lines.update(
                enumerate(["\n".join(lines[: spare + 1]), *lines[spare + 1 :]], first)
            )

    def _bind_definition(self, function: Function, definition: ast.FunctionDef) -> list[Edit]:
        """A default keeps the value that it had when the function was defined."""
        given = definition.args
        parameters = [*given.posonlyargs, *given.args, *given.kwonlyargs]
        outer: list[ast.AST] = [each.annotation for each in parameters if each.annotation]
        edits: list[Edit] = []
        for node, value in zip(given.defaults, function.__defaults__ or ()):
            if (spelt := spell(value)) is None:
                outer.append(node)
            else:
                edits.append((node, spelt))
        outer += [node for node in given.kw_defaults if node]
        edits += self._bind_names(function, outer, ())
        return edits + self._bind_names(function, [*definition.body])

    def _bind_names(
        self, function: Function, trees: list[ast.AST], own: tuple[str, ...] | None = None
    ) -> list[Edit]:
        code, scope = function.__code__, _scope(function)
        own = code.co_varnames + code.co_cellvars if own is None else own
        edits: list[Edit] = []
        for node in itertools.chain.from_iterable(map(ast.walk, trees)):
            if isinstance(node, ast.Name) and node.id in scope and node.id not in own:
                if (name := self._bind(node.id, scope[node.id])) != node.id:
                    edits.append((node, name))
                if isinstance(scope[node.id], types.ModuleType):
                    self._capture_attributes(scope[node.id], code)
        return edits

    def _decorators(self, layers: list[Any]) -> list[str]:
        found = []
        for layer in layers:
            if is_a(layer, "Autotuner"):
                found.append(self._spell_tuner(layer))
            elif is_a(layer, "Heuristics") and any(
                is_a(x, "Autotuner") for x in layers[: layers.index(layer)]
            ):
                rules = (f"{key!r}: {self._refer(rule)}" for key, rule in layer.values.items())
                found.append(f"@_triton.heuristics({{{', '.join(rules)}}})")
        inner = layers[-2] if len(layers) > 1 else None
        if is_a(inner, "ConstexprFunction"):
            return ["@_triton.constexpr_function"]
        flags = ("do_not_specialize", "do_not_specialize_on_alignment")
        options = (f"{flag}={list(getattr(inner, flag, None) or ())!r}" for flag in flags)
        return [*found, f"@_triton.jit({', '.join(options)})"]

    def _spell_tuner(self, tuner: Any) -> str:
        configs = []
        for config in tuner.configs:
            values = (
                f"{key!r}: {spell(value) or self._bind(key, value)}"
                for key, value in config.kwargs.items()
            )
            configs.append(
                f"_triton.Config({{{', '.join(values)}}}, num_warps={config.num_warps}"
                f", num_stages={config.num_stages}, maxnreg={config.maxnreg}"
                f", pre_hook={'lambda _: None' if config.pre_hook else None})"
            )
        prune = getattr(tuner, "early_config_prune", None)
        return (
            f"@_triton.autotune([{', '.join(configs)}], key={list(tuner.keys)!r}"
            f", reset_to_zero={list(tuner.reset_to_zero)!r}"
            f", restore_value={list(tuner.restore_value)!r}"
            f", prune_configs_by={{'early_config_prune': {prune and self._refer(prune)}}})"
        )

    def _refer(self, function: Any) -> str:
        """A host function, as an expression that looks it up only when it is called."""
        return f"lambda *given, **named: {self._bind('_rule', function)}(*given, **named)"

    def _bind(self, wanted: str, value: Any) -> str:
        """The value's name in the file. It is not the one wanted if another value has that."""
        function = layers_of(value)[-1] if is_jit_function(value) else value
        for name in itertools.chain([wanted], (f"{wanted}_{n}" for n in itertools.count(2))):
            if name not in self._bound:
                break
            if self._bound[name] is function:
                return name
        self._bound[name] = function
        if (spelt := spell(value)) is not None:
            self._head.append(f"{name} = {spelt}")
        elif isinstance(value, types.ModuleType):
            self._head.append(f"import {value.__name__} as {name}")
        elif not isinstance(getattr(function, "__name__", None), str):
            pass  # If the kernel needs it, the compiler says so at the place of use.
        elif isinstance(function, Function) and self._is_local(function):
            self._define(value, name)
        elif function.__name__.isidentifier() and (origin := getattr(function, "__module__", "")):
            self._head.append(f"from {self._public(origin, function)} as {name}")
            self._capture_globals(value)
        return name

    def _is_local(self, function: Function) -> bool:
        """Whether it cannot be imported from a file."""
        return not _is_tritons(function.__module__) and (
            function.__globals__ is self.home.__globals__ or "<" in function.__qualname__
        )

    @staticmethod
    def _public(origin: str, function: Any) -> str:
        if _is_tritons(origin):
            for module in ("triton.language", "triton"):
                found = getattr(sys.modules[module], function.__name__, None)
                if found is not None and layers_of(found)[-1] is function:
                    origin = module
                    break
        return f"{origin} import {function.__name__}"

    def _capture_globals(self, value: Any) -> None:
        """Overrides the constants of an imported jit function with their live values."""
        function = layers_of(value)[-1] if is_jit_function(value) else None
        if isinstance(function, Function) and (module := sys.modules.get(function.__module__)):
            self._capture_attributes(module, function.__code__)

    def _capture_attributes(self, module: types.ModuleType, code: types.CodeType) -> None:
        """The same for whatever of a module the code may name."""
        if _is_tritons(module.__name__) or (module, code) in self._captured:
            return
        self._captured.add((module, code))
        for name in _names(code):
            found = vars(module).get(name)
            if is_constexpr(found) and (spelt := spell(getattr(found, "value", None), "tl")):
                self.defines[f"{module.__name__}.{name}"] = spelt
            elif isinstance(found, types.ModuleType):
                self._capture_attributes(found, code)
            else:
                self._capture_globals(found)
