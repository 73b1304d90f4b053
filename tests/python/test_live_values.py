"""Live functions see the values of the running program, and follow them when they change."""

import collections
import dataclasses
import enum
import functools
import importlib
import math
import subprocess
import sys
import types
from typing import NamedTuple

import nereid
import numpy as np
import pytest

triton = pytest.importorskip("triton")
tl = triton.language

HEAD = "import triton\nimport triton.language as tl\n"


def stored(kernel, *arguments):
    out = np.full(1, -7, np.int32)
    nereid.jit(kernel)[(1,)](out, *arguments, target="sm_90a")
    return out[0]


GAIN = tl.constexpr(2)
TABLE = {"size": 1}
SETTINGS = types.SimpleNamespace(shift=0)


class Sizes:
    BLOCK = 0


@triton.jit
def helper():
    return GAIN


@triton.jit
def other_helper():
    return 9


@triton.constexpr_function
def size():
    return TABLE["size"]


@triton.jit
def everything(out):
    tl.store(out, helper() * 1000 + size() * 100 + SETTINGS.shift * 10 + Sizes.BLOCK)


@pytest.mark.parametrize(
    "change, want",
    [
        (lambda patch: patch.setitem(globals(), "GAIN", tl.constexpr(3)), 3100),
        (lambda patch: patch.setattr(GAIN, "value", 4), 4100),
        (lambda patch: patch.setitem(globals(), "helper", other_helper), 9100),
        (lambda patch: patch.setitem(TABLE, "size", 5), 2500),
        (lambda patch: patch.setattr(SETTINGS, "shift", 6), 2160),
        (lambda patch: patch.setattr(Sizes, "BLOCK", 7), 2107),
    ],
)
def test_change_is_followed(change, want):
    events, out = [], np.zeros(1, np.int32)
    launch = nereid.jit(everything, on_compile=events.append)[(1,)]
    launch(out, target="sm_80")
    assert out[0] == 2100
    with pytest.MonkeyPatch.context() as patch:
        change(patch)
        launch(out, target="sm_80")
        assert out[0] == want
    launch(out, target="sm_80")
    assert (out[0], len(events)) == (2100, 2)


def test_frozen_kernel_refuses_a_change_by_name(monkeypatch):
    kernel = nereid.jit(everything)
    stored(kernel)
    kernel.freeze()
    monkeypatch.setitem(globals(), "GAIN", tl.constexpr(2))
    assert stored(kernel) == 2100
    monkeypatch.setitem(globals(), "GAIN", tl.constexpr(3))
    with pytest.raises(nereid.Error, match="GAIN"):
        stored(kernel)


def test_closure_and_function_argument_are_followed():
    digit = tl.constexpr(1)

    @triton.jit
    def get():
        return digit

    @nereid.jit
    def kernel(out, F: tl.constexpr):
        tl.store(out, F() * 10 + digit)

    assert stored(kernel, get) == 11
    digit = tl.constexpr(2)
    assert stored(kernel, get) == 22


def test_other_module_is_taken_live_and_not_from_its_file(tmp_path, monkeypatch):
    path = tmp_path / "live_library.py"
    path.write_text(f"{HEAD}import sys\nN = tl.constexpr(len(sys.argv) * 0 + 1)\n"
                    "@triton.jit\ndef inner():\n    return N\n@triton.jit\ndef outer():\n    return inner()\n")
    monkeypatch.syspath_prepend(tmp_path)
    library = importlib.import_module("live_library")
    path.write_text("")

    @nereid.jit
    def kernel(out, NAME: tl.constexpr):
        tl.store(out, library.outer() * 10 + getattr(library, NAME)())

    assert stored(kernel, "inner") == 11
    library.N = tl.constexpr(2)
    assert stored(kernel, "inner") == 22
    library.inner = other_helper
    assert stored(kernel, "outer") == 99


class Side(enum.Enum):
    DOWN = 1
    UP = 2


class Other(enum.Enum):
    DOWN = 1
    UP = 2


class Level(enum.IntEnum):
    LOW = 1
    TOP = 2


class Bits(enum.Flag):
    R = 1
    W = 2


