"""Calls the Python that Triton's wrappers attach to a live kernel, in Triton's order.

That is: the heuristics outside `autotune`; its pruners; then, for each launch of a configuration,
its `pre_hook`, the tuner's own hooks if it is a trial, the heuristics inside, and the pre-run hooks.
The choice among the configurations stays with the library's tuner, which calls back here.
"""

import copy
import itertools
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from . import _native
from ._records import Error
from ._triton import is_a

Values = dict[str, Any]
Rules = list[tuple[str, Callable[[Values], object]]]

_COMPILE, _TRIAL, _LAUNCH = range(3)  # as `nereid::TuningHost::Purpose`
_MOST_REMEMBERED = 4096


class _Choice(NamedTuple):
    """A `triton.Config` as it was when the pruner gave it."""

    values: Values
    pre_hook: Callable[[Values], object] | None


def _summary(value: Any) -> Hashable:
    """What a pruner may be expected to read of an argument."""
    if isinstance(value, tuple | list):
        return tuple(map(_summary, value))
    if (shape := getattr(value, "shape", None)) is not None and not isinstance(value, float):
        if len(shape) == 0 and hasattr(value, "__index__") and not hasattr(value, "data_ptr"):
            return repr(value)
        strides = value.stride() if hasattr(value, "data_ptr") else getattr(value, "strides", None)
        place = getattr(value, "dtype", None), str(getattr(value, "device", ""))
        return tuple(shape), tuple(strides or ()), place
    return (type(value), value) if isinstance(value, Hashable) else repr(value)


class Hooks:
    def __init__(self, layers: list[Any], names: list[str]) -> None:
        self.names = names
        self.tuner: Any = None
        self.outer: Rules = []
        self.inner: Rules = []
        self.pre_run: list[Callable[..., object]] = []
        for layer in layers:
            if is_a(layer, "Autotuner"):
                self.tuner = layer
            elif is_a(layer, "Heuristics"):
                (self.inner if self.tuner else self.outer).extend(layer.values.items())
            elif is_a(layer, "JITFunction"):
                self.pre_run = layer.pre_run_hooks  # the list itself, which may yet grow
        self._configs = list(self.tuner.configs) if self.tuner else []
        self._steers_tuner = bool(self.tuner) and bool(
            self.inner
            or self._has_pruner()
            or self.tuner.user_defined_pre_hook
            or self.tuner.user_defined_post_hook
            or any(config.pre_hook for config in self._configs)
        )
        self._pruned: dict[Hashable, tuple[int, list[_Choice]]] = {}
        self._identities: dict[str, int] = {}
        self._numbers = itertools.count(1)
        self.keys_met: set[Hashable] = set()

    def are_needed(self) -> bool:
        """Whether a launch has to come through here."""
        if self.tuner and self.tuner.configs != self._configs:
            self._configs, self._steers_tuner = list(self.tuner.configs), True
            self._pruned.clear()
        return bool(self._steers_tuner or self.outer or self.pre_run)

    def launch(self, handle: object, grid: object, /, *arguments: object, **keywords: Any) -> None:
        """With None for a grid, it only prepares."""
        if not (self.are_needed() and self.tuner and (self._steers_tuner or self.pre_run)):
            known = _extras(grid, self.names) | dict(zip(self.names, arguments)) | keywords
            _derive(self.outer, set(self.names[: len(arguments)]) | set(keywords), known, keywords)
            for hook in self.pre_run:
                hook(*arguments, **keywords)
            _native.launch(handle, grid, *arguments, **keywords)
            return
        tuning = _Tuning(self, grid, arguments, keywords)
        _native.launch_tuned(tuning, handle, grid, *arguments, **keywords)

    def _has_pruner(self) -> bool:
        tuner = self.tuner
        is_tritons = type(tuner).prune_configs.__module__.startswith("triton.")
        return bool(tuner.early_config_prune or tuner.perf_model or not is_tritons)

    def prune(self, positional: Values, keywords: Values) -> tuple[int, list[_Choice]]:
        """The configurations for a launch, after a number that stands for them.

        Triton prunes once for each key. A pruner may read more than the key, so here it is asked
        again for other numbers, types or shapes.
        """
        given = positional | keywords
        key: Hashable = None
        if len(self._configs) > 1 and self._has_pruner():
            wanted = (
                name for name in given if name not in ("grid", "stream") or name in self.names
            )
            key = tuple((name, _summary(given[name])) for name in wanted if name != "warmup")
        if (known := self._pruned.get(key)) is None:
            kept = self._configs if key is None else self._ask_pruner(positional, keywords)
            choices = [_Choice(config.all_kwargs(), config.pre_hook) for config in kept]
            text = repr([choice.values for choice in choices])
            if len(self._pruned) >= _MOST_REMEMBERED:
                self._pruned.clear()
            number = self._identities.setdefault(text, next(self._numbers))
            known = self._pruned[key] = number, choices
        return known

    def _ask_pruner(self, positional: Values, keywords: Values) -> list[Any]:
        given = positional | keywords
        tuned = {name for config in self._configs for name in config.kwargs if name in self.names}

        def agrees(config: Any) -> bool:
            return all(given.get(name, value) == value for name, value in config.kwargs.items())

        agreeing = [config for config in self._configs if agrees(config)]
        is_spelt_out = bool(tuned) and tuned <= given.keys()
        if is_spelt_out and len(agreeing) <= 1:
            return agreeing or self._configs[:1]
        # Triton's own code prunes. It cannot take a value from both a configuration and the caller.
        tuner = copy.copy(self.tuner)
        if early := tuner.early_config_prune:
            tuner.early_config_prune = lambda configs, *_, **__: early(
                configs, positional, **keywords
            )
        if model := tuner.perf_model:
            tuner.perf_model = lambda **values: model(**(values | given))
        chosen = tuned | {"num_warps", "num_stages", "num_ctas", "maxnreg"}
        tuner.nargs = {name: value for name, value in positional.items() if name not in chosen}
        kept = list(tuner.prune_configs({k: v for k, v in keywords.items() if k not in chosen}))
        return [config for config in kept if agrees(config)] or (agreeing if is_spelt_out else kept)


