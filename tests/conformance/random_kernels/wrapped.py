"""Indices that wrap at a bound, whose wrapped part is carried to where it matters, or really is dead."""

from contextlib import nullcontext

from .script import Script


class Wrapped(Script):
    def write(self) -> None:
        self.form = self.pick("vector", "vector", "rows", "columns", "product", "product")
        self.programs, self.blocks = self.pick(1, 1, 2), self.pick(2, 2, 3, 4)
        self.side, self.width = (self.pick(64, 256, 512), 1) if self.form == "vector" else (self.pick(32, 64), 32)
        if self.form == "product":
            self.options["num_warps"] = 4
        self.dtype = "float16" if self.form == "product" else self.pick("float32", "int32", "float16")
        self.rows = self.side * (self.blocks + 1)
        size = self.side * self.blocks - self.pick(0, 1, 16, *self.choices.sample(range(self.side), 3))
        size = self.pick(*[size] * 8, 5, self.side // 2)
        self.bound = self.scalar(size)
        # Rows past the bound hold other values than the wrapped ones, and the rows before the first are valid.
        self.array("x", self.small(3 * self.rows * self.width + 2 * self.rows), self.dtype, self.rows * self.width)
        self.array("w", self.small(3, self.width, self.width), self.dtype)
        self.shape = {"vector": (self.side,), "columns": (self.width, self.side)}.get(self.form, (self.side, self.width))
        self.line(f"i = tl.arange(0, {self.side})")
        self.line(f"j = tl.arange(0, {self.width})")
        self.line(f"total = tl.zeros({self.shape}, tl.float32)")
        self.line(f"last = tl.zeros({self.shape}, tl.float32)")
        self.add_loop()

    def along(self, vector: str) -> str:
        return {"vector": f"({vector})", "columns": f"({vector})[None, :]"}.get(self.form, f"({vector})[:, None]")

    def offsets(self, rows: str) -> str:
        if self.form == "columns":
            return f"j[:, None] * {self.rows} + {self.along(rows)}"
        return self.along(rows) + ("" if self.form == "vector" else f" * {self.width} + j[None, :]")

    def wrap(self, rows: str, bound: str) -> str:
        return self.pick(*[f"{rows} % {bound}"] * 6, *[f"tl.where({rows} < {bound}, {rows}, 0)"] * 5,
                         f"tl.where({rows} >= {bound}, 0, {rows})", f"tl.minimum({rows}, {bound} - 1)",
                         f"{rows}.to(tl.int64) % {bound}")

    def fetch(self, index: str) -> str:
        if self.form != "product":
            return self.let("v", f"tl.load(x + {self.offsets(index)}).to(tl.float32)")
        product = self.let("product", f"tl.zeros({self.shape}, tl.float32)")
        with self.loop(2, "for") if self.chance(0.6) else nullcontext("0") as step:
            weights = f"tl.load(w + ({step} * {self.width} + j[:, None]) * {self.width} + j[None, :])"
            self.line(f"{product} += tl.dot(tl.load(x + {step} * {self.width} + {self.offsets(index)}), {weights})")
        return product

    def add_store(self, value: str, rows: str, bound: str, slot: str) -> None:
        size = self.rows * self.width
        out = self.output(self.name("out"), self.programs * self.blocks * 2 * size + size, "float32")
        mask = self.pick(*[f"{rows} < {bound}"] * 12, f"{rows} <= {bound}", f"i < {bound}", f"{rows} - 1 < {bound}", "i >= 0")
        pointer = f"{out} + ((pid * {self.blocks} + {slot}) * 2 + 1) * {size} + {self.offsets(rows)}"
        self.line(f"tl.{self.pick('store', 'store', 'store', 'atomic_add')}({pointer}, {value}, mask={self.along(mask)})")

    def add_loop(self) -> None:
        side, last = self.side, self.blocks - 1
        motion = self.pick(*["backwards"] * 5, "round", "round", "forwards", "carried", "bound", "still", "negative")
        self.line(f"rows = {last * side} + i")
        self.line(f"index = {self.wrap('rows', self.bound)}")
        with self.loop(self.blocks, "for", "for", "for", "for", "staged", "while", "static") as t:
            rows, bound = "rows", self.bound
            block = {"backwards": f"({last} - {t})", "forwards": t, "round": f"({t} + {last} + pid) % {self.blocks}",
                     "negative": f"({last - 1} - {t})"}.get(motion)
            if block:
                rows = self.let("rows", f"{block} * {side} + i")
            if motion == "bound":
                bound = self.let("bound", f"{bound} + {t} * {self.pick(3, 16)}")
            carries_index = motion == "carried" and self.chance(0.5)
            self.add_uses(self.fetch("index" if carries_index else self.let("index", self.wrap(rows, bound))), rows, bound, t)
            if motion == "carried":
                self.line(f"rows -= {side}")
                following = self.pick(self.wrap("rows", bound), f"(index + {side}) % {bound}")
                self.line(f"index = ({following}).to(index.dtype)")
        if self.chance(0.2):
            self.add_store("total", self.let("rows", f"{self.pick(0, last, last) * side} + i"), self.bound, "0")

    def add_uses(self, value: str, rows: str, bound: str, t: str) -> None:
        axis = int(self.form == "columns")
        if self.chance(0.1):
            value = self.let("v", self.pick(f"tl.cumsum({value}, {axis})", f"{value} - tl.max({value})"))
        update = self.pick(f"total += {value}", f"total += {value}", f"total = tl.maximum(total, {value})",
                           f"total = {value} - total", f"total = {value}", "total = last")
        stores_first = self.chance(0.25)
        if stores_first:
            self.add_store("total", rows, bound, t)
        with self.pick(lambda: self.under(f"if {t} != {self.argument(self.pick(0, 2, 3))}:"), lambda: self.loop(2, "for", "while"),
                       *[nullcontext] * 5)():
            self.line(update)
        self.line(f"last = {value}")
        if not stores_first:
            self.add_store("total", rows, bound, t)
