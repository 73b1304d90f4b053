"""Random tensors in memory, and the loads and stores of their tiles."""

import random
from dataclasses import dataclass
from functools import reduce

import numpy as np

from . import operations as op
from .model import CANARY, DTYPES, Expression, Kernel, Scope, Shape, Statement, is_float


@dataclass
class Counter:
    """A scalar that stays in `range(limit)`: a program's number, or a loop's."""

    value: Expression
    limit: int


@dataclass
class Box:
    """Where a tile lies in a tensor."""

    tensor: str
    offsets: Expression
    mask: Expression | None
    # With `offsets` for a counter of zero, the elements to add for each step of it.
    step: Expression | None = None

    def locate(self, scope: Scope, shape: Shape, moved: int = 0) -> tuple[np.ndarray, np.ndarray]:
        return (np.broadcast_to(self.offsets(scope) + moved, shape),
                np.broadcast_to(self.mask(scope) if self.mask else True, shape))


class Memory:
    def __init__(self, kernel: Kernel, choices: random.Random, tidy: bool) -> None:
        """Tidy tensors are mostly dense, aligned and filled with zeros, as the fastest paths need."""
        self.kernel, self.choices, self.tidy = kernel, choices, tidy
        self.bounds: dict[object, Expression] = {}
        self.numbers = np.random.default_rng(choices.getrandbits(32))

    def scalar(self, value: int) -> Expression:
        """A number that the compiler may or may not know."""
        if self.choices.random() < 0.4:
            return op.literal(value)
        name = f"n{len(self.kernel.parameters)}"
        self.kernel.parameters[name] = value
        return Expression(name, (), "int32", lambda scope: value)

    def allocate(self, size: int, dtype: str, aligned: bool, is_output: bool) -> str:
        """An input ends with its last element, so that the simulator sees any read past it."""
        name = f"{'out' if is_output else 'in'}{len(self.kernel.parameters)}"
        start = self.kernel.starts[name] = 16 if aligned else self.choices.randrange(4)
        lowest = -3 if is_float(dtype) or dtype in ("int8", "int16", "int32", "int64") else 0
        values = (np.full(start + size + 16, CANARY) if is_output
                  else self.numbers.integers(lowest, 2 if dtype == "int1" else 4, start + size))
        self.kernel.parameters[name] = values.astype(DTYPES[dtype])
        return name

    def box(self, shape: Shape, dtype: str, counters: dict[int, Counter], is_output: bool = False,
            carried: Counter | None = None) -> Box:
        """Counters move the tile along their axes; the `carried` one is left to a pointer."""
        choices, aligned = self.choices, self.choices.random() < (0.95 if self.tidy else 0.6)
        order = list(reversed(range(len(shape))))
        if choices.random() < 0.3 and not (self.tidy and is_output):
            choices.shuffle(order)
        terms, conditions, step, stride, size = [], [], None, 1 if self.tidy else choices.choice([1] * 9 + [2]), 1
        for axis in order:
            counter, side = counters.get(axis), shape[axis]
            extent = side * (counter.limit if counter else 1)
            within = op.arange(shape, axis)
            index = op.binary(op.binary(counter.value, "*", side), "+", within) if counter else within
            address = within if counter and counter is carried else index
            if choices.random() < 0.4:
                cut = choices.randrange(side)
                extent -= cut // 16 * 16 if aligned and choices.random() < (0.9 if axis == order[0] else 0.3) else cut
                # Tensors that share a size let the compiler relate their masks.
                key = counter and (counter.value.text, counter.limit), side
                if key not in self.bounds or choices.random() < 0.2:
                    self.bounds[key] = self.scalar(extent)
                bound = self.bounds[key]
                extent = int(bound({}))
                if not is_output and address is index and choices.random() < 0.3:
                    address = op.binary(index, "%", bound)
                elif counter and choices.random() < 0.3:
                    conditions.append(op.binary(within, "<", op.binary(bound, "-", op.binary(counter.value, "*", side))))
                else:
                    conditions.append(op.binary(index, "<", bound))
            pitch = self.scalar(stride)
            terms.append(op.binary(address, "*", pitch))
            if counter and counter is carried:
                step = op.binary(pitch, "*", side)
            size += (extent - 1) * stride
            stride *= -(-extent // 16) * 16 if aligned else extent + choices.randrange(3)
        return Box(self.allocate(size, dtype, aligned, is_output), reduce(lambda a, b: op.binary(a, "+", b), terms),
                   reduce(lambda a, b: op.binary(a, "&", b), conditions) if conditions else None, step)

    def load(self, box: Box, dtype: str, pointer: str = "") -> Expression:
        """`pointer` names a variable that holds the tile's addresses, and in a scope how far they moved."""
        shape, other = box.offsets.shape, op.literal(int(self.choices.random() < (0.05 if self.tidy else 0.3)), dtype)
        values = self.kernel.parameters[box.tensor][self.kernel.starts[box.tensor]:]

        def compute(scope):
            offsets, mask = box.locate(scope, shape, scope[pointer] if pointer else 0)
            found = values[np.where(mask, offsets, 0)]
            return np.where(mask, found.astype(np.float64) if is_float(dtype) else found, other(scope))

        masking = f", mask={box.mask}, other={other}" if box.mask else ""
        return Expression(f"tl.load({pointer or f'{box.tensor} + {box.offsets}'}{masking})", shape, dtype, compute)

    def store(self, box: Box, value: Expression, adds: bool) -> Statement:
        def execute(scope):
            offsets, mask = box.locate(scope, value.shape)
            values = value(scope)[mask]
            if "memory" in scope:
                tensor = scope["memory"][box.tensor][self.kernel.starts[box.tensor]:]
                tensor[offsets[mask]] = values + tensor[offsets[mask]] if adds else values

        function, masking = "atomic_add" if adds else "store", f", mask={box.mask}" if box.mask else ""
        return Statement(f"tl.{function}({box.tensor} + {box.offsets}, {value}{masking})", execute)
