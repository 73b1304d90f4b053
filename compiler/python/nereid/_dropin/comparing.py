"""Runs each distinct launch under both compilers, on copies of its arguments."""

import copy
import math
import statistics
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

TOLERANCE = 0.01
_TIMED_RUNS = 15
_CHUNK = 1 << 24  # elements that are compared at a time


@dataclass
class Comparison:
    kernel: str
    grid: tuple[int, ...]
    launches: int = 0  # how often the program made this launch
    # The largest, over the tensors, of |Nereid's - Triton's| / |Triton's| in the 2-norm, taken over
    # the elements that either has changed.
    difference: float | None = None
    triton_us: float = 0
    nereid_us: float = 0
    skipped: str = ""  # why it was not compared

    @property
    def agrees(self) -> bool:
        return self.difference is not None and self.difference <= TOLERANCE

    @property
    def saved_ms(self) -> float:
        return self.launches * (self.triton_us - self.nereid_us) / 1e3


def tabulate(comparisons: Sequence[Comparison]) -> str:
    """Disagreements come first, and then the launches that took longest in all."""
    done = [each for each in comparisons if each.difference is not None]
    done.sort(key=lambda each: (each.agrees, -each.launches * each.triton_us))
    rows = [("kernel", "grid", "launches", "agreement", "Triton us", "Nereid us", "saved ms")]
    for each in done:
        verdict = f"{each.difference:.0e}" if each.difference else "equal"
        rows.append((
            each.kernel, "x".join(map(str, each.grid)), str(each.launches),
            verdict if each.agrees else f"DIFFERS {verdict}",
            f"{each.triton_us:.1f}", f"{each.nereid_us:.1f}", f"{each.saved_ms:.3f}",
        ))  # fmt: skip
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for name, *cells in rows
    ]
    skipped = {(each.kernel, each.skipped) for each in comparisons if each.difference is None}
    lines += [f"{kernel}: not compared, since {why}" for kernel, why in sorted(skipped)]
    total = sum(each.launches * each.triton_us for each in done) / 1e3
    lines.append(
        f"nereid: {sum(each.agrees for each in done)} of {len(done)} distinct launches agree, and "
        f"Nereid saved {sum(each.saved_ms for each in done):.3f} ms of Triton's {total:.3f} ms"
    )
    return "\n".join(lines)


class Comparer:
    """For the launches of one compiled kernel."""

    def __init__(self, kernel: Any, run: Callable[..., None], results: list[Comparison]) -> None:
        self._kernel, self._run, self._results = kernel, run, results
        self._seen: dict[Hashable, Comparison] = {}

    def note(self, grid: Sequence[int], stream: int, arguments: Sequence[Any]) -> None:
        """Comes before the launch itself, whose arguments it leaves as they are."""
        sides, passed = tuple(map(int, grid)), self._kernel.variant.recipe.passed
        if 0 in sides:
            return
        key = (sides, *(_outline(arguments[each.path[0]]) for each in passed))
        if (result := self._seen.get(key)) is None:
            result = self._seen[key] = Comparison(self._kernel.name, sides)
            self._results.append(result)
        result.launches += 1
        if result.launches > 1 and result.skipped != _CAPTURED:
            return
        result.skipped = self._find_obstacle(arguments)
        if result.skipped:
            return
        try:
            self._compare(result, (*sides, stream, None, None, None, None, None), arguments)
        except Exception as failure:  # as when the copies do not fit, or Triton refuses the kernel
            result.difference = None
            result.skipped = f"it raised {type(failure).__name__}: {str(failure).strip()[:200]}"

    def _find_obstacle(self, arguments: Sequence[Any]) -> str:
        variant = self._kernel.variant
        entries = dict(zip(self._kernel.src.fn.arg_names, variant.recipe.entries))
        if "torch" not in sys.modules or any(
            entries[name].count("*") > len([*_tensors(value)]) and not entries[name].startswith("'")
            for name, value in zip(variant.recipe.arguments, arguments)
        ):
            return "it is given memory that is no PyTorch tensor"
        if variant.computes_addresses:
            return "it reaches memory through addresses that it loads, which cannot be copied"
        return _CAPTURED if is_capturing() else ""

    def _compare(self, result: Comparison, leading: tuple[Any, ...], given: Sequence[Any]) -> None:
        with sys.modules["torch"].no_grad():
            copies = _Copies(given)

            def with_triton() -> None:
                self._kernel.run_twin(*leading, *copies.arguments)

            def with_nereid() -> None:
                self._run(*leading, *copies.arguments)

            with_triton()
            expected = copies.snapshot()
            copies.restore()
            with_nereid()
            result.difference = copies.differ_from(expected)
            del expected
            result.triton_us, result.nereid_us = time_both(copies.restore, with_triton, with_nereid)


