"""Runs a kernel's source text as Python, one statement after another, with NumPy in place of Triton.

It knows only as much of the language as the random kernels use. Whatever the language leaves open,
such as a store of two values to one address, raises `Inexact`.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partialmethod
from types import SimpleNamespace

import numpy as np

from .model import DTYPES, Inexact, held_as, is_float

TYPES = DTYPES | {"uint64": np.uint64}
# Allocation number n lies at address (n + 1) << ADDRESS_BITS.
ADDRESS_BITS = 32


def size_of(dtype: str) -> int:
    return np.dtype(TYPES[dtype]).itemsize


def type_of(number: float, candidates: tuple[str, ...] = ("int32", "uint32", "int64", "uint64")) -> str:
    if isinstance(number, float):
        return "float32"
    return next(name for name in candidates if np.iinfo(name).min <= number <= np.iinfo(name).max)


def type_of_argument(number: float) -> str:
    return type_of(number, ("int32", "int64", "uint64"))


def common_type(a: str, b: str) -> str:
    return max(a, b, key=lambda name: (is_float(name), name != "int1", size_of(name), name.startswith("u")))


@dataclass
class PointerType:
    element: str


@dataclass
class Pointer:
    address: np.ndarray
    element: str

    def __add__(self, offset: "Tile | int") -> "Pointer":
        steps = offset.values.astype(np.int64) if isinstance(offset, Tile) else offset
        return Pointer(np.asarray(self.address + steps * size_of(self.element)), self.element)

    def __sub__(self, offset: "Tile | int") -> "Pointer":
        return self + -offset

    def to(self, dtype: PointerType | str) -> "Pointer | Tile":
        return Pointer(self.address, dtype.element) if isinstance(dtype, PointerType) else Tile(self.address, dtype)


class Tile:
    """Floats are held as float64, and integers in their own type, where they wrap."""

    # Whether each float is rounded to its type.
    rounds = True

    def __init__(self, values: object, dtype: str) -> None:
        values, self.dtype = np.asarray(values), dtype
        if Tile.rounds or not is_float(dtype):
            values = values.astype(TYPES[dtype])
        self.values = values.astype(np.float64) if is_float(dtype) else values

    def to(self, dtype: PointerType | str) -> "Pointer | Tile":
        if isinstance(dtype, PointerType):
            return Pointer(self.values, dtype.element)
        if is_float(self.dtype) and not is_float(dtype):
            return Tile(held_as(self.values, dtype), dtype)
        return Tile(self.values, dtype)

    def arithmetic(self, function: Callable, reflected: bool, other: "Tile | float") -> "Tile":
        a, b = matched(other, self) if reflected else matched(self, other)
        return Tile(function(a.values, b.values), a.dtype)

    def comparison(self, function: Callable, other: "Tile | float") -> "Tile":
        a, b = matched(self, tile(other))
        return Tile(function(a.values, b.values), "int1")

    def __getitem__(self, index: object) -> "Tile":
        return Tile(self.values[index], self.dtype)

    def __neg__(self) -> "Tile":
        return 0 - self

    def __invert__(self) -> "Tile":
        return Tile(~self.values, self.dtype)

    def __bool__(self) -> bool:
        return bool(self.values)

    def __index__(self) -> int:
        return int(self.values)


ARITHMETIC = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "mod": np.fmod,
              "floordiv": lambda a, b: (a - np.fmod(a, b)) // b, "and": operator.and_, "or": operator.or_,
              "xor": operator.xor}
for name, function in ARITHMETIC.items():
    setattr(Tile, f"__{name}__", partialmethod(Tile.arithmetic, function, False))
    setattr(Tile, f"__r{name}__", partialmethod(Tile.arithmetic, function, True))
for name in ("lt", "le", "gt", "ge", "eq", "ne"):
    setattr(Tile, f"__{name}__", partialmethod(Tile.comparison, getattr(operator, name)))


def tile(x: Tile | float) -> Tile:
    return x if isinstance(x, Tile) else Tile(x, type_of(x))


def matched(a: Tile | float, b: Tile | float) -> tuple[Tile, Tile]:
    """A Python number takes the type of the tile that it meets, unless that would lose its fraction."""
    def weak(x, other):
        yields = not isinstance(x, Tile) and isinstance(other, Tile) and (isinstance(x, int) or is_float(other.dtype))
        return Tile(x, other.dtype) if yields else tile(x)

    a, b = weak(a, b), weak(b, a)
    dtype = common_type(a.dtype, b.dtype)
    return a.to(dtype), b.to(dtype)


def counting(*bounds: Tile | int, num_stages: int = 0) -> list[Tile]:
    dtype = "int64" if any(tile(bound).dtype == "int64" for bound in bounds) else "int32"
    return [Tile(counter, dtype) for counter in range(*bounds)]


def where(condition: Tile, a: Tile | Pointer | float, b: Tile | Pointer | float) -> Tile | Pointer:
    if isinstance(a, Pointer):
        return Pointer(np.where(condition.values, a.address, b.address), a.element)
    a, b = matched(a, b)
    return Tile(np.where(condition.values, a.values, b.values), a.dtype)


def elementwise(function: Callable) -> Callable:
    def apply(*operands):
        operands = matched(*map(tile, operands)) if len(operands) == 2 else operands
        return Tile(function(*(x.values for x in operands)), operands[0].dtype)

    return apply


def along_axis(function: Callable) -> Callable:
    return lambda x, axis=None: Tile(function(x.values, axis=axis), x.dtype)


class Machine:
    """The memory of a launch. With `exact`, a product must be the same in any order."""

    def __init__(self, allocations: list[np.ndarray], exact: bool) -> None:
        self.allocations, self.exact = allocations, exact

    def pointer(self, view: np.ndarray) -> Pointer:
        number, owner = next((number, it) for number, it in enumerate(self.allocations) if it is view.base)
        return Pointer(np.asarray(((number + 1) << ADDRESS_BITS) + view.ctypes.data - owner.ctypes.data), view.dtype.name)

    def locate(self, pointer: Pointer, mask: Tile | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Gives an allocation, the elements of it that are accessed, and the whole mask."""
        active = np.broadcast_to(True if mask is None else mask.values, pointer.address.shape)
        addresses = pointer.address[active]
        number = addresses[0] >> ADDRESS_BITS if addresses.size else 1
        elements = self.allocations[number - 1].view(TYPES[pointer.element])
        indices, misalignment = np.divmod(addresses - (number << ADDRESS_BITS), elements.itemsize)
        assert not misalignment.any() and ((0 <= indices) & (indices < elements.size)).all(), "a stray pointer"
        return elements, indices, active

    def load(self, pointer: Pointer, mask: Tile | None = None, other: float = 0) -> Tile:
        elements, indices, active = self.locate(pointer, mask)
        values = np.full(active.shape, other).astype(elements.dtype)
        values[active] = elements[indices]
        return Tile(values, pointer.element)

    def store(self, pointer: Pointer, value: Tile | float, mask: Tile | None = None) -> None:
        elements, indices, active = self.locate(pointer, mask)
        values = np.broadcast_to(tile(value).values, active.shape)[active].astype(elements.dtype)
        elements[indices] = values
        if elements[indices].tobytes() != values.tobytes():
            raise Inexact

    def atomic(self, function: np.ufunc) -> Callable:
        """Where indices repeat, the values that it returns are not to be used."""
        def apply(pointer, value, mask=None, sem=None):
            before = self.load(pointer, mask)
            elements, indices, active = self.locate(pointer, mask)
            function.at(elements, indices, np.broadcast_to(tile(value).values, active.shape)[active].astype(elements.dtype))
            return before

        return apply

    def exchange(self, pointer: Pointer, value: Tile, mask: Tile | None = None, sem: str | None = None) -> Tile:
        before = self.load(pointer, mask)
        self.store(pointer, value, mask)
        return before

    def dot(self, a: Tile, b: Tile, start: Tile | None = None) -> Tile:
        start = 0 if start is None else start.values
        if self.exact and not (np.abs(a.values) @ np.abs(b.values) + np.abs(start)).max() < 2**22:
            raise Inexact
        return Tile(a.values @ b.values + start, "float32")

    def language(self, program: int) -> SimpleNamespace:
        return SimpleNamespace(
            **{name: name for name in TYPES}, pointer_type=PointerType, range=counting, static_range=range,
            program_id=lambda axis: tile(program), arange=lambda start, end: Tile(np.arange(start, end), "int32"),
            full=lambda shape, value, dtype: Tile(np.full(shape, value), dtype),
            zeros=lambda shape, dtype: Tile(np.zeros(shape), dtype), cast=lambda x, dtype: tile(x).to(dtype),
            reshape=lambda x, shape: Tile(x.values.reshape(shape), x.dtype), trans=lambda x: Tile(x.values.T, x.dtype),
            cdiv=lambda a, b: (a + b - 1) // b, where=where, dot=self.dot,
            maximum=elementwise(np.fmax), minimum=elementwise(np.fmin), abs=elementwise(np.abs),
            exp=elementwise(np.exp), exp2=elementwise(np.exp2), log=elementwise(np.log), log2=elementwise(np.log2),
            sum=along_axis(np.sum), max=along_axis(np.fmax.reduce), cumsum=along_axis(np.cumsum),
            load=self.load, store=self.store, atomic_add=self.atomic(np.add), atomic_max=self.atomic(np.maximum),
            atomic_xor=self.atomic(np.bitwise_xor), atomic_xchg=self.exchange,
            atomic_cas=lambda pointer, old, new: self.exchange(pointer, where(self.load(pointer) == old, new, self.load(pointer))))


def interpret(function: str, programs: int, arguments: list[object], allocations: list[np.ndarray],
              exact: bool, rounds: bool) -> None:
    """Runs the text of a function named `kernel`, whose arrays are views of `allocations`."""
    machine, Tile.rounds = Machine(allocations, exact), rounds
    names = {"range": counting, "libdevice": SimpleNamespace(tanh=elementwise(np.tanh))}
    exec(function, names)
    values = [machine.pointer(x) if isinstance(x, np.ndarray) else Tile(x, type_of_argument(x)) for x in arguments]
    with np.errstate(all="ignore"):
        for program in range(programs):
            names["tl"] = machine.language(program)
            try:
                names["kernel"](*values)
            except NameError as error:
                raise KeyError(str(error)) from error
