"""A kernel that is written as plain text, and evaluated by the interpreter."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from .interpreter import TYPES, interpret
from .model import Arrays, Expectation, Kernel, Statement


class Script(Kernel):
    """A family of kernels is a subclass whose `write` makes one of them."""

    # The error allowed in a float, relative to its `magnitudes`. With none, every result is exact.
    tolerance = 0.0

    def __init__(self, choices: random.Random) -> None:
        super().__init__(1, {"num_warps": choices.choice([1, 2, 4, 4, 4, 8]), "num_stages": choices.choice([1, 2, 3, 3, 4])})
        self.choices, self.numbers = choices, np.random.default_rng(choices.getrandbits(32))
        self.block = self.body
        self.allocations: Arrays = {}
        # For each pointer argument: its allocation, its first element there, and its own type.
        self.views: dict[str, tuple[str, int, str]] = {}
        # Allocations whose final contents mean nothing.
        self.scratch: set[str] = set()
        self.names = 0
        self.write()

    def write(self) -> None:
        raise NotImplementedError

    # Writing

    def chance(self, probability: float) -> bool:
        return self.choices.random() < probability

    def pick(self, *alternatives: object) -> object:
        return self.choices.choice(alternatives)

    def name(self, prefix: str) -> str:
        self.names += 1
        return f"{prefix}{self.names}"

    def line(self, text: str, optional: bool = True) -> None:
        """A reduction may drop an optional line, but only of an exact kernel: it would void a tolerance."""
        self.block.append(Statement(text, None, optional=optional and not self.tolerance))

    def let(self, prefix: str, text: str) -> str:
        name = self.name(prefix)
        self.line(f"{name} = {text}")
        return name

    @contextmanager
    def under(self, header: str) -> Iterator[None]:
        self.line(header)
        outer, self.block = self.block, self.block[-1].body
        yield
        self.block = outer

    @contextmanager
    def loop(self, trips: int, *kinds: str) -> Iterator[str]:
        """Counts from 0 to `trips`, in one of the given spellings."""
        kind, counter = self.pick(*kinds), self.name("t")
        if kind == "while":
            self.line(f"{counter} = 0", optional=False)
        header = {"for": f"for {counter} in range({self.scalar(trips)}):",
                  "while": f"while {counter} < {self.scalar(trips)}:",
                  "static": f"for {counter} in tl.static_range({trips}):",
                  "staged": f"for {counter} in tl.range(0, {self.scalar(trips)}, num_stages={self.pick(2, 3, 4)}):"}
        with self.under(header[kind]):
            yield counter
            if kind == "while":
                self.line(f"{counter} += 1", optional=False)

    def argument(self, value: float) -> str:
        name = self.name("n")
        self.parameters[name] = value
        return name

    def scalar(self, value: float) -> str:
        """A number that the compiler may or may not know."""
        return self.argument(value) if self.chance(0.65) else f"({value!r})" if value < 0 else repr(value)

    def array(self, name: str, values: object, dtype: str, start: int = 0) -> str:
        """A new allocation, which the kernel gets from element `start` on."""
        self.allocations[name] = np.asarray(values).astype(TYPES[dtype]).ravel().copy()
        return self.view(name, name, start, dtype)

    def view(self, name: str, allocation: str, start: int, dtype: str) -> str:
        self.views[name], self.parameters[name] = (allocation, start, dtype), self.allocations[allocation]
        return name

    def output(self, name: str, size: int, dtype: str) -> str:
        return self.array(name, np.full(size, 77), dtype)

    def small(self, *shape: int) -> np.ndarray:
        return self.numbers.integers(-3, 4, shape, np.int8)

    def pair(self, name: str, these: np.ndarray, those: np.ndarray, width: int = 1) -> None:
        """These rows of an allocation must hold the same bits as those."""
        self.twins.append((name, *((rows[:, None] * width + np.arange(width)).ravel() for rows in (these, those))))

    def vary_float_options(self) -> None:
        for option in ("reassociate", "enable_fp_fusion"):
            if self.chance(0.1):
                self.options[option] = False

    # Evaluating

    def memory(self) -> Arrays:
        return {name: values.copy() for name, values in self.allocations.items()}

    def arguments(self, memory: Arrays) -> list[object]:
        def view(allocation, start, dtype):
            return memory[allocation][start:].view(TYPES[dtype])

        return [view(*self.views[name]) if name in self.views else self.parameters[name] for name in self.used()]

    def describe(self, name: str) -> str:
        if name not in self.views:
            return super().describe(name)
        allocation, start, dtype = self.views[name]
        return f"{allocation}[{start}:{self.allocations[allocation].size}] as {dtype}"

    def evaluate(self, memory: Arrays, rounds: bool = True) -> Arrays:
        interpret(self.function(), self.programs, self.arguments(memory), list(memory.values()), not self.tolerance, rounds)
        return {name: values for name, values in memory.items() if name not in self.scratch}

    def magnitudes(self, results: Arrays) -> Arrays:
        return {name: 1 + np.abs(values.astype(np.float64)) for name, values in results.items()}

    def ill_conditioned(self, name: str, moved: np.ndarray) -> np.ndarray:
        """The elements that rounding could move, given those that it did move."""
        return moved

    def expected(self) -> dict[str, Expectation]:
        """A result that changes when nothing is rounded is ill-conditioned, and need only stay finite."""
        results = self.evaluate(self.memory())
        expected = {name: Expectation(values) for name, values in results.items()}
        if not self.tolerance:
            return expected
        unrounded, magnitudes = self.evaluate(self.memory(), rounds=False), self.magnitudes(results)
        for name in results:
            if name.startswith("out"):
                values, other = results[name].astype(np.float64), unrounded[name].astype(np.float64)
                errors = np.nan_to_num(self.tolerance * magnitudes[name], nan=np.inf, posinf=np.inf)
                with np.errstate(invalid="ignore"):
                    errors[self.ill_conditioned(name, ~(np.abs(values - other) <= errors / 4))] = np.inf
                expected[name] = Expectation(np.where(np.isinf(values) & (values != other), np.nan, values), errors)
        return expected
