"""Nereid's code for one request of Triton's, and the way from Triton's arguments to its launch."""

import gc
import operator
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from typing import Any

from .. import _native, _values
from .._live import load_live
from .._module import CompiledKernel, Kernel
from .._records import Error
from .translation import DescriptorOptions, Passed, add_descriptor_options

Texts = tuple[tuple[str, str, str], ...]
Memory = list[tuple[int, int, str]]

LEADING = 9  # a launcher's own arguments: the grid, the stream, and five of Triton's
_SIMULATING, _NOW, _LATER = range(3)
_PLATFORMS = {"cuda": 0, "hip": 1}


@dataclass(frozen=True)
class Recipe:
    """Plain data, which a compile worker sends back. The code follows through the disk cache."""

    modules: Texts
    name: str
    has_assertions: bool
    entries: tuple[str, ...]  # of the signature
    options: dict[str, object]
    platform: str | None  # None in the simulator
    architecture: str
    arguments: tuple[str, ...]  # the names of all that a launch is given
    passed: tuple[Passed, ...]
    descriptors: DescriptorOptions = ()  # empty until a launch tells


@lru_cache(maxsize=64)
def _find_kernel(modules: Texts, name: str, has_assertions: bool) -> Kernel:
    """The configurations of one tuning share a module."""
    return load_live(modules, {"defines": {"TRITON_DEBUG": int(has_assertions)}})[name]


class Variant:
    def __init__(self, recipe: Recipe, loads_now: bool = True) -> None:
        self.recipe = recipe
        self.kernel = _find_kernel(recipe.modules, recipe.name, recipe.has_assertions)
        signature = ", ".join(add_descriptor_options(recipe.entries, recipe.descriptors))
        self._handle, code, target, self.threads, self.shared_bytes, self.computes_addresses = (
            _native.compile_fixed(
                self.kernel._handle,
                signature,
                recipe.architecture,
                _SIMULATING if recipe.platform is None else _NOW if loads_now else _LATER,
                recipe.options,
            )
        )
        self.code = CompiledKernel(code, signature, target)
        self._lock = threading.Lock()
        self._loaded: tuple[Callable[..., None], int, int] | None = None

    def __reduce__(self) -> tuple[type["Variant"], tuple[Recipe]]:
        return Variant, (self.recipe,)

    def is_outdated(self) -> bool:
        return _native.is_outdated(self._handle)

    def take_failure(self) -> str | None:
        try:
            _native.check_fixed(self._handle)
        except Error as failure:
            return str(failure)
        return None

    @cached_property
    def usage(self) -> tuple[int, int]:
        """A thread's registers, and the bytes that it spills."""
        if self._loaded and self.recipe.platform:
            return self._loaded[1:]
        resources = self.code.resources()
        return resources.registers or 0, resources.spill_bytes or 0

    def load(self, ordinal: int) -> Callable[..., None]:
        """Gives a function that is called as Triton calls a launcher."""
        with self._lock:
            self._loaded = self._loaded or self._load(ordinal)
        return self._loaded[0]

    def _load(self, ordinal: int) -> tuple[Callable[..., None], int, int]:
        recipe = self.recipe
        is_flat = all(len(each.path) == 1 and not each.rank for each in recipe.passed)
        names = recipe.arguments if is_flat else _flat_names(recipe)
        positions = [each.path[0] for each in recipe.passed] if is_flat else [*range(len(names))]
        locate = _Locator(names, recipe.platform is None, self.computes_addresses)
        platform = _PLATFORMS[recipe.platform] if recipe.platform else -1
        launch, *usage = _native.load_fixed(
            self._handle, platform, ordinal, positions, len(names), locate
        )

        def launch_flattened(*given: Any) -> None:
            launch(*given[:LEADING], *_flatten(recipe.passed, given[LEADING:]))

        return launch if is_flat else launch_flattened, usage[0], usage[1]


def read_descriptors(passed: Sequence[Passed], arguments: Sequence[Any]) -> DescriptorOptions:
    found = (_follow(each, arguments) for each in passed if each.rank)
    return tuple((each.padding, bool(getattr(each, "round_f32_to_tf32", False))) for each in found)


def _follow(passed: Passed, arguments: Sequence[Any]) -> Any:
    return reduce(operator.getitem, passed.path, arguments)


def _flat_names(recipe: Recipe) -> list[str]:
    """A descriptor is passed as its base, its shape, and all its strides but the last."""
    return [each.name for each in recipe.passed for _ in range(max(2 * each.rank, 1))]


def _flatten(passed: Sequence[Passed], arguments: Sequence[Any]) -> list[Any]:
    flat = []
    for each in passed:
        value = _follow(each, arguments)
        flat += [value.base, *value.shape, *value.strides[:-1]] if each.rank else [value]
    return flat


@dataclass
class _Locator:
    """Finds the memory of an argument that is not simply a tensor on a GPU."""

    names: Sequence[str]
    is_simulated: bool
    computes_addresses: bool

    def __call__(self, value: Any, position: int) -> tuple[int, Memory]:
        name = self.names[position]
        if value is None or isinstance(value, int):
            return value or 0, _all_host_tensors() if value and self.is_simulated else []
        found = _values.convert(value)
        if not isinstance(found, _values.Pointer):
            problem = found if isinstance(found, str) else "must be a tensor"
            raise TypeError(f"argument '{name}' {problem}")
        is_on_host = found.place in (_values.Place.HOST, _values.Place.HOST_TENSOR)
        if not self.is_simulated:
            if is_on_host:
                raise ValueError(f"argument '{name}' is a CPU tensor, which a GPU cannot access")
            return found.address, []
        if found.place < _values.Place.HOST:
            raise ValueError(f"argument '{name}' is on a GPU, but launches are being simulated")
        own = [(found.storage, found.storage_bytes, name)] if found.storage else []
        # Addresses travel in tensors of 64-bit integers.
        is_table = self.computes_addresses and "int64" in str(value.dtype)
        return found.address, own + _all_host_tensors() if is_table else own


def _all_host_tensors() -> Memory:
    """A bare address does not say what it points into, so any live tensor is allowed."""
    torch: Any = sys.modules.get("torch")
    kinds = (torch.Tensor, torch.nn.Parameter) if torch else ()
    storages = [
        each.untyped_storage()
        for each in gc.get_objects()
        if type(each) in kinds and each.is_cpu and torch._C._has_storage(each)
    ]
    return [*{(each.data_ptr(), each.nbytes(), "") for each in storages if each.nbytes()}]