_CAPTURED = "it was only launched while a graph was being captured"


def is_capturing() -> bool:
    return bool(sys.modules["torch"].cuda.is_current_stream_capturing())


def time_both(prepare: Callable[[], None], *calls: Callable[[], None]) -> list[float]:
    """Each one's median in microseconds, taking turns, from a cold L2 cache."""
    active = sys.modules["triton"].runtime.driver.active
    gpu, flushed = active.get_device_interface(), active.get_empty_cache_for_benchmark()
    events: list[list[tuple[Any, Any]]] = [[] for _ in calls]
    for _ in range(_TIMED_RUNS):
        for call, own in zip(calls, events):
            own.append((gpu.Event(enable_timing=True), gpu.Event(enable_timing=True)))
            prepare()
            active.clear_cache(flushed)
            own[-1][0].record()
            call()
            own[-1][1].record()
    gpu.synchronize()
    return [1e3 * statistics.median(a.elapsed_time(b) for a, b in own) for own in events]


def _is_tensor(value: object) -> bool:
    return isinstance(value, sys.modules["torch"].Tensor)


def _is_wrapper(value: object) -> bool:
    """A tensor descriptor, or what `triton.reinterpret` gives."""
    return not _is_tensor(value) and _is_tensor(getattr(value, "base", None))


def _tensors(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple | list):
        for part in value:
            yield from _tensors(part)
    elif _is_tensor(value) or _is_wrapper(value):
        yield value if _is_tensor(value) else value.base


def _outline(value: Any) -> Hashable:
    """What makes a launch distinct: shapes and integers. Floats change at every step of training."""
    if isinstance(value, tuple | list):
        return tuple(map(_outline, value))
    return value if isinstance(value, int) else tuple(getattr(value, "shape", ()))


class _Copies:
    """Whole allocations are copied, so that arguments alias and are aligned as the originals are."""

    def __init__(self, arguments: Sequence[Any]) -> None:
        self._originals: dict[int, Any] = {}
        self._copies: dict[int, Any] = {}
        self._types: dict[int, set[Any]] = {}
        self.arguments = [self._copy(value) for value in arguments]
        self.restore()

    def _copy(self, value: Any) -> Any:
        torch = sys.modules["torch"]
        if isinstance(value, tuple):
            return getattr(type(value), "_make", tuple)(map(self._copy, value))
        if _is_wrapper(value):
            value = copy.copy(value)
            value.base = self._copy(value.base)
            return value
        if not _is_tensor(value) or not (storage := value.untyped_storage()).nbytes():
            return value
        if (key := storage.data_ptr()) not in self._originals or len(
            self._originals[key]
        ) < storage.nbytes():
            whole = torch.empty(0, dtype=torch.uint8, device=value.device).set_(storage)
            self._originals[key] = whole
            self._copies[key] = torch.empty_like(whole, pin_memory=whole.is_pinned())
        self._types.setdefault(key, set()).add(value.dtype)
        place = value.storage_offset(), value.shape, value.stride()
        return value.new_empty(0).set_(self._copies[key].untyped_storage(), *place)

    def restore(self) -> None:
        for key, whole in self._copies.items():
            whole.copy_(self._originals[key])

    def snapshot(self) -> dict[int, Any]:
        """Only of what has changed."""
        return {
            key: whole.clone()
            for key, whole in self._copies.items()
            if not whole.equal(self._originals[key])
        }

    def differ_from(self, snapshot: dict[int, Any]) -> float:
        worst = 0.0
        for key, got in self._copies.items():
            before = self._originals[key]
            if not got.equal(want := snapshot.get(key, before)):
                worst = max(worst, *(_difference(got, want, before, t) for t in self._types[key]))
        return worst


def _difference(got: Any, want: Any, before: Any, dtype: Any) -> float:
    """The three are bytes. Infinities and NaN must be in the same places."""
    size, error, norm = dtype.itemsize, 0.0, 0.0
    usable = len(got) // size * size
    for pieces in zip(*(each[:usable].split(_CHUNK * size) for each in (got, want, before))):
        ours, theirs, old = (piece.view(-1, size) for piece in pieces)
        is_changed = ((ours != old) | (theirs != old)).any(1)
        ours, theirs = (each[is_changed].view(dtype).double() for each in (ours, theirs))
        is_odd = ~(ours.isfinite() & theirs.isfinite())
        if not ((ours == theirs) | (ours.isnan() & theirs.isnan()))[is_odd].all():
            return math.inf
        error = math.hypot(error, float((ours - theirs)[~is_odd].norm()))
        norm = math.hypot(norm, float(theirs[~is_odd].norm()))
    return error / norm if norm else math.inf if error else 0.0