def _extras(grid: object, names: list[str]) -> Values:
    """What Triton's wrappers see among the keywords, besides the caller's."""
    extras = {"grid": grid, "warmup": grid is None}
    return {name: value for name, value in extras.items() if name not in names}


def _launchable(values: Values) -> Values:
    """A cluster changes no result, so a configuration that asks for one runs without."""
    return values | {"num_ctas": 1} if "num_ctas" in values else values


def _derive(rules: Rules, given: set[str], known: Values, keywords: Values) -> None:
    """Adds to both dictionaries what the heuristics give, except for what the caller did."""
    for name, compute in rules:
        if name not in given:
            known[name] = keywords[name] = compute(dict(known))


class _Tuning:
    """One launch's `nereid::TuningHost`. It adds the outer heuristics' values to `keywords`."""

    def __init__(
        self, hooks: Hooks, grid: object, arguments: tuple[object, ...], keywords: Values
    ) -> None:
        self._hooks, self._arguments, self._keywords = hooks, arguments, keywords
        self._only_prepares = grid is None
        positional = dict(zip(hooks.names, arguments))
        self._given = positional.keys() | keywords.keys()
        extras = _extras(grid, hooks.names)
        self._known: Values = positional | extras | keywords
        _derive(hooks.outer, self._given, self._known, keywords)
        self.identity, self._choices = hooks.prune(positional, extras | keywords)
        self._has_tried = False
        self._trial: Values = {}

    def configurations(self) -> list[Values]:
        return [_launchable(choice.values) for choice in self._choices]

    def begin(self, number: int, purpose: int) -> Values:
        """Gives the keywords of the launch."""
        hooks, (values, pre_hook) = self._hooks, self._choices[number]
        values = {name: value for name, value in values.items() if name not in self._known}
        known, keywords = self._known | values, self._keywords | _launchable(values)
        if purpose == _LAUNCH and hooks.tuner.user_defined_pre_hook and self._ends_tuning():
            hooks.tuner.pre_hook(known, reset_only=True)
        if pre_hook and not self._only_prepares:
            pre_hook(known)
        if purpose == _TRIAL:
            self._has_tried, self._trial = True, known
            if hooks.tuner.user_defined_pre_hook:
                hooks.tuner.pre_hook(known)
        _derive(hooks.inner, self._given, dict(known), keywords)
        if purpose != _COMPILE or self._only_prepares:
            for hook in hooks.pre_run:
                hook(*self._arguments, **keywords)
        return keywords

    def end_trial(self, failure: str | None, kind: int) -> None:
        if self._hooks.tuner.user_defined_post_hook:
            exception = None if failure is None else Error(failure, kind)
            self._hooks.tuner.post_hook(self._trial, exception=exception)

    def _ends_tuning(self) -> bool:
        """Whether Triton would have tuned in this launch, even if nothing was timed here."""
        hooks, known = self._hooks, self._known
        names = [name for name in hooks.names if name in known]
        key = (
            *(_summary(known[name]) for name in hooks.tuner.keys if name in names),
            *(str(known[name].dtype) for name in names if hasattr(known[name], "dtype")),
        )
        is_new = key not in hooks.keys_met
        hooks.keys_met.add(key)
        return len(hooks.tuner.configs) > 1 and (is_new or self._has_tried)
