"""Compiles Triton-language kernels, and runs them on a GPU or in the simulator.

module = nereid.load("gemm.py")
module.matmul[grid](a, b, c, M, N, K, BM=128, num_warps=8)
"""

import importlib
from types import ModuleType

from . import _native, _values
from ._dropin import install, summary, uninstall
from ._live import jit
from ._module import CompiledKernel, Kernel, Module, check_replays, devices, load, parse
from ._records import (
    CompileEvent,
    CompileWarning,
    Device,
    Error,
    Remark,
    Resources,
    TuningEvent,
)
from ._values import DType, TensorDescriptor

__version__, _targets = _native.install(Error, _values.convert)
TARGETS = tuple(_targets)

__all__ = [
    "TARGETS",
    "CompileEvent",
    "CompileWarning",
    "CompiledKernel",
    "DType",
    "Device",
    "Error",
    "Kernel",
    "Module",
    "Remark",
    "Resources",
    "TensorDescriptor",
    "TuningEvent",
    "cdiv",
    "check_replays",
    "devices",
    "install",
    "jit",
    "load",
    "next_power_of_2",
    "parse",
    "summary",
    "uninstall",
]


def cdiv(size: int, block: int) -> int:
    """How many blocks cover `size` elements."""
    return -(-size // block)


def next_power_of_2(n: int) -> int:
    """The least power of two that is at least `n`."""
    return 1 << max(n - 1, 0).bit_length()


def __getattr__(name: str) -> ModuleType:
    """Imports a submodule on first use, so that `import nereid` stays light."""
    qualified = f"{__name__}.{name}"
    try:
        return importlib.import_module(qualified)
    except ModuleNotFoundError as missing:
        if missing.name != qualified:
            raise
    raise AttributeError(f"module 'nereid' has no attribute {name!r}")
