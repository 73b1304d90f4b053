"""Sums whose order a compiler may change, though not so that they overflow or depend on an address."""

from contextlib import nullcontext

import ml_dtypes
import numpy as np

from .interpreter import TYPES
from .model import Arrays
from .script import Script


class RunningSums(Script):
    """Each block's own sum is the same in any order: it holds a few small integers, or a pair that cancels.

    The exceptions are two equal rows of ordinary numbers, one in each program.
    """

    def write(self) -> None:
        self.dtype = dtype = self.pick("float32", "float32", "float16", "bfloat16")
        self.kind = self.pick("plain", "cancelling", "cancelling", "infinite", "amplified")
        self.trips = self.pick(3, 8, 20) if self.kind == "cancelling" else self.pick(2, 3, 5)
        self.tolerance = float(ml_dtypes.finfo(TYPES[dtype]).eps) * 2 * self.trips
        self.vary_float_options()
        self.rows, self.side = self.pick((1, 256), (1, 512), (1, 1024), (4, 128), (16, 64))
        self.programs = 2
        self.equal = np.array([self.choices.randrange(self.rows), self.rows + self.choices.randrange(self.rows)])
        if self.chance(0.8 if self.rows == 1 else 0.2):
            self.equal = self.equal[:0]
        self.pair("out", self.equal[:1], self.equal[1:])
        shape, axis = ((), 0) if self.rows == 1 else ((self.rows,), 1)
        self.line(f"r, i = tl.arange(0, {self.rows}), tl.arange(0, {self.side})")
        self.line(f"total = tl.full({shape}, {self.pick(0.0, 1.0, 1.0, 3.0)}, tl.{dtype})")
        within, row = ("i", "0") if self.rows == 1 else (f"r[:, None] * {self.side} + i[None, :]", "r")
        with self.loop(2, "for") if self.chance(0.15) else nullcontext():
            with self.loop(self.trips, *["for"] * 5, "staged", "while") as t:
                for _ in range(self.pick(1, 1, 1, 2)):
                    block = f"tl.load({self.array(self.name('x'), self.blocks(), dtype)} + ({t} * 2 + pid) * {self.rows * self.side} + {within})"
                    part = self.let("part", f"tl.sum({block}, {axis}).to(tl.{dtype})")
                    factors = self.array(self.name("factors"), self.factors(), dtype)
                    factor = self.let("factor", f"tl.load({factors} + ({t} * 2 + pid) * {self.rows} + {row if self.equal.size else self.pick(row, '0')})")
                    forms = [f"total * {factor} + {part}", f"{part} + {factor} * total", f"(total + {part}) * {factor}"]
                    self.line(f"total = {self.pick(*forms, *[f'total + {part}'] * 3 * (self.kind in ('plain', 'cancelling')))}")
        self.line(f"tl.store({self.output('out', 2 * self.rows, dtype)} + pid * {self.rows} + {row}, total)")

    def blocks(self) -> np.ndarray:
        values = np.zeros((self.trips, 2 * self.rows, self.side))
        largest = 2.0 ** (ml_dtypes.finfo(TYPES[self.dtype]).maxexp - 1)
        for row in range(2 * self.rows):
            up, down, *others = self.choices.sample(range(self.side), 5)
            size = largest / self.pick(1, 2, 4, 2**10) if self.kind == "cancelling" else largest / 2**8
            for block in values[:, row]:
                if self.kind == "amplified" or (self.kind == "cancelling" and self.chance(0.85)):
                    block[[up, down]] = size, -size
                else:
                    block[others] = self.small(3)
        values[:, self.equal] = self.numbers.normal(size=(self.trips, 1, self.side)) / 8
        return values

    def factors(self) -> np.ndarray:
        choices = {"plain": [1, 1, 0.5, 0.75, 2, -1, 0], "cancelling": [1, 1, 1, 1, 0.5], "infinite": [1, 1, -1, np.inf, -np.inf],
                   "amplified": [1, 1, 1, 2**10]}
        values = self.numbers.choice(choices[self.kind], (self.trips, 2 * self.rows)).astype(float)
        values[:, self.equal] = self.numbers.uniform(0.5, 1, (self.trips, 1))
        return values

    def magnitudes(self, results: Arrays) -> Arrays:
        """The error of a sum goes with the sum of its terms' sizes."""
        sizes = self.evaluate({name: np.abs(values) for name, values in self.memory().items()}, rounds=False)
        return {name: values.astype(np.float64) for name, values in sizes.items()}


class EqualRows(Script):
    """Rows that start at any address, of which most are equal."""

    tolerance = 1e-3

    def write(self) -> None:
        dtype, self.options["num_warps"] = self.pick("float32", "float32", "float16", "bfloat16"), self.pick(1, 2, 4)
        self.vary_float_options()
        self.height = height = self.pick(1, 1, 1, 1, 2, 4)
        side, self.programs = self.options["num_warps"] * self.pick(256, 256, 512) // height, 8 // height
        blocks = self.pick(1, 1, 2, 3)
        length = blocks * side - self.pick(0, 1, 1, 3, self.choices.randrange(side))
        pitch, start = length + self.pick(0, 0, 1, 2, 5), self.pick(0, 0, 1, 3)
        values = self.numbers.normal(size=(8, pitch)) * self.pick(1, 1, 30, np.inf, np.nan)
        equal = np.array(sorted(self.choices.sample(range(8), 6)))
        values[equal, :length] = self.numbers.normal(size=length)
        self.array("x", np.append(np.zeros(start), values), dtype, start)
        self.array("w", self.numbers.normal(size=blocks * side), dtype)
        self.axis = int(height > 1)
        self.line(f"row = pid * {height}" + (f" + tl.arange(0, {height})" if self.axis else ""))
        self.line(f"start = x + {self.spread('row')} * {self.scalar(pitch)}")
        self.line(f"i = tl.arange(0, {side})" + ("[None, :]" if self.axis else ""))
        self.add_reduction(blocks, side, self.scalar(length))
        self.line(f"tl.store({self.output('out', 8, 'float32')} + row, total)")
        self.pair("out", equal[:-1], equal[1:])

    def spread(self, value: str) -> str:
        return f"{value}[:, None]" if self.axis else value

    def add_reduction(self, blocks: int, side: int, length: str) -> None:
        shape, keeps_tile = (self.height, side) if self.axis else (side,), self.chance(0.4)
        self.line(f"total = tl.zeros({shape if keeps_tile else shape[:-1]}, tl.float32)")
        with self.loop(blocks, "for", "for", "static") if blocks > 1 else nullcontext("0") as t:
            self.line(f"at = {t} * {side} + i")
            self.line(f"v = tl.load(start + at, mask=at < {length}, other=0.0).to(tl.float32)")
            term = self.pick("v", "v", "v * v", "tl.abs(v)", "v * (at % 7)", "tl.where(at % 3 == 0, v, 0.25)",
                             "v * tl.load(w + at).to(tl.float32)", f"tl.exp(v - {self.spread(f'tl.max(v, {self.axis})')})",
                             f"tl.abs(v - {self.spread(f'tl.sum(v, {self.axis})')} / {side})")
            self.line(f"total += {term}" if keeps_tile else f"total += tl.sum({term}, {self.axis})")
        if keeps_tile:
            self.line(f"total = tl.sum(total, {self.axis})")
