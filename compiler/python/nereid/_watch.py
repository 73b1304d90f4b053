"""Notices that a live value has changed since it was read."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

from ._native import find_replaced
from ._spelling import is_settled, spell
from ._triton import is_constexpr

MISSING = object()


class Watch:
    """Every launch asks it, so most values are compared by identity."""

    def __init__(self) -> None:
        self._items: list[tuple[dict[str, Any], str, object, str, object]] = []
        self._others: list[tuple[Callable[[], bool], str]] = []
        self._seen: set[tuple[int, str]] = set()

    def find_change(self) -> str | None:
        """The name of something that has changed."""
        if replaced := find_replaced(self._items):
            return replaced
        for holds, name in self._others:
            if not holds():
                return name
        return None

    def item(self, space: dict[str, Any], key: str, name: str) -> Any:
        """Reads an entry of a dictionary."""
        value = space.get(key, MISSING)
        if self._is_new(space, key):
            self._items.append((space, key, value, name, MISSING))
            self._contents(value, name)
        return value

    def attribute(self, owner: Any, key: str, name: str) -> Any:
        def read() -> Any:
            try:
                return getattr(owner, key)
            except (AttributeError, ValueError):  # the second is an empty cell's
                return MISSING

        value, space = read(), getattr(owner, "__dict__", None)
        if isinstance(space, dict) and key in space and space[key] is value:
            return self.item(space, key, name)
        if not self._is_new(owner, key):
            return value
        if read() is value:
            self._others.append((lambda: read() is value, name))
            self._contents(value, name)
        elif (text := spell(value)) is not None:  # a property makes it afresh
            self._others.append((lambda: spell(read()) == text, name))
        else:
            self._others.append((lambda: bool(read() == value), name))
        return value

    def elements(self, container: Any, name: str) -> None:
        """For a list, tuple or dictionary that holds more than constants."""

        def read() -> list[Any]:
            return [*container, *container.values()] if isinstance(container, dict) else container

        held = list(read())
        self._others.append((lambda: [*map(id, read())] == [*map(id, held)], name))
        for element in held:
            self._contents(element, name)

    def cached(self, function: Any, name: str) -> Any:
        """What a memoized function of no arguments holds, whatever it would compute now."""
        value = function()
        self._others.append((lambda: function.cache_info().currsize and function() is value, name))
        self._contents(value, name)
        return value

    def names(self, owner: Any, name: str) -> list[str] | None:
        """All the attributes that an object has, or None if it makes them up when asked."""
        bases = owner.__mro__ if isinstance(owner, type) else (owner,)
        spaces = [vars(each) for each in (*bases, *type(owner).__mro__)]
        if any(
            isinstance(space.get(hook), FunctionType)
            for space in spaces
            for hook in ("__getattr__", "__getattribute__")
        ):
            return None
        keys = [set(space) for space in spaces]
        self._others.append((lambda: [space.keys() for space in spaces] == keys, name))
        return sorted(key for key in set().union(*keys) if isinstance(key, str))

    def _is_new(self, owner: object, key: str) -> bool:
        is_new = (id(owner), key) not in self._seen
        self._seen.add((id(owner), key))
        return is_new

    def _contents(self, value: Any, name: str) -> None:
        if is_constexpr(value):
            self.attribute(value, "value", name)
        elif not is_settled(value) and (text := spell(value)) is not None:
            self._others.append((lambda: spell(value) == text, name))
