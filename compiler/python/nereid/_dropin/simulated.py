"""A driver for Triton whose GPU is the simulator."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

from triton.backends import Backend, backends
from triton.backends.compiler import GPUTarget
from triton.runtime.autotuner import Autotuner
from triton.runtime.driver import driver

from .._records import Device
from .patches import Patches


def patch(device: Device, patches: Patches) -> None:
    Driver.device = device
    # Inductor, and libraries that count the active drivers, look for it under this name.
    patches.item(backends, "cpu", Backend(_NoCompiler, Driver))
    for name in ("_active", "_default"):
        patches.attribute(driver, name, Driver())
    patches.attribute(Autotuner, "_bench", _trying_only_the_first(Autotuner._bench))


class Driver:
    device: Device

    def __init__(self) -> None:
        self.utils = self

    @staticmethod
    def is_active() -> bool:
        return True

    def get_current_target(self) -> Any:
        if chip := re.match(r"sm_(\d+)", self.device.target):
            return GPUTarget("cuda", int(chip[1]), self.device.wave_size)
        return GPUTarget("hip", self.device.target, self.device.wave_size)

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: object) -> None:
        """There is only one."""

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cpu")

    def get_device_properties(self, device: object) -> dict[str, int]:
        return {
            "max_shared_mem": self.device.shared_bytes,
            "multiprocessor_count": self.device.compute_units,
            "warpSize": self.device.wave_size,
            "max_num_regs": 65536,
        }

    def get_benchmarker(self) -> Callable[..., Any]:
        return run_once

    def launcher_cls(self, source: object, metadata: object) -> None:
        """Triton's own kernels get this far only to be refused for their size."""


class _NoCompiler:
    @staticmethod
    def supports_target(target: object) -> bool:
        return False


def run_once(call: Callable[[], object], quantiles: Sequence[float] = (), **_: object) -> Any:
    """The simulator's times mean nothing, so all that runs takes a millisecond."""
    call()
    return [1.0] * len(quantiles) if quantiles else 1.0


def _trying_only_the_first(bench: Callable[..., Any]) -> Callable[..., Any]:
    """The first configuration that runs would win, so the others are spared."""

    def try_config(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        # `nargs` is a new object in each of the tuner's launches.
        if vars(self).get("_nereid_served") is self.nargs:
            return [math.inf] * 3
        own, self.do_bench = self.do_bench, run_once
        try:
            times = bench(self, *arguments, **keywords)
        finally:
            self.do_bench = own
            if own is run_once:
                del self.do_bench
        if math.isfinite(times[0]):
            self._nereid_served = self.nargs
        return times

    return try_config
