"""Writes the modules that stand for a live function and all that it uses.

Only the text of functions comes from files. Globals, closures, defaults, attributes and decorators
are written from their live values, and a `Watch` remembers each. A value that cannot be written
becomes an error at the place where a kernel needs it.
"""

import ast
import builtins
import dataclasses
import enum
import functools
import inspect
import itertools
import re
import sys
import types
from collections.abc import Container, Callable, Collection, Iterator
from typing import Any

from ._records import Error
from ._source import Edit, Sheet, edited, read_definition, read_lambda
from ._spelling import fields_of, has_own_operators, is_named_tuple, spell, spell_class
from ._triton import (
    aggregate_fields,
    aggregate_members,
    check_layers,
    is_a,
    is_aggregate,
    is_builtin,
    is_constexpr,
    is_jit_function,
    layers_of,
    unwrap_builtin,
)
from ._watch import MISSING, Watch

Function = types.FunctionType

# The front end has its own models of these, and of the modules below the first two.
_MODELLED = ("triton", "torch", "builtins", "collections", "dataclasses", "enum", "functools",
             "importlib", "itertools", "math", "operator", "os", "packaging", "typing")  # fmt: skip
_HIDDEN = {"_operator": "operator", "_functools": "functools"}


def _is_modelled(module: object) -> bool:
    name = _HIDDEN.get(str(module), str(module))
    return name.partition(".")[0] in _MODELLED and not name.startswith("torch._inductor")


def _is_foreign(function: Function) -> bool:
    """Whether it is a library's host code, of which little could be evaluated."""
    top = str(function.__module__).partition(".")[0]
    is_standard = top in sys.stdlib_module_names and function.__code__.co_filename.startswith(
        (sys.base_prefix, "<frozen")
    )
    return (is_standard or top in ("numpy", "torch", "nereid")) and not is_builtin(function)


def _is_manager(value: Any) -> bool:
    """Whether it is a class of the program's for a `with` statement."""
    enter = getattr(value, "__enter__", None) if isinstance(value, type) else None
    return isinstance(enter, Function) and not _is_foreign(enter)


def _reads_state(value: Any, seen: set[int]) -> bool:
    """Whether using a value, or calling it, may give something else from one time to the next."""
    if isinstance(value, types.ModuleType):
        return value.__name__ == "os" or not _is_modelled(value.__name__)
    value = inspect.unwrap(value) if callable(value) else value
    if not isinstance(value, Function):
        return not isinstance(value, types.BuiltinFunctionType)
    if id(value) in seen:
        return False
    seen.add(id(value))
    codes = [value.__code__]
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, types.CodeType)]
    names = {name for code in codes for name in code.co_names} & value.__globals__.keys()
    used = [
        *(value.__globals__[name] for name in names),
        *inspect.getclosurevars(value)[0].values(),
    ]
    return any(_reads_state(each, seen) for each in used)


def _chain(node: ast.AST) -> list[tuple[ast.expr, str]]:
    """For `a.b.c` each of `a`, `a.b` and `a.b.c`, with its last name. Otherwise empty."""
    if isinstance(node, ast.Name):
        return [(node, node.id)]
    match node:
        case (
            ast.Attribute(value=owner, attr=key, ctx=ast.Load())
            | ast.Call(func=ast.Name(id="getattr"), args=[owner, ast.Constant(value=str(key))])
        ):
            links = _chain(owner)
            return [*links, (node, key)] if links and node.lineno == node.end_lineno else []
    return []


def _push_children(pending: list[ast.AST], node: ast.AST) -> None:
    """The first comes out first. `ast.iter_child_nodes` would take a tenth of a whole compile."""
    for field in reversed(node._fields):
        child = getattr(node, field, None)
        if type(child) is list:
            pending += [each for each in reversed(child) if isinstance(each, ast.AST)]
        elif isinstance(child, ast.AST) and child._fields:
            pending.append(child)


