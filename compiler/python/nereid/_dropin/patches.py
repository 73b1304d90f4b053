"""Changes to other packages that can be taken back, and that may wait for an import."""

import sys
from collections.abc import Callable, MutableMapping, Sequence
from contextlib import ExitStack
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_ABSENT = object()


class Patches:
    def __init__(self) -> None:
        self._undoing = ExitStack()
        self._waiting: dict[str, list[Callable[[], None]]] = {}
        sys.meta_path.insert(0, self)
        self.on_undo(lambda: sys.meta_path.remove(self) if self in sys.meta_path else None)

    def undo(self) -> None:
        """Takes back the latest change first."""
        self._waiting.clear()
        self._undoing.close()

    def on_undo(self, action: Callable[[], object]) -> None:
        self._undoing.callback(action)

    def attribute(self, owner: object, name: str, value: object) -> None:
        old = getattr(owner, name, _ABSENT)
        setattr(owner, name, value)
        self.on_undo(lambda: delattr(owner, name) if old is _ABSENT else setattr(owner, name, old))

    def item(self, owner: MutableMapping[str, Any], key: str, value: object) -> None:
        old = {key: owner[key]} if key in owner else {}
        owner[key] = value
        self.on_undo(lambda: owner.update(old) if old else owner.pop(key, None))

    def when_imported(self, module: str, action: Callable[[], None]) -> None:
        """Acts at once if the module is there, and else as soon as its top level has run."""
        if module in sys.modules:
            action()
        else:
            self._waiting.setdefault(module, []).append(action)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None, /
    ) -> ModuleSpec | None:
        if name not in self._waiting:
            return None
        others = [finder for finder in sys.meta_path if finder is not self]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_act(module: ModuleType) -> None:
                execute(module)
                for action in self._waiting.pop(module.__name__, ()):
                    action()

            spec.loader.exec_module = execute_and_act  # type: ignore[method-assign]
        return spec
