"""Loads, stores and atomics that overlap, through any pointers, which must keep their order."""

import math
from dataclasses import dataclass

from .interpreter import size_of
from .model import Shape, Statement, is_float
from .script import Script

# Each program has this many blocks of memory to itself.
SLAB = 48


@dataclass
class Place:
    pointer: str
    dtype: str
    shape: Shape
    index: str
    repeats: bool


class Ordering(Script):
    """Values are computed as int32. All that is loaded is folded into a checksum of its shape."""

    def write(self) -> None:
        self.programs, self.side = self.pick(1, 1, 1, 2, 3), self.pick(32, 128, 256, 256, 512, 1024)
        self.side = min(self.side, 256 * self.options["num_warps"])
        self.dtype = self.pick("int32", "int32", "int32", "float32", "float32", "float16", "int16", "int8", "int64")
        # A staged loop may load ahead of a store through another argument, so its loops use only one.
        self.staged = self.chance(0.15)
        self.counters: list[str] = []
        self.places: list[Place] = []
        self.step = self.pick(self.side, self.side, self.side, self.side // 2, 1)
        self.add_arguments()
        columns = self.pick(4, 16, 32)
        others = [(self.side // columns, columns), (self.side // self.pick(2, 8),), ()]
        self.shapes = [(self.side,)] * 2 + self.choices.sample(others, self.pick(0, 1, 1, 2))
        self.sums = {shape: self.let("seen", f"tl.zeros({shape}, tl.int32)") for shape in dict.fromkeys(self.shapes)}
        self.fill(self.choices.randint(2, 4), 0)
        for shape, checksum in self.sums.items():
            out = self.output(self.name("out"), self.programs * self.side, "int32")
            self.line(f"tl.store({out} + pid * {self.side} + {self.position(shape)}, {checksum})")

    def add_arguments(self) -> None:
        size = self.programs * SLAB * self.side
        self.roots = [(self.array("x0", self.numbers.integers(0, 100, size), self.dtype), self.dtype)]
        for number in range(1, self.pick(1, 2, 2, 2, 3)):
            if self.chance(0.15):
                self.roots.append((self.array(f"x{number}", self.numbers.integers(0, 100, size), self.dtype), self.dtype))
                continue
            dtype = self.other_type(0.2)
            shift = self.pick(0, 0, 0, 1, 2, 16, self.side // 2, self.side, self.side, 2 * self.side - 2, 4 * self.side)
            shift += shift % 2 * (size_of(dtype) > size_of(self.dtype))
            self.roots.append((self.view(f"x{number}", "x0", shift, dtype), dtype))

    def other_type(self, probability: float) -> str:
        if is_float(self.dtype) or not self.chance(probability):
            return self.dtype
        return self.pick(*(name for name in ("int8", "int16", "int32", "int64") if size_of(name) <= 2 * size_of(self.dtype)))

    # Addresses

    def position(self, shape: Shape) -> str:
        if len(shape) == 2:
            return f"(tl.arange(0, {shape[0]})[:, None] * {shape[1]} + tl.arange(0, {shape[1]})[None, :])"
        return f"tl.arange(0, {shape[0]})" if shape else "0"

    def index(self, shape: Shape) -> tuple[str, bool]:
        """Offsets below two blocks, and whether they may repeat."""
        i, size = self.position(shape), math.prod(shape)
        if not shape:
            return str(self.pick(0, 1, self.side // 2, self.side - 1)), False
        if self.chance(0.45):
            return i, False
        if self.chance(0.2):
            repeats = self.chance(0.6)
            values = self.numbers.integers(0, self.pick(1, 7, size), size) if repeats else self.numbers.permutation(size)
            return f"tl.load({self.array(self.name('index'), values, 'int32')} + {i})", repeats
        if len(shape) == 2:
            row, column = f"tl.arange(0, {shape[0]})[:, None]", f"tl.arange(0, {shape[1]})[None, :]"
            pitch = self.pick(0, 1, shape[1] // 2, shape[1], shape[1] + 1)
            return self.pick((f"({row} + {column} * {shape[0]})", False),
                             (f"({row} * {self.scalar(pitch)} + {column})", pitch < shape[1]))
        stride = self.pick(0, 0, 1, 2)
        return self.pick((f"({size - 1} - {i})", False), (f"({i} ^ {size // 2})", False),
                         (f"(({i} + {self.scalar(size // 2 + 1)}) % {size})", False),
                         (f"{i} * {self.scalar(stride)}", stride == 0), (f"{i} // {self.pick(2, 64)}", True),
                         (f"{i} % {self.scalar(self.pick(3, 8, 32))}", True), (f"tl.minimum({i}, {self.scalar(5)})", True))

    def base(self) -> tuple[str, str]:
        """The start of the program's slab in some argument, and its type."""
        roots = self.roots[:1] if self.staged and self.counters else self.roots
        (root, dtype), (other, other_dtype) = self.pick(*roots), self.pick(*roots)
        kind = self.pick(*["plain"] * 9, "integer", "integer", "difference", "table", "select", "retyped")
        if kind == "retyped" and dtype == self.dtype:
            dtype = self.other_type(1)
            if self.views[root][1] % 2 and size_of(dtype) > size_of(self.dtype):
                dtype = self.dtype
        cast = f".to(tl.pointer_type(tl.{dtype}))"
        if kind == "retyped":
            root += cast
        elif kind == "integer":
            root = f"({root}.to(tl.int64) + {self.scalar(self.pick(0, 16, self.step) * size_of(dtype))}){cast}"
        elif kind == "difference":
            root = f"({other}.to(tl.int64) + ({root}.to(tl.int64) - {other}.to(tl.int64))){cast}"
        elif kind == "table" and not self.staged:
            table = self.output(self.name("table"), self.programs, "int64")
            self.scratch.add(table)
            self.body.insert(0, Statement(f"tl.store({table} + pid, {root}.to(tl.int64))", None, optional=False))
            root = f"tl.load({table} + pid){cast}"
        elif kind == "select" and dtype == other_dtype:
            root = f"tl.where({self.condition()}, {root}, {other})"
        slab = SLAB * self.side * size_of(self.dtype) // size_of(dtype)
        return f"{root} + pid * {slab}" if self.programs > 1 else root, dtype

    def place(self, shape: Shape | None = None, ahead: int | None = None) -> Place:
        """In a loop the place moves by steps, and may be some steps `ahead`."""
        known = [it for it in self.places if shape in (None, it.shape)]
        if known and ahead is None and self.chance(0.3):
            return self.pick(*known)
        shape = self.pick(*self.shapes) if shape is None else shape
        (base, dtype), (index, repeats) = self.base(), self.index(shape)
        moving = [counter for counter in self.counters if self.chance(0.85)]
        ahead = self.pick(0, 0, 0, 1) if ahead is None else ahead
        if moving or ahead:
            base += f" + ({' + '.join([*moving, str(ahead)])}) * {self.scalar(self.step)}"
        if self.chance(0.15):
            base += f" + {self.scalar(self.pick(1, 4, self.side // 2))}"
        pointer = f"{base} + {index}"
        if self.chance(0.05):
            pointer = f"(({base}).to(tl.int64) + ({index}) * {size_of(dtype)}).to(tl.pointer_type(tl.{dtype}))"
        self.places.append(Place(self.let("p", pointer), dtype, shape, index, repeats))
        return self.places[-1]

    def condition(self) -> str:
        if self.counters and self.chance(0.7):
            return f"{self.pick(*self.counters)} % 2 {self.pick('==', '!=')} {self.argument(0)}"
        return f"pid {self.pick('<', '<', '>=')} {self.argument(self.pick(0, 2, 5))}"

    def mask(self, place: Place) -> str:
        if self.chance(0.6):
            return ""
        i, bound = self.position(place.shape), self.scalar(self.choices.randint(0, math.prod(place.shape)))
        masks = [f"{i} < {bound}", f"{i} < {bound}", f"{i} >= {bound}", f"{i} % 3 != 1"] if place.shape else []
        return f", mask={self.pick(*masks, self.condition())}"

    # Accesses

    def typed(self, value: str, dtype: str) -> str:
        return f"(({value}) & 255).to(tl.{dtype})" if is_float(dtype) else f"({value}).to(tl.{dtype})"

    def value(self, place: Place) -> str:
        number = self.choices.randint(1, 120)
        values = [f"tl.full({place.shape}, {number}, tl.int32)"]
        if place.shape:
            values.append(f"{place.index} + {number}")
        if not place.repeats:
            values += [f"{self.sums[place.shape]} + {number}"] * 2
        if not place.repeats and len(place.shape) == 2:
            values.append(f"tl.reshape({self.sums[self.side,]}, {place.shape})")
        return self.typed(" + ".join([self.pick(*values), *self.counters]), place.dtype)

    def observe(self, place: Place, value: str) -> str:
        value = self.let("v", f"{value}.to(tl.int32)")
        self.line(f"{self.sums[place.shape]} = {self.sums[place.shape]} * 3 + {value}")
        return value

    def load(self, place: Place, mask: str) -> str:
        return self.observe(place, f"tl.load({place.pointer}{mask}{mask and ', other=0'})")

    def add_load(self) -> None:
        place = self.place()
        self.load(place, self.mask(place))

    def add_store(self) -> None:
        for _ in range(self.pick(1, 2)):
            place = self.place()
            self.line(f"tl.store({place.pointer}, {self.value(place)}{self.mask(place)})")

    def add_update(self) -> None:
        place = self.place()
        mask = self.mask(place)
        self.line(f"tl.store({place.pointer}, {self.typed(f'{self.load(place, mask)} + 1', place.dtype)}{mask})")

    def add_copy(self) -> None:
        """In a loop, this is a recurrence."""
        source = self.place(ahead=self.pick(0, 0, 0, 1))
        value = self.load(source, self.mask(source))
        target = self.place(source.shape, self.pick(0, 1, 1, 1, 2))
        value = self.value(target) if target.repeats else self.typed(f"{value} + 1", target.dtype)
        self.line(f"tl.store({target.pointer}, {value}{self.mask(target)})")

    def add_atomic(self) -> None:
        place = self.place()
        if size_of(place.dtype) < 4:
            self.load(place, "")
            return
        name = self.pick("add", "add", "xchg", *([] if is_float(place.dtype) else ["max", "xor", "cas"]))
        if name == "cas" and not place.repeats:
            self.observe(place, f"tl.atomic_cas({place.pointer}, tl.load({place.pointer}) & -2, {self.value(place)})")
            return
        mask, order = self.mask(place), self.pick("", ', sem="relaxed"')
        call = f"tl.atomic_{name.replace('cas', 'add')}({place.pointer}, {self.value(place)}{mask}{order})"
        if mask or place.repeats or self.chance(0.6):
            self.line(call)
        else:
            self.observe(place, call)

    # Control flow

    def add_loop(self, depth: int) -> None:
        outer, self.places = self.places, [] if self.staged else list(self.places)
        # A pointer that the loop carries, in place of one that it computes from its counter.
        carried = self.place() if not self.staged and not self.counters and self.chance(0.3) else None
        kinds = ["staged"] * 3 + ["for"] if self.staged else ["for"] * 5 + ["while", "static"]
        with self.loop(self.pick(0, 2, 3, 3, 4, 5) if depth == 0 else self.pick(2, 3), *kinds) as counter:
            self.counters.append(counter)
            self.fill(self.pick(1, 1, 2, 3), depth + 1)
            if carried:
                self.line(f"{carried.pointer} += {self.scalar(self.step // 2)}")
            self.counters.pop()
        self.places = [place for place in outer if place is not carried]

    def add_branch(self, depth: int) -> None:
        outer = self.places
        for header in [f"if {self.condition()}:", "else:"][:self.pick(1, 2)]:
            self.places = list(outer)
            with self.under(header):
                self.fill(1, depth + 1)
        self.places = outer

    def fill(self, statements: int, depth: int) -> None:
        kinds = {self.add_load: 2, self.add_store: 3, self.add_update: 2, self.add_copy: 6 if self.counters else 2,
                 self.add_atomic: 1.5}
        if depth < 2:
            kinds |= {lambda: self.add_loop(depth): 1.5 if depth else 5, lambda: self.add_branch(depth): 1.5}
        for add in self.choices.choices(list(kinds), list(kinds.values()), k=statements):
            add()
