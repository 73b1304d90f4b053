"""Builds a kernel one statement at a time, evaluating each to see that it stays exact."""

import math
import random
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count

from . import operations as op
from .memory import Box, Counter, Memory
from .model import DTYPES, Expression, Inexact, Kernel, Scope, Shape, Statement, assignment, execute, is_float, variable

MAX_ELEMENTS = 4096
NUMBERS = [name for name in DTYPES if name != "int1" and "float8" not in name] + ["float32", "float32", "float16", "bfloat16", "int32"]
FACTORS = ["float16"] * 4 + ["bfloat16"] * 3 + ["float32", "float32", "int8", "int8", "float64", "float8e4nv", "float8e5"]


@dataclass
class Loop:
    counter: Counter
    depth: int
    # Pointers that are set before the loop and advanced at its end.
    pointers: dict[str, Box] = field(default_factory=dict)


class Generator:
    def __init__(self, seed: int) -> None:
        self.choices = choices = random.Random(seed)
        # Every other kernel is mostly loops of large products, which have transforms of their own.
        self.tidy = seed % 2 == 1
        waves = choices.choice([4, 4, 8, 8, 16] if self.tidy else [1, 2, 4, 4, 8, 16])
        self.kernel = Kernel(choices.choice([1, 2, 3, 5, 8]), {"num_warps": waves, "num_stages": choices.choice([1, 2, 2, 3, 3, 4])})
        self.memory = Memory(self.kernel, choices, self.tidy)
        self.program = Counter(variable("pid"), self.kernel.programs)
        self.names = count()
        self.block = self.kernel.body
        self.variables: list[Expression] = []
        self.loops: list[Loop] = []
        self.scopes: list[Scope] = [{"pid": program} for program in range(self.kernel.programs)]
        self.depth = 0

    def chance(self, probability: float) -> bool:
        return self.choices.random() < probability

    def emit(self, statement: Statement) -> None:
        scopes = [dict(scope) for scope in self.scopes]
        for scope in scopes:
            statement.execute(scope)
        self.scopes = scopes
        self.block.append(statement)

    def define(self, value: Expression) -> Expression:
        name = f"v{next(self.names)}"
        self.emit(assignment(name, value))
        self.variables.append(variable(name, value.shape, value.dtype))
        return self.variables[-1]

    # Operands

    def shape(self, elements: int = 0) -> Shape:
        bits = int(math.log2(elements)) if elements else self.choices.randint(1, 12)
        cuts = sorted(self.choices.randint(0, bits) for _ in range(self.choices.choice([0, 1, 1, 1, 2])))
        return tuple(2 ** (end - start) for start, end in zip([0, *cuts], [*cuts, bits]))

    def recent(self, fits: Callable[[Expression], bool]) -> Expression | None:
        found = [x for x in self.variables if fits(x)]
        return found[-1 - min(int(self.choices.expovariate(0.6)), len(found) - 1)] if found else None

    def tile(self) -> Expression:
        x = self.recent(lambda x: bool(x.shape)) or self.load(self.shape(), self.choices.choice(NUMBERS))
        return x if x.dtype in NUMBERS else op.cast(x, "int32" if x.dtype == "int1" else "float16")

    def operand(self, shape: Shape, dtype: str) -> Expression:
        """A value that broadcasts to the shape."""
        def fits(x):
            return len(x.shape) in (0, len(shape)) and all(a in (1, b) for a, b in zip(x.shape, shape))

        if self.chance(0.75) and (x := self.recent(fits)):
            return op.cast(x, dtype)
        if shape and self.chance(0.2):
            return op.cast(self.index(shape), dtype)
        return self.load(tuple(1 if self.chance(0.15) else side for side in shape), dtype)

    def whole(self, shape: Shape, dtype: str) -> Expression:
        return op.broadcast(self.operand(shape, dtype), shape)

    def index(self, shape: Shape) -> Expression:
        """Arithmetic on ranges, of which the compiler's analyses know something."""
        x = op.arange(shape, self.choices.randrange(len(shape)))
        for _ in range(self.choices.randrange(4)):
            symbol = self.choices.choice(["+", "+", "-", "*", "//", "%", "&", "^", ">>", "<<"])
            other = self.memory.scalar(self.choices.choice([1, 2, 3] if symbol in "<<>>" else [1, 2, 3, 4, 7, 8, 16, 48]))
            if symbol in "+-" and self.chance(0.6):
                moving = self.choices.choice([op.arange(shape, self.choices.randrange(len(shape))), self.counter().value])
                other = op.binary(moving, "*", other)
            x = op.binary(x, symbol, other)
        return x

    def counter(self) -> Counter:
        return self.choices.choice([self.program, *(loop.counter for loop in self.loops)])

    def condition(self, shape: Shape) -> Expression:
        if shape and self.chance(0.4):
            a, b = self.index(shape), self.choices.choice([self.index(shape), self.memory.scalar(self.choices.randrange(40))])
        elif not shape and self.chance(0.6):
            a, b = self.counter().value, self.memory.scalar(self.choices.randrange(3))
        else:
            a, b = self.operand(shape, "int32"), op.literal(self.choices.randint(-1, 2))
        return op.binary(a, self.choices.choice(list(op.COMPARISONS)), b)

    def load(self, shape: Shape, dtype: str, along: int | None = None) -> Expression:
        """In a loop the tile moves, by preference `along` an axis."""
        if not shape:
            counter = self.counter()
            return self.define(self.memory.load(Box(self.memory.allocate(counter.limit, dtype, True, False), counter.value, None), dtype))
        across = self.choices.randrange(len(shape)) if along is None else 2 * len(shape) - 3 - along
        counters = {across: self.program} if self.chance(0.7) else {}
        loop = self.loops[-1] if self.loops and self.chance(0.85) else None
        if loop:
            counters[self.choices.randrange(len(shape)) if along is None else along] = loop.counter
        advances = loop and loop.depth == self.depth and self.chance(0.5)
        box = self.memory.box(shape, dtype, counters, carried=loop.counter if advances else None)
        if not box.step:
            return self.define(self.memory.load(box, dtype))
        pointer = f"p{next(self.names)}"
        loop.pointers[pointer] = box
        for scope in self.scopes:
            scope[pointer] = 0
        return self.define(self.memory.load(box, dtype, pointer))

    # Statements

    def add_load(self) -> None:
        self.load(self.shape(), self.choices.choice(list(DTYPES)))

    def add_lookup(self) -> None:
        dtype, size = self.choices.choice(NUMBERS), self.choices.choice([48, 64, 100, 1024])
        index = self.index(self.shape()) if self.chance(0.6) else op.cast(self.tile(), "int32")
        mask = op.binary(op.binary(index, ">", -1), "&", op.binary(index, "<", self.memory.scalar(size)))
        if self.chance(0.4):
            index, mask = op.binary(op.binary(index, "&", 0xFFFFF), "%", self.memory.scalar(size)), None
        self.define(self.memory.load(Box(self.memory.allocate(size, dtype, self.chance(0.8), False), index, mask), dtype))

    def add_arithmetic(self) -> None:
        x = self.tile()
        if self.chance(0.25):
            x = op.cast(x, self.choices.choice(NUMBERS))
        shape = tuple(self.choices.choice([1, 4, 16]) if side == 1 and math.prod(x.shape) <= 64 else side for side in x.shape)
        y = self.operand(shape, x.dtype)
        name = self.choices.choice(["+", "-", "*", "maximum", "minimum", "where", "where", "compare",
                                    *(["+"] if is_float(x.dtype) else ["&", "|", "^", "<<", ">>", "//", "%"])])
        if name in ("<<", ">>", "//", "%"):
            y = op.binary(op.binary(y, "&", 3), "+", 1)
        self.define(op.where(self.condition(shape), x, y) if name == "where"
                    else op.binary(x, self.choices.choice(list(op.COMPARISONS)), y) if name == "compare"
                    else op.extremum(name, x, y) if name.isalpha() else op.binary(x, name, y))

    def add_reduction(self) -> None:
        x = self.tile()
        if self.chance(0.2):
            x = self.load((self.choices.choice([512, 2048, MAX_ELEMENTS]),), self.choices.choice(["float32", "int32", "int16"]))
            x = op.where(self.condition(x.shape), x, op.cast(op.binary(self.index(x.shape), "&", 3), x.dtype))
        name = self.choices.choice(["sum", "sum", "sum", "max", "min", "argmax", "argmin", "max" if is_float(x.dtype) else "xor_sum"])
        axis = None if self.chance(0.1) and "arg" not in name else self.choices.randrange(len(x.shape))
        keep = self.chance(0.5)
        result = self.define(op.reduce(name, x, axis, keep))
        if self.chance(0.5):
            back = op.expand(result, axis) if result.shape and not keep else result
            self.define(op.binary(x, "-", op.cast(back, x.dtype)))

    def add_scan(self) -> None:
        x = self.tile()
        self.define(op.cumsum(x, self.choices.randrange(len(x.shape)), self.chance(0.3)))

    def add_movement(self) -> None:
        x = self.recent(lambda x: bool(x.shape) and "float8" not in x.dtype) or self.tile()
        rank, elements, axis = len(x.shape), math.prod(x.shape), self.choices.randrange(len(x.shape))
        kind = self.choices.choice(["permute"] * 4 + ["reshape"] * 3 + ["expand", "join", "split", "gather", "flip", "sort"])
        if kind == "permute" and rank > 1:
            self.define(op.permute(x, [1, 0] if rank == 2 else self.choices.sample(range(rank), rank)))
        elif kind == "expand" and rank < 3:
            self.define(op.expand(x, self.choices.randint(0, rank)))
        elif kind == "join" and elements < MAX_ELEMENTS and rank < 4:
            self.define(op.join(x, self.whole(x.shape, x.dtype)))
        elif kind == "split" and x.shape[-1] > 1:
            self.define(op.half_of(op.reshape(x, (*x.shape[:-1], x.shape[-1] // 2, 2)), self.choices.randrange(2)))
        elif kind == "gather" and x.dtype != "int1":
            self.define(op.gather(x, op.binary(self.whole(x.shape, "int32"), "&", x.shape[axis] - 1), axis))
        elif kind in ("flip", "sort") and elements <= 256 and x.dtype != "int1" and min(x.shape) > 1:
            self.define(op.flip(x, axis) if kind == "flip" else op.sort(x, self.chance(0.5)))
        else:
            self.define(op.reshape(x, self.shape(elements)))

    def add_round_trip(self) -> None:
        """A program reads back what it has just stored, with other threads."""
        x = self.define(self.tile())
        size = math.prod(x.shape)
        scratch = self.memory.allocate(size * self.program.limit, x.dtype, True, True)
        start, position = op.binary(self.program.value, "*", size), op.arange((size,), 0)
        store = self.memory.store(Box(scratch, op.binary(start, "+", position), None), op.reshape(x, (size,)), False)
        store.optional = False
        self.emit(store)
        self.define(Expression(f"tl.load({scratch} + {start} + {size - 1} - {position})", (size,), x.dtype,
                               lambda scope: x(scope).ravel()[::-1]))

    def add_return(self) -> None:
        condition, body = self.condition(()), [Statement("return", lambda scope: scope.update(returned=True))]
        self.block.append(Statement(f"if {condition}:", lambda scope: execute(body if condition(scope) else [], scope), body))

    def unpacked(self, shape: Shape, dtype: str, depth_axis: int) -> Expression:
        """Two or eight four-bit weights in each element of memory."""
        packed, run = self.choices.choice([("int32", 8), ("uint8", 2)])
        counter = self.counter()
        depth = op.binary(op.binary(counter.value, "*", shape[depth_axis]), "+", op.arange(shape, depth_axis))
        offsets = op.binary(op.binary(op.binary(depth, "//", run), "*", self.memory.scalar(shape[1 - depth_axis])), "+",
                            op.arange(shape, 1 - depth_axis))
        tensor = self.memory.allocate(counter.limit * math.prod(shape) // run, packed, True, False)
        words = self.kernel.parameters[tensor]
        words[:] = self.memory.numbers.integers(0, 2**32, words.size).astype(words.dtype)
        words = op.cast(self.define(self.memory.load(Box(tensor, offsets, None), packed)), "int32")
        nibbles = op.binary(op.binary(words, ">>", op.binary(op.binary(depth, "%", run), "*", 4)), "&", 15)
        return op.cast(self.define(op.binary(nibbles, "-", 8)), dtype)

    def factor(self, shape: Shape, dtype: str, depth_axis: int) -> Expression:
        if self.chance(0.2):
            return self.whole(shape, dtype)
        if len(shape) == 2 and self.chance(0.08):
            return self.unpacked(shape, dtype, depth_axis)
        if len(shape) == 2 and self.chance(0.25):
            return op.permute(self.load(shape[::-1], dtype, 1 - depth_axis), [1, 0])
        return op.cast(self.load(shape, "int8" if self.chance(0.1) else dtype, depth_axis), dtype)

    def product(self, shape: Shape, dtype: str, accumulator: Expression | None, lhs: Expression | None = None) -> Expression:
        *batch, m, n = shape
        k = lhs.shape[-1] if lhs else self.choices.choice([32, 64] if "8" in dtype else [16, 32, 64])
        a = op.cast(lhs, dtype) if lhs else self.factor((*batch, m, k), dtype, len(batch) + 1)
        b = self.factor((*batch, k, n), dtype, len(batch))
        # Float32 and float64 products may become one multiply-add for each term.
        if dtype in ("float32", "float64") and math.prod(shape) * k > 2**11 * 32 * self.kernel.options["num_warps"]:
            raise Inexact
        return op.dot(a, b, accumulator, self.choices.choice(["tf32", "tf32", "ieee"]))

    def product_shape(self) -> Shape:
        if self.tidy and self.chance(0.85):
            return self.choices.choice([(64, 32), (64, 64), (64, 64), (128, 32), (128, 64), (64, 128)])
        if self.chance(0.1):
            return 2, self.choices.choice([16, 32]), self.choices.choice([16, 32])
        large = [128] if self.kernel.options["num_warps"] >= 4 else []
        return self.choices.choice([4, 16, 32, 64, 64, *large]), self.choices.choice([8, 16, 32, 64, 64])

    def add_dot(self) -> None:
        dtype, shape = self.choices.choice(FACTORS), self.product_shape()
        lhs = self.recent(lambda x: len(x.shape) == 2 and x.shape[0] <= 128 and 32 <= x.shape[1] <= 128) if self.chance(0.6) else None
        if lhs:
            shape = lhs.shape[0], shape[-1]
        self.define(self.product(shape, dtype, self.whole(shape, op.sum_type(dtype)) if self.chance(0.3) else None, lhs))

    def add_store(self, x: Expression | None = None) -> None:
        x = x or self.recent(lambda x: True) or self.tile()
        slot = self.program
        for loop in self.loops:
            slot = Counter(op.binary(op.binary(slot.value, "*", loop.counter.limit), "+", loop.counter.value),
                           slot.limit * loop.counter.limit)
        if self.chance(0.25) or "float8" in x.dtype:
            x = op.cast(x, self.choices.choice(NUMBERS))
        adds = x.dtype == "int32" and self.chance(0.2)
        if x.shape:
            counters = {} if adds else {self.choices.randrange(len(x.shape)): slot}
            box = self.memory.box(x.shape, x.dtype, counters, is_output=True)
        else:
            box = Box(self.memory.allocate(slot.limit, x.dtype, True, True), slot.value, None)
        self.emit(self.memory.store(box, x, adds))

    # Control flow

    @contextmanager
    def nested(self, **values: int) -> Iterator[list[Statement]]:
        """Collects a body, which is tried as if it ran once."""
        saved = self.block, self.variables, self.scopes, self.loops
        self.block, self.variables, self.loops = [], list(self.variables), list(self.loops)
        self.scopes = [scope | values for scope in self.scopes]
        self.depth += 1
        try:
            yield self.block
        finally:
            self.block, self.variables, self.scopes, self.loops = saved
            self.depth -= 1

    def factor_type(self, x: Expression) -> str | None:
        """The operands' type, if products are to be added to `x`."""
        dtype = self.choices.choice(FACTORS)
        fits = len(x.shape) == 2 and 8 <= min(x.shape) and max(x.shape) <= 128 and x.dtype == op.sum_type(dtype)
        return dtype if fits else None

    def advance(self, x: Expression, dtype: str | None) -> None:
        if dtype:
            self.accumulate(x, dtype)
        else:
            self.fill(self.choices.randrange(3))
            self.update(x)

    def update(self, x: Expression) -> None:
        y = self.operand(x.shape, x.dtype)
        if is_float(x.dtype) and len(x.shape) < 2 and math.prod(x.shape) <= 128 and self.chance(0.7):
            wide = self.recent(lambda it: it.shape[:-1] == x.shape and len(it.shape) > len(x.shape)) or self.load((*x.shape, 32), x.dtype)
            decayed = op.binary(x, "*", op.cast(self.condition(x.shape), x.dtype)) if self.chance(0.5) else x
            self.emit(assignment(x.text, op.binary(decayed, "+", op.reduce("sum", op.cast(wide, x.dtype), len(x.shape), False))))
            return
        value = self.choices.choice([op.binary(x, "+", y), op.binary(y, "-", x), op.extremum("maximum", x, y), op.broadcast(y, x.shape)])
        self.emit(assignment(x.text, value))

    def add_branch(self) -> None:
        x, condition = self.define(self.tile()), self.condition(())
        dtype = self.factor_type(x)
        arms = []
        for _ in range(self.choices.randint(1, 2)):
            with self.nested() as body:
                self.advance(x, dtype)
            arms.append(body)
        self.emit(Statement(f"if {condition}:", lambda scope: execute(arms[0] if condition(scope) else sum(arms[1:], []), scope),
                            arms[0], optional=len(arms) == 1))
        if len(arms) == 2:
            self.block.append(Statement("else:", lambda scope: None, arms[1], optional=False))

    def accumulate(self, x: Expression, dtype: str) -> None:
        """A product into `x`, whose left factor may come from another product, as in attention."""
        lhs = None
        if self.chance(0.4):
            scores = self.define(self.product((*x.shape[:-1], self.choices.choice([32, 64])), dtype, None))
            lhs = self.define(op.binary(scores, "*", op.cast(self.define(op.full((), self.choices.choice([2, 1, 0, -1]), "int32")), scores.dtype)))
            if self.chance(0.7):
                lhs = self.define(op.where(self.condition(scores.shape), lhs, op.full(scores.shape, -9, scores.dtype)))
            if self.chance(0.7):
                lhs = op.binary(lhs, "-", op.expand(self.define(op.reduce("max", lhs, len(x.shape) - 1, False)), len(x.shape) - 1))
            lhs = self.define(op.extremum("maximum", op.extremum("minimum", lhs, op.full((), 8, lhs.dtype)), op.full((), -8, lhs.dtype)))
        self.fill(self.choices.choice([0, 0, 0, 1, 2]))
        if self.chance(0.2):
            self.update(x)
        fused = self.chance(0.6)
        product = self.product(x.shape, dtype, x if fused else None, lhs)
        self.emit(assignment(x.text, product if fused else op.binary(x, "+", product)))
        if self.chance(0.15):
            self.accumulate(x, dtype)

    def add_loop(self) -> None:
        dtype = self.choices.choice(FACTORS) if self.chance(0.9 if self.tidy else 0.3) else None
        x = self.define(op.full(self.product_shape(), 0, op.sum_type(dtype)) if dtype else self.tile())
        if dtype and self.chance(0.3):
            x = self.define(self.whole(x.shape, x.dtype))
        second = self.define(op.full(self.choices.choice([x.shape, x.shape[:-1]]), 1, x.dtype)) if self.chance(0.35) else None
        limit, name = self.choices.choice([1, 2, 3, 5, 7]), f"i{next(self.names)}"
        trips = op.binary(self.program.value, "%", limit + 1) if self.chance(0.25) else self.memory.scalar(limit)
        loop = Loop(Counter(variable(name), limit), self.depth + 1)
        with self.nested(**{name: 0}) as body:
            self.loops.append(loop)
            self.advance(x, dtype)
            if second:
                self.advance(second, dtype if second.shape == x.shape else None)
        for pointer, box in loop.pointers.items():
            self.emit(Statement(f"{pointer} = {box.tensor} + {box.offsets}", lambda scope, p=pointer: scope.update({p: 0})))
            body.append(Statement(f"{pointer} += {box.step}",
                                  lambda scope, p=pointer, step=box.step: scope.update({p: scope[p] + step(scope)})))

        descends = not loop.pointers and self.chance(0.2)

        def repeat(scope):
            for index in range(trips(scope))[::-1 if descends else 1]:
                scope[name] = index
                execute(body, scope)

        header = f"for {name} in range({trips}):"
        if descends:
            header = f"for {name} in range({trips} - 1, -1, -1):"
        elif self.chance(0.1):
            header = f"while {name} < {trips}:"
            self.emit(Statement(f"{name} = 0", lambda scope: None, optional=False))
            body.append(Statement(f"{name} += 1", lambda scope: None, optional=False))
        self.emit(Statement(header, repeat, body))

    def fill(self, statements: int) -> None:
        kinds = {self.add_load: 1, self.add_lookup: 1, self.add_arithmetic: 5, self.add_reduction: 3, self.add_scan: 1,
                 self.add_movement: 4, self.add_dot: 1.5, self.add_store: 1}
        if self.depth < 2:
            kinds |= {self.add_loop: 2 - self.depth, self.add_branch: 1, self.add_round_trip: 0.4}
        if self.depth == 0:
            kinds |= {self.add_return: 0.3, self.add_loop: 12 if self.tidy else 2}
        for add in self.choices.choices(list(kinds), list(kinds.values()), k=statements):
            self.attempt(add)

    def attempt(self, add: Callable[[], None]) -> bool:
        saved = len(self.block), len(self.variables), self.scopes
        try:
            add()
            return True
        except Inexact:
            del self.block[saved[0]:], self.variables[saved[1]:]
            self.scopes = saved[2]
            return False


def generate(seed: int) -> Kernel:
    generator = Generator(seed)
    while not generator.variables:
        generator.fill(generator.choices.randint(1, 3) if generator.tidy else generator.choices.randint(3, 9))
    source = generator.kernel.source()
    # What no later statement reads would otherwise be dead code.
    for x in [x for x in generator.variables if not re.search(rf"\b{x}\b", source.rpartition(f"{x} = ")[2].partition("\n")[2])]:
        while not generator.attempt(lambda x=x: generator.add_store(x)):
            pass
    return generator.kernel
