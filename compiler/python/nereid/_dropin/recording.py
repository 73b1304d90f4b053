"""Adds each launch that tells something new to the record, at once: a server may never exit."""

import itertools
import logging
import os
import re
import weakref
from typing import Any

from .launches import Call, Launch
from .record_file import RecordFile
from .recorded_kernel import Described, Fields, describe_kernel
from .variant import Variant

_log = logging.getLogger("nereid")

_VARIABLE = "NEREID_RECORD_RUN"  # tells a child which run it belongs to
_MOST_LAUNCHES = 64  # of a variant that also serves sizes which were not recorded
_INTEGER = re.compile(r"([iu](8|16|32|64))(:\d+)?|1")


class Recorder:
    def __init__(self, path: str) -> None:
        self._file = RecordFile(path)
        self._seen: weakref.WeakKeyDictionary[Variant, dict[Call, tuple[Described, set[object]]]]
        self._seen = weakref.WeakKeyDictionary()
        with self._file.edit() as kernels:
            self._run = max(map(_latest_run, kernels), default=0) + 1
        if found := re.fullmatch(rf"(\d+) \d+ {re.escape(path)}", os.environ.get(_VARIABLE, "")):
            self._run = int(found[1])
        self._mark = os.environ[_VARIABLE] = f"{self._run} {id(self)} {path}"

    def close(self) -> None:
        if os.environ.get(_VARIABLE) == self._mark:
            del os.environ[_VARIABLE]

    def note(self, launch: Launch) -> None:
        """Raises an `Error` if the record cannot be written."""
        calls = self._seen.setdefault(launch.variant, {})
        if launch.call not in calls:
            calls[launch.call] = describe_kernel(launch), set()
        described, classes = calls[launch.call]
        sizes = _find_sizes(launch)
        kind = _classify(described.kernel, sizes)
        if kind in classes or _is_full(described.kernel, len(classes)):
            return
        with self._file.edit() as kernels:
            kernel, source = self._find_kernel(kernels, described, sizes)
            self._file.touch(kernel)
            variant = self._find_variant(kernel, described.variant | {"source": source})
            _add_launch(kernel, variant, launch, sizes)
        classes.add(kind)

    def _find_kernel(
        self, kernels: list[Fields], described: Described, sizes: dict[str, int]
    ) -> tuple[Fields, int]:
        """With the number of the source. Both are added if they are new."""
        for kernel in kernels:
            if kernel["id"] == described.kernel["id"]:
                if (source := self._find_source(kernel, described.source)) is not None:
                    return kernel, source
        function, module = described.kernel["function"], described.kernel["module"]
        earlier = [
            each
            for each in kernels
            if (each["module"], each["function"]) == (module, function)
            and _latest_run(each) < self._run
            and _competes(each, sizes)
        ]
        kernel = {
            "name": function,
            **described.kernel,
            "variants": [],
            "sources": [described.source],
        }
        # Otherwise that launcher, which the user may have renamed, would go on running the old code.
        if old := min(earlier, key=lambda each: (len(each["name"]), each["name"]), default=None):
            _log.warning("nereid: '%s' has changed, so its earlier record is replaced", old["name"])
            kernels.remove(old)
            kernel["name"] = old["name"]
        else:
            taken = {each["name"] for each in kernels}
            names = itertools.chain([function], (f"{function}_{n}" for n in itertools.count(2)))
            kernel["name"] = next(name for name in names if name not in taken)
        if kernel["name"] != function and any(each["name"] == function for each in kernels):
            reason = f"another kernel, or other values or decorators, took the name '{function}'"
            kernel["notes"] = [*kernel.get("notes", ()), reason]
        kernels.append(kernel)
        return kernel, 0

    def _find_source(self, kernel: Fields, source: Fields) -> int | None:
        """None if this run has passed the kernel another function of the same name."""
        sources = kernel["sources"]
        for number, known in enumerate(sources):
            if known.get("functions", []) == source["functions"]:
                runs = [each["run"] for each in kernel["variants"] if each["source"] == number]
                if _code_of(known) != _code_of(source) and max(runs, default=0) >= self._run:
                    return None
                sources[number] = source
                return number
        sources.append(source)
        return len(sources) - 1

    def _find_variant(self, kernel: Fields, fields: Fields) -> Fields:
        variant: Fields
        for variant in kernel["variants"]:
            if all(variant.get(key, type(value)()) == value for key, value in fields.items()):
                break
        else:
            kernel["variants"].append(variant := fields | {"run": 0, "strides": [], "launches": []})
        variant["run"] = max(variant["run"], self._run)
        return variant


def _latest_run(kernel: Fields) -> int:
    return max(int(variant["run"]) for variant in kernel["variants"])


def _competes(kernel: Fields, sizes: dict[str, int]) -> bool:
    """One that has its sizes in its source is not outdated by its counterpart for other sizes."""
    return "only_recorded_sizes" not in kernel or any(
        launch.get("sizes", {}) == sizes
        for each in kernel["variants"]
        for launch in each["launches"]
    )


def _code_of(source: Fields) -> list[list[str]]:
    return [[x for x in module["lines"] if isinstance(x, str)] for module in source["modules"]]


def _find_sizes(launch: Launch) -> dict[str, int]:
    sizes = {
        each.name: 1 if entry == "1" else int(launch.values[each.name])
        for each, entry in zip(launch.source.fn.params, launch.variant.recipe.entries)
        if not each.is_constexpr and _INTEGER.fullmatch(entry)
    }
    return {name: value for name, value in sizes.items() if value < 2**63}


def _classify(kernel: Fields, sizes: dict[str, int]) -> object:
    """Launches of one class lead to the same variants in a bundle, so one stands for them all."""
    exact = sizes if "only_recorded_sizes" in kernel else kernel.get("tuning_key", ())
    return frozenset((k, v if k in exact else v.bit_length()) for k, v in sizes.items())


def _is_full(kernel: Fields, launches: int) -> bool:
    return launches >= _MOST_LAUNCHES and "only_recorded_sizes" not in kernel


def _add_launch(kernel: Fields, variant: Fields, launch: Launch, sizes: dict[str, int]) -> None:
    launches = variant["launches"]
    classes = {_classify(kernel, each.get("sizes", {})) for each in launches}
    if _classify(kernel, sizes) in classes or _is_full(kernel, len(launches)):
        return
    tensors: list[Any] = [each for each in launch.values.values() if _is_tensor(each)]
    steps = {step for each in tensors for step in each.stride()}
    candidates = variant.get("strides", []) if launches else sizes
    variant["strides"] = [name for name in candidates if sizes.get(name) in steps]
    counts = {each.numel() for each in tensors} - steps
    wide = {name for name, size in sizes.items() if size in counts or not -(2**31) <= size < 2**31}
    if "only_recorded_sizes" not in kernel:
        kernel["wide"] = sorted(wide.union(kernel.get("wide", ())))
    launches.append({"sizes": sizes, "grid": list(launch.grid)})


def _is_tensor(value: object) -> bool:
    return all(callable(getattr(value, name, None)) for name in ("stride", "numel"))
