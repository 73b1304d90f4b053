"""Modules, kernels and compiled code."""

import atexit
import itertools
import os
import sys
import warnings
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from . import _native, _records
from ._records import CompileEvent, Device, Error, Remark, Resources, TuningEvent

if TYPE_CHECKING:
    from typing import Unpack

Path = str | os.PathLike[str]
Grid = int | Sequence[int] | Callable[[dict[str, Any]], Sequence[int]]

_STAGES = ("tile", "wave", "llvm", "asm")


class ModuleOptions(TypedDict, total=False):
    """The keywords of `load`, `parse` and `jit`."""

    include_dirs: Iterable[Path]
    defines: Mapping[str, object]  # a string is read as a Python expression, or else as text
    triton_version: str | None  # "3.6" to "3.9"
    cache_dir: Path | None  # "" turns the disk cache off
    tuning_file: Path | None
    on_compile: Callable[[CompileEvent], object] | None
    on_tuning: Callable[[TuningEvent], object] | None
    on_print: Callable[[str], object] | None


class CompiledKernel:
    """A kernel's code for one signature and one target."""

    def __init__(self, handle: object, signature: str, target: str) -> None:
        self._handle = handle
        self.signature = signature
        self.target = target

    def text(self, stage: Literal["tile", "wave", "llvm", "asm"] = "asm") -> str:
        """The kernel at one stage of the compiler. "asm" is PTX or AMDGCN."""
        if stage not in _STAGES:
            raise Error(f"there is no stage {stage!r}; the stages are {', '.join(_STAGES)}")
        return _native.text(self._handle, _STAGES.index(stage))

    def binary(self) -> bytes:
        """A code object, or a cubin, which needs ptxas."""
        return _native.binary(self._handle)

    def remarks(self) -> list[Remark]:
        return _records.read_remarks(_native.remarks(self._handle))

    def resources(self) -> Resources:
        plain = Resources(*_native.resources(self._handle))
        return plain._replace(merged=[Resources(*each) for each in plain.merged])


class Kernel:
    """A jit function. Launch it as `kernel[grid](...)`, or pass it to another as an argument."""

    def __init__(self, module: object, name: str) -> None:
        self._module = module
        self._handle, self.arg_names = _native.kernel(module, name)
        self.name = name

    def __getitem__(self, grid: Grid) -> Callable[..., None]:
        if grid is None:
            raise Error("a grid is one to three integers, or a function that returns them")
        return partial(_native.launch, self._handle, grid)

    def compile(
        self, signature: str, target: str | None = None, **options: object
    ) -> CompiledKernel:
        """Needs no GPU. With no target, it takes the current device's."""
        return CompiledKernel(*_native.compile(self._handle, signature, target, options))

    def prepare(
        self,
        signature: str,
        *,
        target: str | None = None,
        device: int | None = None,
        **options: object,
    ) -> None:
        """Compiles and loads a variant for a GPU, or for a simulated `target`."""
        _native.prepare(self._handle, signature, target, -1 if device is None else device, options)

    def prepare_for(self, /, *arguments: object, **keywords: object) -> None:
        """Prepares what a launch with these values would need, and runs nothing."""
        _native.launch(self._handle, None, *arguments, **keywords)

    def __repr__(self) -> str:
        return f"<nereid.Kernel {self.name}({', '.join(self.arg_names)})>"


