"""Tunes a live function with hooks on a stand-in GPU."""

import ctypes
import os
import sys
from types import SimpleNamespace

import nereid
import triton
import triton.language as tl

nereid.devices()
library, handle = ctypes.CDLL(os.environ["NEREID_CUDA_LIBRARY"]), ctypes.c_void_p()
assert library.cuDevicePrimaryCtxRetain(ctypes.byref(handle), 0) == 0
assert library.cuCtxPushCurrent_v2(handle) == 0
assert library.cuMemAlloc_v2(ctypes.byref(handle), ctypes.c_size_t(4096)) == 0
x = SimpleNamespace(__cuda_array_interface__={"typestr": "<f4", "shape": (1024,), "data": (handle.value, False)})
calls, events = [], []


def note(name):
    return lambda args, **more: calls.append((name, args["B"], *more.values()))


@triton.autotune([triton.Config({"B": 8}, pre_hook=note("config"))] * 2, ["n"], pre_hook=note("pre"),
                 post_hook=note("post"), prune_configs_by={"early_config_prune": lambda *_, **__: [
                     triton.Config({"B": size}, pre_hook=note("config")) for size in (3, 16, 32)]})
@triton.jit
def fill(x, n, B: tl.constexpr):
    tl.store(x + tl.arange(0, B), n)


def launch():
    calls.clear()
    events.clear()
    nereid.jit(fill, on_tuning=events.append, tuning_file=sys.argv[1])[lambda meta: (64 // meta["B"],)](x, 12)
    return [event.kind for event in events]


assert launch() == ["dropped", "timed", "timed", "chosen"]
best = int(events[-1].configuration.split(",")[0].removeprefix("B="))
assert calls[:3] == [("config", size) for size in (3, 16, 32)]
assert calls[-2:] == [("pre", best, True), ("config", best)]
trials = [calls[i:i + 3] for i in range(3, len(calls) - 2, 3)]
assert {trial[0][1] for trial in trials} == {16, 32}
for trial in trials:
    size = trial[0][1]
    assert trial == [("config", size), ("pre", size), ("post", size, None)]

assert launch() == ["recalled"]
assert calls == [("pre", best, True), ("config", best)]
