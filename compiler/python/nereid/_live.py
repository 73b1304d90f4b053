"""Takes a kernel from a running program: `nereid.jit(function)`."""

import sys
import types
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, overload

from . import _native
from ._module import Grid, Kernel, Module, ModuleOptions
from ._records import Error
from ._transcript import Transcript
from ._triton import Wrapper, is_a, layers_of

if TYPE_CHECKING:
    from typing import Unpack


class JitOptions(ModuleOptions, total=False):
    """With those of `triton.jit`, for a plain function."""

    do_not_specialize: Sequence[int | str]
    do_not_specialize_on_alignment: Sequence[int | str]


class LiveKernel(Kernel, Wrapper):
    """Reads its function on first use, when the globals that follow it have been defined.

    The heuristics that come before any tuning run as the Python functions that they are.
    """

    def __init__(self, function: Any, options: JitOptions) -> None:
        self.fn = function
        self._options: Any = dict(options)
        self.do_not_specialize = self._options.pop("do_not_specialize", ())
        self.do_not_specialize_on_alignment = self._options.pop(
            "do_not_specialize_on_alignment", ()
        )
        self._heuristics: dict[str, Callable[[dict[str, Any]], object]] = {}
        for layer in layers_of(function):
            if is_a(layer, "Autotuner"):
                break
            self._heuristics |= layer.values if is_a(layer, "Heuristics") else {}
        # Triton's decorators ask for these when they wrap this, which is too soon to read the rest.
        code = layers_of(function)[-1].__code__
        self.arg_names = list(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])

    def __getattr__(self, name: str) -> Any:
        if name not in ("_module", "_handle", "name"):
            raise AttributeError(name)
        file, options = Transcript(self), self._options.copy()
        options["include_dirs"] = [*options.get("include_dirs", ()), *(p or "." for p in sys.path)]
        options["defines"] = {**file.defines, **options.get("defines", {})}
        module = Module(file.home.__code__.co_filename, file.text(), options)
        super().__init__(module._handle, file.home.__name__)
        return vars(self)[name]

    def __getitem__(self, grid: Grid) -> Callable[..., None]:
        launch = super().__getitem__(grid)
        return partial(self._apply_heuristics, launch) if self._heuristics else launch

    def prepare_for(self, /, *arguments: object, **keywords: object) -> None:
        self._apply_heuristics(super().prepare_for, *arguments, **keywords)

    def run(self, /, *arguments: object, grid: Grid, warmup: bool, **keywords: object) -> None:
        """What Triton's own `heuristics` and `autotune` call, when they wrap this kernel."""
        (self.prepare_for if warmup else self[grid])(*arguments, **keywords)

    def freeze(self) -> None:
        """As `Module.freeze`."""
        _native.freeze(self._module)

    def _apply_heuristics(
        self, launch: Callable[..., None], /, *arguments: object, **keywords: object
    ) -> None:
        known = dict(zip(self.arg_names, arguments), **keywords)
        for name, compute in self._heuristics.items():
            if name not in known:
                known[name] = keywords[name] = compute(known)
        launch(*arguments, **keywords)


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