class Module:
    """A parsed file. Its jit functions are its attributes, and also its items."""

    # A module's serial number stands for it where only numbers can go, as in a PyTorch graph.
    _serials = itertools.count()
    _alive: "weakref.WeakValueDictionary[int, Module]" = weakref.WeakValueDictionary()

    def __init__(
        self,
        name: Path,
        source: str | None,
        options: ModuleOptions,
        imports: Iterable[tuple[str, str, str]] = (),
    ) -> None:
        """Each of `imports` is a module in no file: its name, a file for messages, its text."""
        if unknown := options.keys() - ModuleOptions.__annotations__.keys():
            raise Error(f"there is no option {min(unknown)!r}")
        cache_dir = options.get("cache_dir")
        version = options.get("triton_version")
        if not isinstance(version, str | None):
            raise Error(f"triton_version must be a string, such as '3.9', not {version!r}")
        self._name = os.fspath(name)
        self._serial = next(Module._serials)
        Module._alive[self._serial] = self
        self._kernels: dict[str, Kernel] = {}
        self._handle = _native.load(
            os.fsencode(name),
            source,
            [os.fsencode(folder) for folder in options.get("include_dirs", ())],
            [(key, str(value)) for key, value in options.get("defines", {}).items()],
            None if cache_dir is None else os.fsencode(cache_dir),
            os.fsencode(options.get("tuning_file") or ""),
            partial(_report_compile, options.get("on_compile") or _warn),
            partial(_report_tuning, options.get("on_tuning") or _show_progress),
            options.get("on_print") or _print,
            [(module, os.fsencode(file), text) for module, file, text in imports],
            version or "",
        )

    def __getitem__(self, name: str) -> Kernel:
        if name not in self._kernels:
            self._kernels[name] = Kernel(self._handle, name)
        return self._kernels[name]

    def __getattr__(self, name: str) -> Kernel:
        if name.startswith("__") or "_handle" not in vars(self):
            raise AttributeError(name)
        try:
            kernel = self[name]
        except Error as error:
            raise _records.UnknownName(str(error)) from None
        setattr(self, name, kernel)
        return kernel

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self.function_names()})

    def function_names(self) -> list[str]:
        """The jit functions that the file defines, in source order."""
        return _native.describe_module(self._handle)[0]

    def files(self) -> list[str]:
        """The files read so far: this one, and the imports that its kernels needed."""
        return _native.describe_module(self._handle)[1]

    def freeze(self) -> None:
        """From now on a launch takes a prepared variant or fails. It never compiles."""
        _native.freeze(self._handle)

    def __repr__(self) -> str:
        return f"<nereid.Module {self._name!r}>"


def load(path: Path, **options: "Unpack[ModuleOptions]") -> Module:
    """Parses a Python file, and never executes it. Triton need not be installed."""
    return Module(path, None, options)


def parse(source: str, name: str = "<string>", **options: "Unpack[ModuleOptions]") -> Module:
    """As `load`, for text. `name` stands for the file in messages."""
    return Module(name, source, options)


def devices() -> list[Device]:
    """Every GPU of both vendors."""
    return [Device(*row) for row in _native.devices()]


def check_replays() -> None:
    """Waits for the GPUs that have graphs, and raises an assertion that has failed in a replay."""
    _native.await_replays()


# A program that only replays never calls Nereid again.
atexit.register(check_replays)
os.register_at_fork(after_in_child=lambda: atexit.unregister(check_replays))


def _report_compile(listener: Callable[[CompileEvent], object], *fields: Any) -> None:
    listener(_records.read_compile_event(*fields))


def _report_tuning(listener: Callable[[TuningEvent], object], *fields: Any) -> None:
    listener(_records.read_tuning_event(*fields))


def _warn(event: CompileEvent) -> None:
    for remark in event.remarks:
        if remark.kind == "warning" and event.cause != "tuning":
            warnings.warn_explicit(
                remark.message, _records.CompileWarning, remark.file, remark.line, registry=_warned
            )


_warned: dict[Any, Any] = {}


def _show_progress(event: TuningEvent) -> None:
    if event.kind == "chosen" and event.reason:
        warnings.warn(f"{event.kernel}: {event.reason}", _records.CompileWarning, stacklevel=3)
    if not os.environ.get("NEREID_PRINT_AUTOTUNING"):
        return
    step = f" {event.number + 1}/{event.total}" if event.total > 1 else ""
    outcome = event.reason.partition("\n")[0] or f"{event.milliseconds:.4f} ms"
    print(f"{event.kernel}: {event.kind}{step} {event.configuration}: {outcome}", file=sys.stderr)


def _print(text: str) -> None:
    print(text, end="", flush=True)
