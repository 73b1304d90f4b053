"""A kernel as source text and, side by side, as NumPy.

Floats only ever hold integers that are small enough for every sum to be exact in any order. An
evaluation that leaves that range raises `Inexact`, and the generator tries something else.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np

DTYPES = {
    "int1": np.bool_, "int8": np.int8, "uint8": np.uint8, "int16": np.int16, "int32": np.int32,
    "uint32": np.uint32, "int64": np.int64, "float16": np.float16, "bfloat16": ml_dtypes.bfloat16,
    "float32": np.float32, "float64": np.float64, "float8e4nv": ml_dtypes.float8_e4m3fn,
    "float8e5": ml_dtypes.float8_e5m2,
}
LARGEST_EXACT = {"float16": 2**11, "bfloat16": 2**8, "float32": 2**24, "float64": 2**52, "float8e4nv": 16, "float8e5": 8}
CANARY = 77

Shape = tuple[int, ...]
# One program's variables. In the final evaluation, "memory" holds the buffers that it writes.
Scope = dict[str, object]
Arrays = dict[str, np.ndarray]


class Inexact(Exception):
    """The kernel has more than one right result."""


@dataclass
class Expectation:
    """What an allocation must hold. With `errors`, a NaN allows anything, and an infinite error any finite value."""

    values: np.ndarray
    errors: np.ndarray | None = None

    def wrong(self, found: np.ndarray) -> np.ndarray:
        if self.errors is None:
            return (found != self.values) & ((found == found) | (self.values == self.values))
        found = found.astype(np.float64)
        with np.errstate(invalid="ignore"):
            close = np.isfinite(found) & np.isfinite(self.values) & (np.abs(found - self.values) <= self.errors)
        return ~(close | (found == self.values) | np.isnan(self.values))

    def around(self, found: np.ndarray) -> "Expectation":
        """What one run, which was right, leaves open for another."""
        if self.errors is None:
            return Expectation(found)
        return Expectation(np.where(np.isnan(self.values), np.nan, found.astype(np.float64)), self.errors)


def is_float(dtype: str) -> bool:
    return dtype in LARGEST_EXACT


def held_as(value: object, dtype: str) -> np.ndarray:
    """Floats are held as float64, and integers in their own type, where they wrap."""
    array = np.asarray(value)
    if is_float(dtype):
        array = array.astype(np.float64)
        if np.abs(array).max() > LARGEST_EXACT[dtype]:
            raise Inexact
        return array
    if array.dtype == np.float64 and dtype != "int1":
        limits = np.iinfo(DTYPES[dtype])
        if array.min() < limits.min or array.max() > limits.max:
            raise Inexact
    return array.astype(DTYPES[dtype])


@dataclass
class Expression:
    text: str
    shape: Shape
    dtype: str
    compute: Callable[[Scope], object]

    def __str__(self) -> str:
        return self.text

    def __call__(self, scope: Scope) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.broadcast_to(held_as(self.compute(scope), self.dtype), self.shape)


def variable(name: str, shape: Shape = (), dtype: str = "int32") -> Expression:
    return Expression(name, shape, dtype, lambda scope: scope[name])


@dataclass
class Statement:
    """A line, and for a loop or a branch the statements below it, which `execute` runs."""

    text: str
    execute: Callable[[Scope], None] | None
    body: list["Statement"] = field(default_factory=list)
    optional: bool = True
    dropped: bool = False


def assignment(name: str, value: Expression) -> Statement:
    return Statement(f"{name} = {value}", lambda scope: scope.update({name: value(scope)}))


def execute(statements: list[Statement], scope: Scope) -> None:
    for statement in statements:
        if not statement.dropped and "returned" not in scope:
            statement.execute(scope)


def lines_of(statements: list[Statement], indent: str) -> Iterator[str]:
    for statement in statements:
        if not statement.dropped:
            yield indent + statement.text
            if statement.text.endswith(":"):
                yield from list(lines_of(statement.body, indent + "    ")) or [indent + "    pass"]


def backwards(statements: list[Statement]) -> Iterator[Statement]:
    for statement in reversed(statements):
        yield statement
        if not statement.dropped:
            yield from backwards(statement.body)


@dataclass
class Kernel:
    programs: int
    options: dict[str, int]
    body: list[Statement] = field(default_factory=list)
    # An array is a whole allocation, and the kernel gets it from element `starts[name]` on.
    parameters: dict[str, np.ndarray | int] = field(default_factory=dict)
    starts: dict[str, int] = field(default_factory=dict)
    # An allocation, and two lists of its elements that must hold the same bits.
    twins: list[tuple[str, np.ndarray, np.ndarray]] = field(default_factory=list)

    def used(self) -> list[str]:
        words = set(re.findall(r"\w+", "\n".join(lines_of(self.body, ""))))
        return [name for name in self.parameters if name in words]

    def function(self) -> str:
        head = [f"def kernel({', '.join(self.used())}):", "    pid = tl.program_id(0)"]
        return "\n".join([*head, *lines_of(self.body, "    ")]) + "\n"

    def source(self) -> str:
        return ("import triton\nimport triton.language as tl\nfrom triton.language.extra import libdevice\n\n\n"
                f"@triton.jit\n{self.function()}")

    def describe(self, name: str) -> str:
        value = self.parameters[name]
        return f"{value.dtype}[{self.starts[name]}:{value.size}]" if name in self.starts else repr(value)

    def memory(self) -> Arrays:
        return {name: self.parameters[name].copy() for name in self.used() if name in self.starts}

    def arguments(self, memory: Arrays) -> list[object]:
        return [memory[name][self.starts[name]:] if name in memory else self.parameters[name]
                for name in self.used()]

    def expected(self) -> dict[str, Expectation]:
        memory = self.memory()
        for program in range(self.programs):
            execute(self.body, {"pid": program, "memory": memory})
        return {name: Expectation(values) for name, values in memory.items()}

    def reduce(self, still_fails: Callable[[], bool]) -> None:
        """Drops each statement without which the kernel is well-formed and still fails."""
        for statement in backwards(self.body):
            if not statement.optional:
                continue
            statement.dropped = True
            try:
                self.expected()
                statement.dropped = self.defines_its_names() and still_fails()
            except (KeyError, Inexact):
                statement.dropped = False

    def defines_its_names(self) -> bool:
        text = "\n".join(lines_of(self.body, ""))
        return all(re.search(rf"\b{name} = (?!.*\b{name}\b)", text) for name in set(re.findall(r"\b[vp]\d+", text)))
