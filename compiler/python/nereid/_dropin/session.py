"""The settings of one `install`, and what has happened under it."""

import dataclasses
import json
import logging
import os
import sys
import weakref
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from .. import _native
from .._records import Device, Error
from .comparing import Comparison, tabulate
from .patches import Patches

if TYPE_CHECKING:
    from .variant import Variant

_log = logging.getLogger("nereid")


@dataclass(frozen=True)
class Settings:
    target: str | None = None
    strict: bool = False
    compare: bool = False
    record: str | None = None

    def changed(self, values: dict[str, Any]) -> "Settings":
        new = dataclasses.replace(self, **values)
        if not isinstance(new.target, str | None):
            raise Error(f"target must be a name, such as 'gfx942', not {new.target!r}")
        if not (isinstance(new.strict, bool) and isinstance(new.compare, bool)):
            raise Error("strict and compare must be True or False")
        if new.compare and new.target is not None:
            raise Error("comparing needs a GPU for Triton's code, so it cannot have a target")
        # The program, or a child of it, may work in another folder.
        return dataclasses.replace(new, record=new.record and os.path.abspath(new.record))

    def to_text(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @staticmethod
    def from_text(text: str) -> "Settings":
        return Settings(**json.loads(text))


@dataclass
class Summary:
    """Kernels are named as `module.function`. They count once they have been loaded."""

    compiled: set[str] = field(default_factory=set)
    refused: dict[str, str] = field(default_factory=dict)  # why each ran under Triton
    comparisons: list[Comparison] = field(default_factory=list)

    def describe_refused(self) -> str:
        total = len(self.compiled | self.refused.keys())
        lines = [f"nereid: {len(self.refused)} of {total} kernels ran under Triton"]
        for name, reason in sorted(self.refused.items()):
            lines += [f"  {name}", *(f"    {line}" for line in reason.splitlines())]
        return "\n".join(lines)


class Session:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        target = settings.target
        self.device = None if target is None else Device(*_native.simulated_device(target))
        self.summary = Summary()
        self.variants: weakref.WeakSet[Variant] = weakref.WeakSet()
        self.is_open = True
        self._process = os.getpid()
        self.recorder: Any = None
        if settings.record is not None:
            from .recording import Recorder

            self.recorder = Recorder(settings.record)
        self.patches = Patches()

    def close(self) -> None:
        if not self.is_open:
            return
        self.is_open = False
        if self.recorder:
            self.recorder.close()
        if os.getpid() != self._process:  # a fork holds a copy of what its parent will report
            return
        for variant in list(self.variants):
            if failure := variant.take_failure():
                _log.error("%s", failure)
        if self.summary.refused:
            _log.warning("%s", self.summary.describe_refused())
        if self.summary.comparisons:
            print(tabulate(self.summary.comparisons), file=sys.stderr)
