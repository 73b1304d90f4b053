"""Takes a kernel from a running program: `nereid.jit(function)`."""

import sys
import types
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, overload

from . import _native
from ._hooks import Hooks
from ._module import CompiledKernel, Grid, Kernel, Module, ModuleOptions
from ._records import Error
from ._transcript import Transcript
from ._triton import Wrapper, installed_version, layers_of

if TYPE_CHECKING:
    from typing import Unpack


class JitOptions(ModuleOptions, total=False):
    """With those of `triton.jit`, for a plain function."""

    do_not_specialize: Sequence[int | str]
    do_not_specialize_on_alignment: Sequence[int | str]


def load_live(modules: Sequence[tuple[str, str, str]], given: ModuleOptions) -> Module:
    """Of a transcript's texts, with this program's import path and its release of Triton."""
    options, ((_, file, text), *imports) = given.copy(), modules
    folders = (folder or "." for folder in sys.path)
    options["include_dirs"] = [*options.get("include_dirs", ()), *folders]
    if options.get("triton_version") is None:
        options["triton_version"] = installed_version()
    return Module(file, text, options, imports)


class LiveKernel(Kernel, Wrapper):
    """Reads its function on first use, and again whenever something that it uses has changed."""

    def __init__(self, function: Any, options: JitOptions) -> None:
        self.fn, self.name = function, layers_of(function)[-1].__name__
        self._reading: tuple[Transcript, Kernel] | None = None
        self._kernels: dict[object, Kernel] = {}  # by their text, so that a value may change back
        self._is_frozen = False
        self._options: Any = dict(options)
        self.do_not_specialize = self._options.pop("do_not_specialize", ())
        self.do_not_specialize_on_alignment = self._options.pop(
            "do_not_specialize_on_alignment", ()
        )
        # Triton's decorators ask for these when they wrap this, which is too soon to read the rest.
        code = layers_of(function)[-1].__code__
        self.arg_names = list(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
        self._hooks = Hooks(layers_of(function), self.arg_names)

    @property
    def _module(self) -> object:  # type: ignore[override]
        return self._current()._module

    @property
    def _handle(self) -> object:  # type: ignore[override]
        return self._current()._handle

    def _current(self, with_rules: bool = False) -> Kernel:
        if reading := self._reading:
            transcript, kernel = reading
            changed = transcript.watch.find_change()
            if not changed and not (with_rules and transcript.rules_watch.find_change()):
                return kernel
        transcript = Transcript(self)
        if (modules := transcript.modules()) not in self._kernels:
            if self._is_frozen:
                raise Error(f"'{self.name}' is frozen, but '{changed}' has changed since")
            self._kernels.setdefault(modules, load_live(modules, self._options)[transcript.name])
        self._reading = transcript, self._kernels[modules]
        return self._kernels[modules]

    def compile(
        self, signature: str, target: str | None = None, **options: object
    ) -> CompiledKernel:
        return self._current(with_rules=not self._is_frozen).compile(signature, target, **options)

    def __getitem__(self, grid: Grid) -> Callable[..., None]:
        if grid is None:
            return super().__getitem__(grid)
        return partial(self._launch, grid)

    def _launch(self, grid: Grid, /, *arguments: object, **keywords: object) -> None:
        if self._hooks.are_needed():
            self._hooks.launch(self._handle, grid, *arguments, **keywords)
        else:
            _native.launch(self._current()._handle, grid, *arguments, **keywords)

    def prepare_for(self, /, *arguments: object, **keywords: object) -> None:
        self._hooks.launch(self._handle, None, *arguments, **keywords)

    def run(self, /, *arguments: object, grid: Grid, warmup: bool, **keywords: object) -> None:
        """What Triton's own `heuristics` and `autotune` call, when they wrap this kernel."""
        (self.prepare_for if warmup else self[grid])(*arguments, **keywords)

    def freeze(self) -> None:
        """As `Module.freeze`."""
        self._current()
        self._is_frozen = True
        for kernel in self._kernels.values():
            _native.freeze(kernel._module)


@overload
def jit(function: None = None, **options: "Unpack[JitOptions]") -> Callable[[Any], Kernel]: ...
@overload
def jit(function: object, **options: "Unpack[JitOptions]") -> Kernel: ...
def jit(
    function: object = None, **options: "Unpack[JitOptions]"
) -> Kernel | Callable[[Any], Kernel]:
    """Makes a kernel of a `@triton.jit` function, tuned or not, or of a plain one."""
    if function is None:
        return lambda given: LiveKernel(given, options)
    if isinstance(function, Kernel):
        return function
    if not isinstance(layers_of(function)[-1], types.FunctionType):
        raise Error(f"nereid.jit takes a function, not {type(function).__name__}")
    return LiveKernel(function, options)


def as_argument(function: Any) -> Kernel:
    """One kernel for each live function, so that launches that pass it share their variants."""
    if "_nereid_kernel" not in vars(function):
        function._nereid_kernel = jit(function)
    kernel: Kernel = function._nereid_kernel
    return kernel