class Name(str, enum.Enum):
    A = "a"


@dataclasses.dataclass(frozen=True)
class Tile:
    rows: int
    side: Side = Side.UP

    @property
    def twice(self):
        return 2 * self.rows


class Strided(NamedTuple):
    data: np.ndarray
    step: int = 1


@triton.jit
def same(out, A: tl.constexpr, B: tl.constexpr):
    tl.store(out, 1 if A == B else 0)


@pytest.mark.parametrize(
    "a, b",
    [(Side.UP, Side.UP), (Side.UP, 2), (Side.UP, Side.DOWN), (Side.UP, Other.UP), (Level.TOP, 2), (Level.TOP, Side.UP),
     (Bits.R | Bits.W, Bits.W | Bits.R), (Bits.R, 1), (Name.A, "a"), (Tile(1), Tile(1)), (Tile(1), Tile(2)),
     (Tile(1), (1, Side.UP)), (Strided(1, 2), (1, 2))],
)
def test_constants_compare_as_in_python(a, b):
    assert stored(same, a, b) == (a == b)


SIDE, TILE = tl.constexpr(Side.UP), tl.constexpr(Tile(3))
PAIR = collections.namedtuple("Pair", "first second")(4, 5)


def test_enums_and_records_as_globals():
    @nereid.jit
    def kernel(out, S: tl.constexpr, L: tl.constexpr, n):
        tl.static_assert(S == Side.UP and S is SIDE and SIDE != 2 and Side.UP.value == 2)
        tl.static_assert(L.name == "TOP" and Side(2) == S and TILE.side == S)
        tl.store(out, TILE.twice * 1000 + PAIR.second * 100 + L * 10 + n)

    assert stored(kernel, Side.UP, Level.TOP, Level.LOW) == 6521


def test_named_tuple_keeps_its_fields():
    @nereid.jit
    def kernel(out, source, SIZES: tl.constexpr):
        again = Strided(source.data + source.step)
        tl.store(out, tl.load(again.data + again.step) * 10 + SIZES.step + SIZES[0])

    assert stored(kernel, Strided(np.arange(8, dtype=np.int32), 3), Strided(2, 5)) == 47


def test_class_of_the_running_script(tmp_path):
    (script := tmp_path / "script.py").write_text(f"""{HEAD}import nereid, numpy, typing
class Pair(typing.NamedTuple):
    a: int
    b: int = 2
class Ops:
    SHIFT = 30
    @staticmethod
    @triton.jit
    def add(pair):
        return pair.a + pair.b
@nereid.jit
def k(out):
    tl.store(out, Ops.add(Pair(1)) + Ops.SHIFT)
k[(1,)](out := numpy.zeros(1, numpy.int32), target="sm_80")
print(out[0])
""")
    assert subprocess.check_output([sys.executable, script], text=True) == "33\n"


def test_value_that_cannot_be_written_is_refused_by_name():
    weights = np.ones(3)

    @nereid.jit
    def kernel(out):
        tl.store(out, weights[0])

    with pytest.raises(nereid.Error, match="only running Python could give 'weights'"):
        stored(kernel)


class Doubling:
    def __init__(self, fn):
        self.fn = fn


def logged(function):
    @functools.wraps(function)
    def wrapper(*arguments):
        return function(*arguments)

    return wrapper


@pytest.mark.parametrize("decorator, name", [(Doubling, "Doubling"), (logged, "logged|wrapper")])
def test_unknown_decorator_is_refused_by_name(decorator, name):
    with pytest.raises(nereid.Error, match=f"decorator '({name})'"):
        stored(decorator(everything))


def test_a_missing_attribute_is_missing_until_it_is_set():
    class Settings:
        pass

    @triton.constexpr_function
    def read():
        return getattr(Settings, "bias", 3) * 10 + hasattr(Settings, "gate")

    @triton.jit
    def kernel(out):
        tl.store(out, read())

    compiled, out = nereid.jit(kernel), np.zeros(1, np.int32)
    for key, want in [("other", 30), ("gate", 31), ("bias", 51)]:
        setattr(Settings, key, 5)
        compiled[(1,)](out, target="sm_90a")
        assert out[0] == want


