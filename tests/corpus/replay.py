"""Runs one launch through Triton and through Nereid, on copies of its memory, and compares them."""

import fcntl
import sys
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import nereid
import torch
from launches import Launch

REPEATS = 4
QUEUE_CYCLES = 2_000_000  # the GPU idles this long, so that the host is never what is timed


EVENTS: list[nereid.CompileEvent] = []


@cache
def load(path: Path) -> nereid.Module:
    """Assertions are off, as they are under Triton. With them, Nereid waits for each launch."""
    return nereid.load(path, include_dirs=[folder for folder in sys.path if Path(folder).is_dir()],
                       defines={"TRITON_DEBUG": 0}, cache_dir="", on_compile=EVENTS.append)


class Copies:
    """Whole allocations are copied, so that offsets, alignment and aliasing carry over."""

    def __init__(self, values: dict[str, Any]) -> None:
        self.storages: dict[int, torch.UntypedStorage] = {}
        self.wholes: dict[str, torch.Tensor] = {}
        self.values = {name: self.copy(name, value) for name, value in values.items()}

    def copy(self, name: str, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(self.copy(f"{name}[{index}]", element) for index, element in enumerate(value))
        if not isinstance(value, torch.Tensor):
            return value
        original = value.untyped_storage()
        if original.data_ptr() not in self.storages:
            self.storages[original.data_ptr()] = original.clone()
        storage = self.storages[original.data_ptr()]
        self.wholes[name] = value.new_empty(0).set_(storage)
        return value.new_empty(0).set_(storage, value.storage_offset(), value.shape, value.stride())


def differences(got: Copies, want: Copies, before: Copies) -> Iterator[tuple[str, float]]:
    """For floats, the relative L2 error over what either run changed. Otherwise the share that differs."""
    for name, ours in got.wholes.items():
        bits = getattr(torch, f"int{8 * ours.itemsize}")
        theirs, old = want.wholes[name], before.wholes[name].view(bits)
        if torch.equal(ours.view(bits), theirs.view(bits)):
            continue
        changed = (ours.view(bits) != old) | (theirs.view(bits) != old)
        if not ours.is_floating_point():
            yield name, ((ours != theirs).sum() / changed.sum()).item()
            continue
        ours, theirs = (x.double().where(changed, 0) for x in (ours, theirs))
        same = (ours == theirs) | (ours.isnan() & theirs.isnan())
        error = (ours - theirs).where(~same, 0).norm() / theirs.nan_to_num(0, 0, 0).norm().clamp(min=1e-300)
        yield name, error.nan_to_num(1e30).clamp(max=1e30).item()


def microseconds(calls: dict[str, Callable[[], object]], lock: Path) -> dict[str, float]:
    """The least of several rounds, since other processes share the GPU. Only one times at once."""
    events = []
    with lock.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        for name, call in [*calls.items()] * 4:
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            torch.cuda._sleep(QUEUE_CYCLES)
            call()
            start.record()
            for _ in range(REPEATS):
                call()
            end.record()
            events.append((name, start, end))
        torch.cuda.synchronize()
    return {name: min(start.elapsed_time(end) for who, start, end in events if who == name) * 1e3 / REPEATS
            for name in calls}


def first_call_ms(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1e3


@torch.no_grad()
def replay(launch: Launch, lock: Path) -> dict[str, Any]:
    before, theirs, ours = (Copies(launch.values) for _ in range(3))
    calls = {"triton": partial(launch.with_triton, theirs.values)}
    try:
        result: dict[str, Any] = {"triton_ms": first_call_ms(calls["triton"])}
    except Exception as failure:
        return {"status": "triton failed", "message": str(failure)[-500:]}
    EVENTS.clear()
    try:
        kernel = load(launch.path)[launch.function.__name__]
        calls["nereid"] = partial(kernel[launch.grid], **ours.values, **launch.portable_options())
        result["nereid_ms"] = first_call_ms(calls["nereid"])
    except nereid.Error as error:
        return result | {"status": "refused", "message": str(error)[:2000]}
    result["errors"] = dict(differences(ours, theirs, before))
    if result["errors"]:
        again = Copies(launch.values)
        launch.with_triton(again.values)
        result["triton_errors"] = dict(differences(again, theirs, before))
    if any(remark.message.startswith("merged") for event in EVENTS for remark in event.remarks):
        calls["unmerged"] = partial(calls["nereid"], merge_programs=False)
        calls["unmerged"]()
    return result | {"status": "ran", "us": microseconds(calls, lock)}
