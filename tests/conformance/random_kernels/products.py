"""Loops of products, with stores before, in and after them that overlap each other and the operands."""

from contextlib import nullcontext

from .script import Script

# Each program has a matrix of this size to itself in each allocation.
ROWS, PITCH = 272, 256


class Products(Script):
    """A load that feeds a dot may pass a store through another argument in a loop round both, so none depends on one."""

    def write(self) -> None:
        self.programs, self.dtype = self.pick(1, 1, 2, 4, 5), self.pick("float16", "float16", "bfloat16")
        self.m, self.n, waves = self.pick((64, 32, 4), (64, 64, 4), (64, 64, 4), (128, 32, 8), (128, 64, 8), (32, 32, 2))
        self.k = self.pick(32, 32, 64) if self.n == 32 else 32
        self.options = {"num_warps": waves, "num_stages": self.pick(1, 2, 3, 3, 3, 4)}
        self.pitch = self.scalar(PITCH)
        # Each result of a tidy kernel has an aligned argument of its own, as a bulk store needs.
        self.tidy = self.chance(0.4)
        types = {"a": self.dtype, "b": self.dtype, "c": self.pick(self.dtype, self.dtype, "float32")}
        self.groups = {name: self.add_arguments(name, dtype) for name, dtype in types.items()}
        self.add_stage("a", "b", "c")
        if self.chance(0.25):
            self.add_stage(*self.pick(("a", "b", "c"), *([("c", "b", "a"), ("a", "c", "b")] if types["c"] == self.dtype else [])))

    def add_arguments(self, name: str, dtype: str) -> list[str]:
        """The first argument, and others that mostly lie in its allocation."""
        self.array(name, self.small(self.programs * ROWS * PITCH), dtype)
        return [name, *(self.another(name) for _ in range(self.pick(0, 1, 1, 2)))]

    def another(self, root: str) -> str:
        allocation, _, dtype = self.views[root]
        if self.chance(0.2):
            return self.array(self.name("apart"), self.small(self.programs * ROWS * PITCH), dtype)
        shift = self.pick(0, 0, 0, 8, 16, 32) * PITCH + self.pick(0, 0, 0, 0, 8, 16, 16, 0 if self.tidy else 1)
        return self.view(self.name(f"{allocation}_"), allocation, shift, dtype)

    def tile(self, root: str, rows: int, columns: int, row: str = "0", column: str = "0", turned: bool = False) -> str:
        down, across = f"({row} + tl.arange(0, {rows}))[:, None]", f"({column} + tl.arange(0, {columns}))[None, :]"
        down, across = (across, down) if turned else (down, across)
        return f"{root} + pid * {ROWS * PITCH} + {down} * {self.pitch} + {across}"

    def result_tile(self, root: str, counter: str | None) -> str:
        # Another view of an operand is free to be written only outside loops.
        if self.tidy and not (counter and root in self.operands):
            root = self.another(root)
        row = self.pick("0", "0", "0", "16", self.scalar(self.pick(1, 32)))
        if counter and self.chance(0.7):
            row = f"{counter} * {self.pick(8, 16, 32)}"
        if not self.tidy and self.chance(0.15):
            root = f"({root}.to(tl.int64) + {self.scalar(32)}).to(tl.pointer_type(tl.{self.views[root][2]}))"
        return self.tile(root, self.m, self.n, row, self.pick("0", "0", "0", "16"), turned=not self.tidy and self.chance(0.15))

    def mask(self) -> str:
        rows = f"(tl.arange(0, {self.m})[:, None] < {self.scalar(self.choices.randint(1, self.m))})"
        columns = f"(tl.arange(0, {self.n})[None, :] < {self.scalar(self.pick(16, 32, 48, 21))})"
        return self.pick("", "", "", f", mask={rows}", f", mask={rows} & {columns}")

    def add_store(self, roots: list[str], total: str | None, counter: str | None) -> None:
        root, number = self.pick(*roots), self.pick(-2, -1, 1, 2, 3)
        value = f"tl.full(({self.m}, {self.n}), {number}, tl.float32)"
        if total and self.chance(0.85):
            value = self.pick(total, f"({total} + {number})", f"({total}.to(tl.int32) % 4)")
        dtype = self.views[root][2]
        if dtype == "float32" and self.chance(0.2):
            self.line(f"tl.atomic_add({self.result_tile(root, counter)}, {value}.to(tl.float32){self.mask()}, sem=\"relaxed\")")
        elif self.chance(0.1):
            self.line(f"tl.store({root} + pid * {ROWS * PITCH} + {self.pick(0, 17)} * {self.pitch} + tl.arange(0, 64), {number})")
        else:
            self.line(f"tl.store({self.result_tile(root, counter)}, {value}.to(tl.{dtype}){self.mask()})")

    def add_residual(self, roots: list[str], total: str, counter: str | None) -> None:
        self.line(f"{total} += tl.load({self.result_tile(self.pick(*roots), counter)}).to(tl.float32)")

    def add_product(self, lhs: str, rhs: str, total: str, results: list[str]) -> None:
        carries, turned = self.chance(0.4), self.chance(0.3)
        if carries:
            left = self.let("p", self.tile(lhs, self.m, self.k))
            right = self.let("p", self.tile(rhs, self.k, self.n, turned=turned))
        kind = self.pick(*["for"] * 8, "staged", "while")
        side = kind != "staged" and self.chance(0.15) and self.let("side", f"tl.zeros(({self.m}, {self.n}), tl.float32)")
        with self.loop(self.pick(1, 2, 3) if self.k == 64 else self.pick(2, 3, 4, 5), kind) as counter:
            if not carries:
                left = self.tile(lhs, self.m, self.k, column=f"{counter} * {self.k}")
                right = self.tile(rhs, self.k, self.n, row=f"{counter} * {self.k}", turned=turned)
            a, b = self.let("v", f"tl.load({left})"), self.let("v", f"tl.load({right})")
            self.line(self.pick(f"{total} = tl.dot({a}, {b}, {total})", f"{total} += tl.dot({a}, {b})"))
            if self.chance(0.15):
                self.add_store(results, total, counter)
            if side:
                self.line(f"{side} += tl.load({self.result_tile(self.pick(*results), counter)}).to(tl.float32)")
            if self.chance(0.08):
                following = self.tile(lhs, self.m, self.k, column=f"({counter} + 1) * {self.k}")
                self.line(f"tl.store({following}, (({a}.to(tl.int32) + 1) % 3).to(tl.{self.dtype}))")
            if carries:
                self.line(f"{left} += {self.k}")
                self.line(f"{right} += {self.k}" + ("" if turned else f" * {self.pitch}"))
        if side:
            self.line(f"{total} += {side}")

    def add_stage(self, left: str, right: str, result: str) -> None:
        lhs, rhs, results = self.pick(*self.groups[left]), self.pick(*self.groups[right]), self.groups[result]
        self.operands = operands = self.groups[left] + self.groups[right]
        for _ in range(self.pick(0, 0, 1, 1, 2)):
            self.add_store(self.pick(results, results, operands), None, None)
        with self.loop(self.pick(2, 3), "for", "for", "while") if self.chance(0.25) else nullcontext() as counter:
            total = self.let("total", f"tl.zeros(({self.m}, {self.n}), tl.float32)")
            if not counter and self.chance(0.15):
                self.add_residual(results, total, counter)
            self.add_product(lhs, rhs, total, results)
            for _ in range(self.pick(1, 2, 2, 3)):
                if self.chance(0.25):
                    self.add_residual(results, total, counter)
                self.add_store(results if self.chance(0.85) else [lhs, rhs] if counter else operands, total, counter)