def _chains(tree: ast.AST, own: Container[str] = ()) -> Iterator[list[tuple[ast.expr, str]]]:
    """Those that start at a name which is not one's `own`."""
    pending = [tree]
    while pending:
        node = pending.pop()
        if not isinstance(node, (ast.Name, ast.Attribute, ast.Call)) or not (links := _chain(node)):
            _push_children(pending, node)
        elif links[0][1] not in own:
            yield links


def _locals(tree: ast.AST) -> set[str]:
    own, declared, pending = set(), set[str](), [tree]
    while pending:
        if type(node := pending.pop()) is ast.Name:
            if type(node.ctx) is not ast.Load:
                own.add(node.id)
            continue
        _push_children(pending, node)
        if isinstance(node, ast.arg):
            own.add(node.arg)
        elif isinstance(node, ast.alias):
            own.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, (ast.FunctionDef, ast.ClassDef)) and node is not tree:
            own.add(node.name)
        elif isinstance(node, ast.Global):
            declared.update(node.names)
    return own - declared


def _unknown(what: str) -> str:
    return f"_unknown({what!a})"


class Transcript:
    def __init__(self, root: Any) -> None:
        self.function: Function = layers_of(root)[-1]
        self.watch = self._watch = Watch()
        # A launch calls the heuristics and pruners themselves, so what they read is watched apart.
        self.rules_watch = Watch()
        self._sheets: list[Sheet] = []
        self._homes: dict[int, Sheet] = {}
        self._kept: list[object] = []  # so that no id is used twice
        self._later: list[Callable[[], object]] = []
        main = self._main = self._new_sheet(self.function)
        self.name = self.function.__name__ if self.function.__name__.isidentifier() else "kernel"
        main.bound[self.name] = (self.function, False)
        self._define(main, root, self.name)
        self._watch = self.rules_watch
        for finish in self._later:
            finish()

    def modules(self) -> tuple[tuple[str, str, str], ...]:
        """The name, file and text of each. The first holds the function."""
        return tuple((sheet.name, sheet.file, sheet.text()) for sheet in self._sheets)

    def _new_sheet(self, owner: Any) -> Sheet:
        """Its name ends as the real module's does, so that a define for that one applies."""
        module = owner.__name__ if isinstance(owner, types.ModuleType) else owner.__module__
        name = f"_live{len(self._sheets)}." + re.sub(r"[^\w.]|\b\d", "_", str(module))
        file = owner.__code__.co_filename if isinstance(owner, Function) else f"<{module}>"
        self._sheets.append(sheet := Sheet(name, file))
        sheet.head.append("from _native import host_only as _unknown")
        return sheet

    def _home(self, owner: Any, make: Callable[[], Sheet]) -> tuple[Sheet, bool]:
        """The one sheet for an object, and whether it is new."""
        if is_new := id(owner) not in self._homes:
            self._kept.append(owner)
            self._homes[id(owner)] = make()
        return self._homes[id(owner)], is_new

    def _define(self, sheet: Sheet, value: Any, name: str) -> None:
        layers = layers_of(value)
        function, holder = layers[-1], layers[-2] if len(layers) > 1 else None
        is_kernel = function is self.function or holder is not None
        if is_kernel:
            check_layers(layers)
        self._watch.attribute(
            *((holder, "_src") if is_a(holder, "JITCallable") else (function, "__code__")), name
        )
        if function.__name__ == "<lambda>":
            text = read_lambda(function)
            tree = ast.parse(text, mode="eval").body
            assert isinstance(tree, ast.Lambda)
            edits = self._bind_function(sheet, function, tree, [tree.body])
            sheet.tail.append(f"{name} = {edited(text, edits)[0]}")
            return
        source, first, text, definition = read_definition(function, holder)
        is_in_place = sheet.reserve(function.__code__.co_filename, first, source)
        lines = edited(text, self._bind_function(sheet, function, definition, [*definition.body]))
        room = definition.lineno - 1
        lines[room] = re.sub(r"def\s+\w+", f"def {name}", lines[room], count=1)
        decorators = self._decorators(sheet, layers) if is_kernel else []
        spare = max(len(decorators) - room, 0)
        lines[:room] = [""] * (room - len(decorators)) + decorators
        if indent := source[0][: len(source[0]) - len(source[0].lstrip())]:
            lines, spare = ["if True:", *(indent + line for line in lines)], spare + 1
        if is_in_place:
            sheet.place(first, lines, spare)
        else:
            sheet.tail += lines

    def _bind_function(
        self,
        sheet: Sheet,
        function: Function,
        tree: ast.FunctionDef | ast.Lambda,
        body: list[ast.AST],
    ) -> list[Edit]:
        """A default keeps the value that it had when the function was defined."""
        given, keywords = tree.args, function.__kwdefaults__ or {}
        defaults = [*zip(given.defaults, function.__defaults__ or ())]
        defaults += [
            (node, keywords[each.arg])
            for each, node in zip(given.kwonlyargs, given.kw_defaults)
            if node and each.arg in keywords
        ]
        for key in ("__defaults__", "__kwdefaults__"):
            if getattr(function, key):
                self._watch.attribute(function, key, f"a default of {function.__name__}")
        edits = [(node, self._express(sheet, value, "default")) for node, value in defaults]
        for each in (*given.posonlyargs, *given.args, *given.kwonlyargs):
            if each.annotation and "constexpr" not in ast.unparse(each.annotation):
                meant = function.__annotations__.get(each.arg)
                is_constant = getattr(meant, "__name__", None) == "constexpr"
                edits.append(
                    (each.annotation, "_tl.constexpr" if is_constant else spell(meant) or "None")
                )
        own = _locals(tree)
        for part in body:
            for links in _chains(part, own):
                edits += self._bind_chain(sheet, function, links, own)
        return edits

    def _bind_chain(
        self, sheet: Sheet, function: Function, links: list[tuple[ast.expr, str]], own: set[str]
    ) -> list[Edit]:
        """Python itself follows the attributes, as far as they lead through the program's objects."""
        node, path = links[0]
        if path in (free := function.__code__.co_freevars):
            cell = (function.__closure__ or ())[free.index(path)]
            value = self._watch.attribute(cell, "cell_contents", path)
        elif (value := self._watch.item(function.__globals__, path, path)) is MISSING:
            value = getattr(builtins, path, MISSING)
        if value is MISSING:
            return []
        for outer, key in links[1:]:
            owner = value.value if is_constexpr(value) and key != "value" else value
            origin = owner.__name__ if isinstance(owner, types.ModuleType) else None
            origin = origin or (owner if isinstance(owner, type) else type(owner)).__module__
            # The constants of `math` are the program's to patch.
            is_own = origin == "math" and isinstance(getattr(owner, key, None), int | float)
            is_model = _is_modelled(origin) and not is_constexpr(owner) and not is_own
            if is_jit_function(owner) or is_aggregate(owner) or is_model:
                break
            found = self._watch.attribute(owner, key, f"{path}.{key}")
            if found is MISSING or isinstance(found, types.BuiltinMethodType) and spell(owner):
                break
            node, path, value = outer, f"{path}.{key}", found
        is_attribute = node is not links[0][0]
        name = self._bind(sheet, re.sub(r"\W", "_", path), value, own, is_attribute)
        return [] if name == path else [(node, name)]

    def _decorators(self, sheet: Sheet, layers: list[Any]) -> list[str]:
        found = []
        for layer in layers:
            if is_a(layer, "Autotuner"):
                found.append(self._spell_tuner(sheet, layer))
            elif is_a(layer, "Heuristics") and any(
                is_a(x, "Autotuner") for x in layers[: layers.index(layer)]
            ):
                rules = (
                    f"{key!r}: {self._refer(sheet, rule)}" for key, rule in layer.values.items()
                )
                found.append(f"@_triton.heuristics({{{', '.join(rules)}}})")
        inner = layers[-2] if len(layers) > 1 else None
        if is_a(inner, "ConstexprFunction"):
            return ["@_triton.constexpr_function"]
        flags = ("do_not_specialize", "do_not_specialize_on_alignment")
        options = (f"{flag}={list(getattr(inner, flag, None) or ())!r}" for flag in flags)
        return [*found, f"@_triton.jit({', '.join(options)})"]

    def _spell_tuner(self, sheet: Sheet, tuner: Any) -> str:
        configs = []
        for config in tuner.configs:
            values = (
                f"{key!r}: {self._express(sheet, value, key)}"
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
            f", prune_configs_by={{'early_config_prune': {prune and self._refer(sheet, prune)}}})"
        )

    def _refer(self, sheet: Sheet, rule: Any) -> str:
        """A host function, as an expression that looks it up only when it is called."""
        name = f"_rule{len(self._later)}"
        self._later.append(lambda: self._assign(sheet, name, rule))
        return f"lambda *given, **named: {name}(*given, **named)"

    def _express(self, sheet: Sheet, value: Any, wanted: str) -> str:
        """An expression that can be evaluated anywhere in the sheet, even before its functions."""
        if (spelt := spell(value)) is not None:
            return spelt
        function = layers_of(value)[-1] if is_jit_function(value) else None
        wanted = function.__name__ if function and function.__name__.isidentifier() else wanted
        return self._bind(sheet, wanted, value, is_early=True)

    def _bind(
        self,
        sheet: Sheet,
        wanted: str,
        value: Any,
        own: Collection[str] = (),
        is_constant: bool = False,
        is_early: bool = False,
    ) -> str:
        """The value's name in the sheet. It is not the one wanted if another value has that."""
        identity = layers_of(value)[-1] if is_jit_function(value) else value
        for name in itertools.chain([wanted], (f"{wanted}_{n}" for n in itertools.count(2))):
            if name in own:
                continue
            if name not in sheet.bound:
                break
            if sheet.bound[name][0] is identity and sheet.bound[name][1] == (
                is_constant or is_early
            ):
                return name
        sheet.bound[name] = (identity, is_constant or is_early)
        if is_constant and (spelt := spell(value)) is not None:
            # It is no `tl.constexpr`, whose `value` would be the member itself.
            is_member = isinstance(value, enum.Enum)
            sheet.head.append(f"{name} = {spelt if is_member else f'_tl.constexpr({spelt})'}")
        elif value is not getattr(builtins, name, MISSING):
            self._assign(sheet, name, value, is_early)
        return name

    def _assign(self, sheet: Sheet, name: str, value: Any, is_early: bool = False) -> None:
        if (spelt := spell(value)) is not None:
            sheet.head.append(f"{name} = {spelt}")
        elif is_constexpr(value):
            self._assign(sheet, name, value.value, is_early)
        elif isinstance(value, functools._lru_cache_wrapper):
            if value.cache_info().currsize and not inspect.signature(value).parameters:
                held = self._express(sheet, self._watch.cached(value, name), f"{name}_cached")
                sheet.head.append(f"{name} = lambda: {held}")
            elif value.cache_info().currsize and _reads_state(value.__wrapped__, set()):
                sheet.head.append(
                    f"{name} = {_unknown(f'{name}: its cache may hold older values')}"
                )
            else:
                self._assign(sheet, name, value.__wrapped__, is_early)
        elif statement := self._import(name, value):
            sheet.head.append(statement)
        elif is_jit_function(value) or (isinstance(value, Function) and not _is_foreign(value)):
            self._assign_function(sheet, name, unwrap_builtin(value), is_early)
        elif is_aggregate(value) and not isinstance(value, type):
            sheet.head.append(f"from {self._describe_instance(value).name} import value as {name}")
        elif is_aggregate(value) or _is_manager(value):
            sheet.head.append(f"from {self._describe_class(value).name} import value as {name}")
        elif isinstance(value, type) and fields_of(value) is not None:
            sheet.head.append(
                f"from {self._describe_record(value).name} import {value.__name__} as {name}"
            )
        else:
            expression = self._compose(sheet, name, value) or _unknown(
                f"{name}: {type(value).__name__}"
            )
            sheet.head.append(
                expression if expression.startswith("import ") else f"{name} = {expression}"
            )

    def _assign_function(self, sheet: Sheet, name: str, value: Any, is_early: bool) -> None:
        function = layers_of(value)[-1]
        is_here = sheet is self._homes.get(id(function.__globals__)) or (
            sheet is self._main and function.__globals__ is self.function.__globals__
        )
        try:
            if is_here and not is_early:
                self._define(sheet, value, name)
                return
            make = functools.partial(self._new_sheet, function)
            home = make() if is_here else self._home(function.__globals__, make)[0]
            wanted = function.__name__ if function.__name__.isidentifier() else "_lambda"
            there = self._bind(home, wanted, value) if not is_here else wanted
            if is_here:
                home.bound[there] = (function, False)
                self._define(home, value, there)
            sheet.head.append(f"from {home.name} import {there} as {name}")
        except Error as reason:
            if is_jit_function(value):
                raise
            sheet.head.append(f"{name} = {_unknown(f'{name}: {reason}')}")

    @staticmethod
    def _import(name: str, value: Any) -> str | None:
        """For what the front end has a model of."""
        if isinstance(value, types.ModuleType):
            return f"import {value.__name__} as {name}" if _is_modelled(value.__name__) else None
        if value is sys.modules["os"].environ:
            return f"from os import environ as {name}"
        inner = layers_of(value)[-1] if is_jit_function(value) else value
        own, origin = getattr(inner, "__name__", None), getattr(inner, "__module__", None)
        if not isinstance(own, str) or not own.isidentifier() or not _is_modelled(origin):
            return None
        for module in ("triton.language", "triton", _HIDDEN.get(str(origin), str(origin))):
            found = getattr(sys.modules.get(module), own, None)
            if found is not None and (found is value or layers_of(found)[-1] is inner):
                return f"from {module} import {own} as {name}"
        return None

    def _compose(self, sheet: Sheet, name: str, value: Any) -> str | None:
        """An expression, or an import, for a value that is made of others."""

        def part(item: Any) -> str:
            return self._express(sheet, item, f"{name}_part")

        if isinstance(value, type) and issubclass(value, enum.Enum):
            return spell_class(value)
        if is_a(value, "tuple") and not any(value.type.fields or ()):  # a `tl.tuple`
            value = tuple(value.values)
        if type(value) in (tuple, list, dict):
            self._watch.elements(value, name)
            if isinstance(value, dict):
                return f"{{{', '.join(f'{part(k)}: {part(v)}' for k, v in value.items())}}}"
            items = "".join(f"{part(item)}, " for item in value)
            return f"[{items}]" if isinstance(value, list) else f"({items})"
        if isinstance(value, types.MethodType):
            return f"_functools.partial({part(value.__func__)}, {part(value.__self__)})"
        if isinstance(value, functools.partial):
            self._watch.elements(value.keywords, name)
            given = [*map(part, (value.func, *value.args)), f"**{part(value.keywords)}"]
            return f"_functools.partial({', '.join(given)})"
        kind: Any = type(value)
        is_inert = not has_own_operators(kind) and not any(
            hasattr(kind, m) for m in ("__bool__", "__len__", "__call__", "__index__")
        )
        if isinstance(value, type | types.ModuleType) or (is_inert and hasattr(value, "__dict__")):
            return f"import {self._describe_namespace(value).name} as {name}"
        return None

    def _describe_namespace(self, owner: Any) -> Sheet:
        """A module, class or object that is used as a whole, with its constants and jit functions."""
        named = owner if isinstance(owner, type | types.ModuleType) else type(owner)
        sheet, is_new = self._home(owner, lambda: self._new_sheet(named))
        if not is_new:
            return sheet
        classes = () if isinstance(owner, types.ModuleType) else named.__mro__
        sheet.tail.append("def __getattr__(name):")
        if (present := self._watch.names(owner, named.__name__)) is not None:
            sheet.tail += [f"    if name not in {present!a}:", "        raise AttributeError(name)"]
        sheet.tail.append(f"    return _unknown({named.__name__ + '.'!a} + name)")
        for key in dict.fromkeys(key for each in (owner, *classes) for key in vars(each)):
            held = inspect.getattr_static(owner, key, None)
            held = held.__func__ if isinstance(held, staticmethod) else held
            is_wanted = is_jit_function(held) or (spell(held) is not None)
            if is_wanted and key.isidentifier() and not key.startswith("__"):
                self._assign(
                    sheet, key, self._watch.attribute(owner, key, f"{named.__name__}.{key}")
                )
        return sheet

    def _describe_class(self, kind: Any) -> Sheet:
        """An aggregate or a context manager, as the sheet's `value`."""
        sheet, is_new = self._home(kind, lambda: self._new_sheet(kind))
        if not is_new:
            return sheet
        if is_aggregate(kind):
            fields, members = aggregate_fields(kind), aggregate_members(kind)
            members |= getattr(kind, "__aggregate_defaults__", {})
        else:
            fields, members = {}, {}
            for base in kind.__mro__[-2::-1]:
                members |= vars(base)
        body = [f"{key}: {annotation}" for key, annotation in fields.items()]
        for key, member in members.items():
            if not key.startswith("__") or callable(member):
                self._watch.attribute(kind, key, f"{kind.__name__}.{key}")
                body.append(f"{key} = {self._bind(sheet, f'_member_{key}', member, is_early=True)}")
        name = re.sub(r"\W", "_", kind.__name__)
        sheet.tail += ["@_triton.aggregate"] if is_aggregate(kind) else []
        sheet.tail += [f"class {name}:", *(f"    {line}" for line in body or ["pass"])]
        sheet.tail.append(f"value = {name}")
        return sheet

    def _describe_instance(self, instance: Any) -> Sheet:
        """It has a sheet of its own, because its methods may be in the one that names it."""
        kind = type(instance)
        sheet, is_new = self._home(instance, lambda: self._new_sheet(kind))
        if is_new:
            held = [
                self._watch.attribute(instance, key, f"{kind.__name__}.{key}")
                for key in aggregate_fields(kind)
            ]
            parts = [self._express(sheet, part, "_part") for part in (kind, *held)]
            sheet.head.append("from _native import assemble as _assemble")
            sheet.tail.append(f"value = _assemble({parts[0]}, [{', '.join(parts[1:])}])")
        return sheet

    def _describe_record(self, kind: Any) -> Sheet:
        sheet, is_new = self._home(kind, lambda: self._new_sheet(kind))
        if not is_new:
            return sheet
        is_tuple, body = is_named_tuple(kind), []
        defaults = dict(kind._field_defaults) if is_tuple else {}
        for field in () if is_tuple else dataclasses.fields(kind):
            if field.default is not dataclasses.MISSING:
                defaults[field.name] = field.default
            if field.kw_only or not field.init or field.default_factory is not dataclasses.MISSING:
                body.append("__init__ = None")  # The front end makes no instance of such a class.
        for key in (fields := fields_of(kind) or []):
            default = f" = {self._express(sheet, defaults[key], key)}" if key in defaults else ""
            body.append(f"{key}: object{default}")
        for key, member in ((k, m) for base in kind.__mro__[::-1] for k, m in vars(base).items()):
            wrapped = (
                member.fget if isinstance(member, property) else getattr(member, "__func__", member)
            )
            inner = layers_of(wrapped)[-1] if is_jit_function(wrapped) else wrapped
            if isinstance(inner, Function):
                if (
                    inner.__code__.co_filename.startswith("<string")
                    or _is_foreign(inner)
                    or hasattr(inner, "__wrapped__")
                    or key.startswith("_")
                    and inner.__module__ != kind.__module__
                ):
                    continue
            elif key.startswith("_") or key in fields or spell(member) is None:
                continue
            self._watch.attribute(kind, key, f"{kind.__name__}.{key}")
            name = self._express(sheet, wrapped, f"_{key}")
            if wrapped is member:
                body.append(f"{key} = {name}")
            else:
                body += [f"@{type(member).__name__}", f"def {key}(*a, **k): return {name}(*a, **k)"]
        head = (
            [f"class {kind.__name__}(NamedTuple):"]
            if is_tuple
            else ["@dataclass", f"class {kind.__name__}:"]
        )
        sheet.tail += [*head, *(f"    {line}" for line in body or ["pass"])]
        return sheet