def test_defaults_keywords_and_builtins_are_followed(monkeypatch):
    def digits(a=1, *, b=1, c):
        return a * 1000 + b * 100 + c * 10 + abs(-1)

    bound = functools.partial(digits, c=1)

    @triton.constexpr_function
    def read():
        return bound()

    @triton.jit
    def kernel(out):
        tl.store(out, read())

    compiled, out = nereid.jit(kernel), np.zeros(1, np.int32)
    for change, want in [
        (lambda: None, 1111),
        (lambda: setattr(digits, "__defaults__", (2,)), 2111),
        (lambda: digits.__kwdefaults__.update(b=3), 2311),
        (lambda: bound.keywords.update(c=4), 2341),
        (lambda: monkeypatch.setitem(globals(), "abs", lambda _: 5), 2345),
    ]:
        change()
        compiled[(1,)](out, target="sm_90a")
        assert out[0] == want


class Saturating(int):
    def __add__(self, other):
        return 7


@dataclasses.dataclass
class Never:
    size: int = 1

    def __bool__(self):
        return False


@pytest.mark.parametrize("odd", [Saturating(2), Never(), np.uint8(200), np.int32(2**30), np.float32(0.1)])
def test_a_value_with_arithmetic_of_its_own_is_refused(odd):
    @triton.constexpr_function
    def read():
        return odd + odd if odd else 0

    @triton.jit
    def kernel(out):
        tl.store(out, read())

    with pytest.raises(nereid.Error, match=type(odd).__name__):
        stored(kernel)


def test_a_memoized_function_gives_what_it_holds():
    sizes = [1]

    @functools.cache
    def first():
        return sizes[0]

    @triton.constexpr_function
    def read():
        return first()

    @triton.jit
    def kernel(out):
        tl.store(out, read())

    first()
    sizes[0] = 2
    compiled, out = nereid.jit(kernel), np.zeros(1, np.int32)
    compiled[(1,)](out, target="sm_90a")
    assert out[0] == 1
    first.cache_clear()
    compiled[(1,)](out, target="sm_90a")
    assert out[0] == 2


def test_a_patched_constant_of_math_is_seen(monkeypatch):
    @triton.jit
    def kernel(out):
        tl.store(out, math.pi * 10)

    monkeypatch.setattr(math, "pi", 5.0)
    compiled, out = nereid.jit(kernel), np.zeros(1, np.int32)
    compiled[(1,)](out, target="sm_90a")
    assert out[0] == 50


@pytest.mark.parametrize("is_pure", [True, False])
def test_a_cache_with_arguments_is_computed_again_only_if_it_reads_no_state(is_pure):
    sizes = [1, 4]
    size = functools.cache((lambda n: math.ceil(n) * 4) if is_pure else (lambda n: sizes[n]))

    @triton.constexpr_function
    def read():
        return size(1)

    @triton.jit
    def kernel(out):
        tl.store(out, read())

    size(1)
    sizes[1] = 9
    out = np.zeros(1, np.int32)
    if is_pure:
        nereid.jit(kernel)[(1,)](out, target="sm_90a")
        assert out[0] == 4
    else:
        with pytest.raises(nereid.Error, match="may hold older values"):
            nereid.jit(kernel)[(1,)](out, target="sm_90a")


def test_only_a_wrapped_value_is_a_constexpr_to_host_code():
    text = HEAD + """A = tl.constexpr(3)
KINDS = [isinstance(x, tl.constexpr) for x in (3, A, A + 1, A.value)]
G = tl.constexpr(sum(kind << bit for bit, kind in enumerate(KINDS)))
@triton.constexpr_function
def wrapped(x):
    return isinstance(x, tl.constexpr)
@triton.jit
def k(out, N: tl.constexpr):
    tl.store(out, G + 16 * wrapped(A) + 32 * isinstance(N, tl.constexpr))
"""
    nereid.parse(text).k[(1,)](out := np.zeros(1, np.int32), 1, target="sm_90a")
    assert out[0] == 0b000110
