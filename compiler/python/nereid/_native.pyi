from collections.abc import Callable
from typing import Any

def install(
    error: type[Exception], convert: Callable[[Any], object], /
) -> tuple[str, list[str]]: ...
def install_torch(
    tensor: type, types: dict[Any, int], current_stream: Callable[[int], int], platform: int, /
) -> None: ...
def scalar_type(name: str, /) -> int | None: ...
def devices() -> list[tuple[Any, ...]]: ...
def simulated_device(target: str, /) -> tuple[Any, ...]: ...
def await_replays() -> None: ...
def load(
    name: bytes,
    source: str | None,
    include_dirs: list[bytes],
    defines: list[tuple[str, str]],
    cache_dir: bytes | None,
    tuning_file: bytes,
    on_compile: Callable[..., object],
    on_tuning: Callable[..., object],
    on_print: Callable[[str], object],
    imports: list[tuple[str, bytes, str]],
    triton_version: str,
    /,
) -> object: ...
def describe_module(module: object, /) -> tuple[list[str], list[str], list[str]]: ...
def check_record(path: bytes, /) -> None: ...
def freeze(module: object, /) -> None: ...
def kernel(module: object, name: str, /) -> tuple[object, list[str]]: ...
def launch(kernel: object, grid: object, /, *arguments: object, **keywords: object) -> None: ...
def launch_tuned(
    host: object, kernel: object, grid: object, /, *arguments: object, **keywords: object
) -> None: ...
def prepare(
    kernel: object, signature: str, target: str | None, device: int, options: dict[str, object], /
) -> None: ...
def compile(
    kernel: object, signature: str, target: str | None, options: dict[str, object], /
) -> tuple[object, str, str]: ...
def compile_fixed(
    kernel: object,
    signature: str,
    architecture: str,
    purpose: int,  # as `nereid::FixedKernel::Purpose`
    options: dict[str, object],
    /,
) -> tuple[object, object, str, int, int, bool]:
    """The handle, its compiled kernel, target, threads, shared bytes, and if it computes addresses."""

def load_fixed(
    fixed: object,
    platform: int,  # -1 for the simulator
    ordinal: int,
    positions: list[int],  # of the run-time values among a launch's arguments
    count: int,
    locate: Callable[[Any, int], tuple[int, list[tuple[int, int, str]]]],
    /,
) -> tuple[Callable[..., None], int, int]:
    """A function that is called as Triton calls a launcher, the registers, and the spilled bytes.

    `locate` takes what is no GPU tensor, and its position. It gives the address, and the memory that
    the simulator is to allow.
    """

def find_replaced(entries: list[tuple[dict[str, Any], str, object, str, object]], /) -> str | None:
    """Each is a dictionary, a key, its value, a name, and what stands for no value.

    Gives the name of the first whose key now has another object.
    """

def is_outdated(fixed: object, /) -> bool: ...
def check_fixed(fixed: object, /) -> None: ...
def text(compiled: object, stage: int, /) -> str: ...
def binary(compiled: object, /) -> bytes: ...
def remarks(compiled: object, /) -> list[tuple[Any, ...]]: ...
def resources(compiled: object, /) -> tuple[Any, ...]: ...
def compose_attention(modules: list[object], /) -> object: ...
def has_softmax(variant: object, /) -> bool: ...
def attend(
    variant: object,
    kind: str,
    tensors: dict[str, tuple[Any, tuple[int, ...], tuple[int, ...]]],  # with shape and strides
    extras: tuple[tuple[Any, ...], ...],
    d_extras: tuple[tuple[Any, ...], ...],  # each is a tensor, its elements, and then its path
    scale: float | None,
    counts: tuple[int, int],  # the longest query and key, or the splits of a decode
    tiling: tuple[int, int, int, int],
    key_tiling: tuple[int, int, int, int],
    target: str | None,
    allocate: Callable[[int], object] | None,  # None tunes, and gives the trials
    /,
) -> Any: ...
