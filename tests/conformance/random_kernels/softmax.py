"""Plain and online softmax of products, at any scale.

Scores are small integers times a power of two, so they are exact and ties are common. The programs
take overlapping ranges of positions. Some rows are the same wherever their position comes up, and
the others differ from program to program, some of them hugely.
"""

from contextlib import nullcontext

import numpy as np

from .script import Script

DEPTH = 16
LARGEST = 1e38
INFINITY = 'float("-inf")'


class Softmax(Script):
    tolerance = 0.02

    def write(self) -> None:
        self.programs, self.dtype = 2, self.pick("float16", "bfloat16")
        self.m, self.n, self.options["num_warps"] = self.pick((64, 32, 4), (64, 32, 4), (64, 64, 4), (32, 32, 2), (16, 32, 1))
        self.blocks, self.step = self.pick(1, 2, 3, 3), self.pick(0, 1, 8, self.m // 2 + 3)
        self.exp, self.log = self.pick(("tl.exp", "tl.log"), ("tl.exp2", "tl.log2"))
        self.vary_float_options()
        self.add_inputs()
        self.line(f"i, j, d = tl.arange(0, {self.m}), tl.arange(0, {self.n}), tl.arange(0, {DEPTH})")
        self.line(f"rows = pid * {self.step} + i")
        self.line(f"at = (pid * {self.m} + i[:, None]) * {DEPTH} + d[None, :]")
        self.line("queries = tl.load(q + at)")
        if self.blocks == 1:
            self.add_plain()
        else:
            self.add_online()
        self.line("tl.store(out + at, total / l[:, None])")
        self.line(f"tl.store(out_lse + pid * {self.m} + i, m + {self.log}(l))")

    def add_inputs(self) -> None:
        is_wide = self.dtype == "bfloat16"
        unit = 2.0 ** (self.pick(0, 0, 0, -80, -30, 30, 70) if is_wide else self.pick(0, 0, -8, 3))
        shared = self.small(self.m + self.step, DEPTH)
        is_shared = self.numbers.random(len(shared)) < 0.6
        q = self.small(2, self.m, DEPTH) * np.array([1, self.pick(1, 2**10, 2**30 if is_wide else 2**10)], float)[:, None, None]
        for program, first in enumerate((0, self.step)):
            chosen = is_shared[first:first + self.m]
            q[program, chosen] = shared[first:first + self.m][chosen]
        # Later blocks may hold larger scores, so that the maximum leaves one range for another.
        growth = self.pick(1, 1, 1, 2, 32) ** np.arange(self.blocks)[::self.pick(1, -1)]
        k = (self.small(self.blocks, self.n, DEPTH) * growth[:, None, None]).reshape(-1, DEPTH)
        if self.chance(0.15):
            q, k = np.abs(q), -np.abs(k)
        scores = np.abs(q @ k.T) * unit
        self.usual, self.largest = float(scores[0].max()), float(scores.max())
        if self.chance(0.15):
            q[1, ~is_shared[self.step:], 0] = self.pick(np.inf, np.nan)
        self.array("q", q * unit, self.dtype)
        self.array("k", k, self.dtype)
        self.array("v", self.small(len(k), DEPTH), self.dtype)
        positions = np.flatnonzero(is_shared[self.step:self.m]) + self.step
        for name, width in (("out", DEPTH), ("out_lse", 1)):
            self.output(name, 2 * self.m * width, "float32")
            self.pair(name, positions, positions + self.m - self.step, width)

    def ill_conditioned(self, name: str, moved: np.ndarray) -> np.ndarray:
        """A row shares its weights, so if rounding moves one element, the others stay only by chance."""
        return moved.reshape(-1, DEPTH).any(1).repeat(DEPTH) if name == "out" else moved

    def number(self, value: float) -> str:
        return self.scalar(float(np.float32(np.clip(value, -LARGEST, LARGEST))))

    def scales(self) -> list[str]:
        """One or two factors, whose product may lie outside float32 though no scaled score does."""
        peak = 2.0 ** self.pick(self.choices.uniform(0, 6), self.choices.uniform(0, 6), self.choices.uniform(6, 24),
                                self.choices.uniform(20, 36), self.choices.uniform(30, 126), self.choices.uniform(-120, 0), 127)
        scale = min(peak / self.usual, LARGEST / self.largest) * self.pick(*[1] * 8, -1, -1, 0)
        if self.chance(0.7):
            return [self.number(scale)]
        first = min(self.pick(1.44269504, 0.125, 3e-20, 7e19, 1e30), LARGEST / self.largest) * self.pick(1, 1, 1, -1)
        return [self.number(first), self.number(scale / first)]

    def masking(self, columns: str) -> str:
        keys = self.blocks * self.n
        reach = self.scalar(self.pick(0, 0, -5, self.n - 3, self.n, keys))
        hides = self.array(self.name("hides"), self.numbers.random(keys) < 0.3, "int32")
        mask = self.pick(*[f"{columns}[None, :] <= rows[:, None] + {reach}"] * 3,
                         f"{columns}[None, :] < {self.scalar(self.pick(keys, keys - 7, self.n - 7))}",
                         f"{columns}[None, :] > rows[:, None] - {reach}", f"tl.load({hides} + {columns})[None, :] == 0")
        fill = self.pick(INFINITY, INFINITY, INFINITY, "-1e4", "-1e6", "-1e9", "-1e30", "-3.4028234663852886e38")
        return self.pick(f"tl.where({mask}, x, {fill})", f"tl.where({mask}, x, {fill})", f"tl.where(~({mask}), {fill}, x)",
                         f"x + tl.where({mask}, 0.0, {fill})")

    def add_scores(self, columns: str) -> None:
        self.line(f"keys = tl.load(k + {columns}[:, None] * {DEPTH} + d[None, :])")
        self.line("x = tl.dot(queries, tl.trans(keys))")
        steps = [self.pick(f"x * {scale}", f"x * {scale}", f"{scale} * x") for scale in self.scales()]
        if self.chance(0.1):
            # Only a `tanh` that is saturated is exact enough for a huge scale.
            inner, outer = self.pick((2 / self.usual, 30.0), (2 / self.usual, 50.0), (1e7 / self.usual, 10.0 ** self.pick(3, 9, 37)))
            self.line(f"x = libdevice.tanh(x * {self.number(inner)})")
            steps = [f"x * {self.number(outer)}"]
        elif self.chance(0.05):
            steps = []
        for _ in range(self.pick(0, 0, 1, 1, 1, 2)):
            steps.insert(self.pick(len(steps), len(steps), len(steps), 0), self.masking(columns))
        for step in steps:
            self.line(f"x = {step}")

    def weighted(self, columns: str) -> str:
        return f"p.to(tl.{self.dtype}), tl.load(v + {columns}[:, None] * {DEPTH} + d[None, :])"

    def add_plain(self) -> None:
        self.add_scores("j")
        self.line("m = tl.max(x, 1)")
        self.line(f"p = {self.exp}(x - m[:, None])")
        self.line("l = tl.sum(p, 1)")
        self.line(f"total = tl.dot({self.weighted('j')})")

    def add_online(self) -> None:
        lowest = self.pick(INFINITY, INFINITY, "-1e30", "-3.4028234663852886e38")
        self.line(f"m = tl.full(({self.m},), {lowest}, tl.float32)")
        self.line(f"l = tl.full(({self.m},), {self.pick(0.0, 1.0)}, tl.float32)")
        self.line(f"total = tl.zeros(({self.m}, {DEPTH}), tl.float32)")
        with self.loop(self.blocks, *["for"] * 6, "while") as t:
            self.line(f"columns = {t} * {self.n} + j")
            with self.under(f"if {t} < {self.argument(9)}:") if self.chance(0.1) else nullcontext():
                self.add_scores("columns")
                self.line("top = tl.maximum(m, tl.max(x, 1))")
                self.line(self.pick("base = top", "base = top", f"base = tl.where(top == {INFINITY}, 0.0, top)"))
                self.line(f"p = {self.exp}(x - base[:, None])")
                self.line(f"alpha = {self.exp}(m - base)")
                self.line("l = l * alpha + tl.sum(p, 1)")
                self.line(self.pick(f"total = tl.dot({self.weighted('columns')}, total * alpha[:, None])",
                                    f"total = total * alpha[:, None] + tl.dot({self.weighted('columns')})"))
                self.line("m = top")
