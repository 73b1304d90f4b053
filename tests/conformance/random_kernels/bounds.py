"""Masks whose starts and bounds lie near the ends of their types. Only masks wrap, never addresses."""

from contextlib import nullcontext

import numpy as np

from .interpreter import type_of_argument
from .script import Script


class Bounds(Script):
    def write(self) -> None:
        self.programs = self.pick(1, 1, 2, 3)
        self.pick(self.write_vector, self.write_vector, self.write_matrix, self.write_product)()

    def near(self, anchor: int, side: int, dtype: str) -> int:
        """A value of the type, about a tile away from `anchor` at most, modulo the type's range."""
        limits = np.iinfo(dtype)
        distance = self.pick(0, 0, 1, 2, 16, side // 2, side - 1, side, side + 1, self.choices.randrange(2 * side))
        return (anchor + self.pick(distance, -distance, -distance) - limits.min) % 2**limits.bits + limits.min

    def anchor(self, dtype: str) -> int:
        limits = np.iinfo(dtype)
        return self.pick(0, limits.max, limits.max, limits.max + 1, *([2**31, -2**31, 2**32] if limits.bits == 64 else []))

    def typed(self, value: int, dtype: str) -> str:
        kind = self.pick("argument", "argument", "argument", "constant", "loaded")
        if kind == "constant" or value == 1:
            return f"tl.full((), {value}, tl.{dtype})"
        if kind == "loaded":
            return f"tl.load({self.array(self.name('limit'), np.array([value], dtype), dtype)})"
        return self.argument(value) + ("" if type_of_argument(value) == dtype else f".to(tl.{dtype})")

    def comparison(self, i: str, side: int, moved: str | None) -> str:
        """Compares the positions `i` of a tile, which has `moved` by a scalar."""
        dtype = self.pick("int32", "int32", "int32", "int32", "int64", "int64", "int64", "uint32", "uint64")
        other = dtype if self.chance(0.8) else self.pick("int32", "int64")
        anchor = self.anchor(dtype)
        start = self.typed(self.near(anchor, side, dtype), dtype)
        bound = self.typed(self.near(anchor if self.chance(0.5) else self.anchor(other), side, other), other)
        if moved:
            start = f"({start} + {moved})"
        wide = f"{i}.to(tl.{dtype})"
        left, right = self.pick(
            *[(f"{start} + {wide}", bound)] * 4, (f"{i} + {start}", bound), (wide, bound), (i, bound), (wide, f"{bound} - {start}"),
            (f"({start} + {i}).to(tl.int64)", bound), (f"{start}.to(tl.int64) + {i}", bound),
            (f"({start} + {i}).to(tl.int32)", bound), (f"({start} + {i}).to(tl.uint32)", bound), (f"{start} - {i}", bound),
            (f"{start} + {i} * {self.pick(2, 3, 2**24)}", bound), (f"{start} + {i} + {self.pick(1, side)}", bound),
            (f"{start} + {i}", f"{bound} {self.pick('+', '-')} 1"), (f"{start} + {i} - {bound}", "0"))
        return self.compared(left, right)

    def compared(self, left: str, right: str) -> str:
        symbol = self.pick("<", "<", "<", "<=", "<=", ">", ">=")
        if self.chance(0.25):
            left, right, symbol = right, left, symbol.translate(str.maketrans("<>", "><"))
        return f"{self.pick(*[''] * 9, '~')}({left} {symbol} {right})"

    def mask(self, *axes: tuple[str, int, str | None]) -> str:
        chosen = [self.pick(*axes) for _ in range(self.pick(1, 1, 1, 2))]
        return self.let("mask", self.pick(" & ", " & ", " & ", " | ").join(self.comparison(*axis) for axis in chosen))

    def add_copies(self, offsets: str, size: int, axes: list[tuple[str, int]]) -> None:
        dtype, trips = self.pick("float32", "float16", "int32"), self.pick(1, 1, 2, 3)
        self.array("x", self.numbers.integers(1, 50, trips * size + 1), dtype, self.pick(0, 0, 1))
        (i, side), kind = self.pick(*axes), self.pick("int32", "int64")
        anchor = self.anchor(kind)
        carried = self.let("at", f"{self.typed(self.near(anchor - side, side, kind), kind)} + {i}")
        with self.loop(trips, "for", "for", "staged", "while") if trips > 1 else nullcontext("0") as t:
            self.line(f"{carried} += {self.scalar(self.pick(side, side // 2))}")
            for _ in range(self.pick(2, 3)):
                out = self.output(self.name("out"), self.programs * trips * size, dtype)
                mask = self.mask(*((i, side, self.pick(None, f"pid * {side}", f"{t} * {side}")) for i, side in axes))
                if self.chance(0.15):
                    mask = self.let("mask", self.compared(carried, self.typed(self.near(anchor, side, kind), kind)))
                source, target = f"x + {t} * {size} + {offsets}", f"{out} + (pid * {trips} + {t}) * {size} + {offsets}"
                self.line(self.pick(f"tl.store({target}, tl.load({source}, mask={mask}, other={self.pick(0, -1)}))",
                                    f"tl.store({target}, tl.load({source}, mask={mask}, other=0))",
                                    f"tl.store({target}, tl.load({source}), mask={mask})",
                                    f"tl.store({target}, tl.sum(tl.load({source}, mask={mask}, other=0).to(tl.int32)) % 1000)",
                                    f"tl.store({target}, tl.where({mask}, tl.load({source}), -1))"))

    def write_vector(self) -> None:
        side = min(self.pick(64, 256, 1024), 256 * self.options["num_warps"])
        self.line(f"i = tl.arange(0, {side})")
        self.add_copies("i", side, [("i", side)])

    def write_matrix(self) -> None:
        rows, columns = self.pick((4, 64), (16, 32), (32, 16))
        self.line(f"i, j = tl.arange(0, {rows})[:, None], tl.arange(0, {columns})[None, :]")
        self.add_copies(f"i * {columns} + j", rows * columns, [("i", rows), ("j", columns)])

    def write_product(self) -> None:
        """Masks become the boxes of bulk copies, the bits of a word, and branches round a select."""
        self.options["num_warps"], trips = 4, self.pick(2, 3)
        self.array("a", self.small(trips, 64, 32), "float16")
        self.array("b", self.small(trips, 32, 64), "float16")
        self.output("out", self.programs * 64 * 64, "float32")
        self.line("i, j = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]")
        self.line("k = tl.arange(0, 32)")
        self.line("total = tl.zeros((64, 64), tl.float32)")
        rows, columns = ("i", 64, self.pick(None, "pid * 64")), ("j", 64, None)

        def masking(suffix, *axes):
            return f", mask={self.mask(*axes)}{suffix}" if self.chance(0.4) else ""

        with self.loop(trips, "for") as t:
            left = masking(", other=0.0", rows, rows, ("k[None, :]", 32, f"{t} * 32"))
            right = masking(", other=0.0", ("k[:, None]", 32, f"{t} * 32"))
            self.line(f"s = tl.dot(tl.load(a + ({t} * 64 + i) * 32 + k[None, :]{left}), tl.load(b + ({t} * 32 + k[:, None]) * 64 + j{right}))")
            if self.chance(0.7):
                mask = self.mask(rows, ("j", 64, f"{t} * 64"), ("j", 64, f"{t} * 64"), ("(j - i)", 64, f"{t} * 64"))
                self.line(self.pick(f"s = tl.where({mask}, s, -5.0)", f"s = s + tl.where({mask}, 0.0, -500.0)"))
            self.line("total += s")
        self.line(f"tl.store(out + (pid * 64 + i) * 64 + j, total{masking('', rows, rows, columns)})")
