"""Host code in a file: Nereid gives what Python gives, or refuses. Python is the reference."""

import json
import os
import subprocess
import sys
import textwrap

import nereid
import numpy as np
import pytest

HEAD = "import triton\nimport triton.language as tl\n"
SHOW = "\nG = tl.constexpr(repr(V))\n@triton.jit\ndef k(out):\n    tl.static_print(G)\n"
STORE = "\n@triton.jit\ndef k(out):\n    tl.store(out, G)\n"

# Other files, for the programs below. Only Python can run `opaque`.
FILES = {
    "other.py": "__all__ = ['Y']\nV = 1\nY = 5\n",
    "config.py": "N = 1\nL = [1]\ndef grow():\n    L.append(2)\n",
    "patcher.py": "import config\nconfig.N = 2\n",
    "setter.py": "import os\nos.environ['HOST_MODE'] = '2'\ndef unused(): pass\n",
    "reader.py": "import os, config\nN = config.N\nMODE = os.getenv('HOST_MODE')\n",
    "failing.py": "raise ImportError('no')\n",
    "needy.py": "import not_installed\n",
    "pack/__init__.py": "",
    "pack/settings.py": "N = 1\nL = []\n",
    "pack/derived.py": "import os\nfrom .settings import L, N\nM = N * 10 + len(L)\nMODE = os.getenv('HOST_MODE')\n",
    "pack/patch.py": "from . import settings\nsettings.N = 2\ndef unused(): pass\n",
}
OPAQUE = "import sys, random\nYES = bool(sys.argv)\n"
DECIDED = "def f():\n    if not sys.argv or True: return False\n    return True\n"
ENUMS = """from enum import *
class Side(Enum):
    DOWN = 1
    UP = 2
    HIGH = 2
    @property
    def sign(self): return 1 if self is Side.UP else -1
class Level(IntEnum):
    LOW = auto()
    TOP = auto()
class Bits(Flag):
    R = auto()
    W = auto()
    RW = R | W
    X = auto()
class Name(str, Enum):
    A = 'a'
"""

COMPUTED = {
    "quotes": "V = [\"a'b\", 'a\"b', 'a\"b' + \"'\"]",
    "generator that builds": "def f(n):\n    d = {}\n    d[n] = [0]\n    d[n].append(n)\n    return d\nV = list(f(n) for n in [1, 2])",
    "iterator read once": "pairs = zip([1, 2], [3, 4])\nn = 1\nV = dict(pairs), sorted(map(abs, [-2, 1])), max(i for i in [1])",
    "view read twice": "ks = {'a': 1}.keys()\nn = 1\nn = 2\nV = list(ks) + list(ks)",
    "class comprehension": "x = 1\nclass A:\n    x = 2\n    y = [(x, z) for z in [x]]\nV = A.y",
    "helper": "C = {'b': 1}\ndef tweak(c):\n    c['b'] = 2\ntweak(C)\nV = C['b']",
    "helper's global": "L = []\ndef f(): L.append(1)\nx = f()\nV = L",
    "alias": "L = [1]\nK = L\nK.append(2)\nV = len(L)",
    "nested alias": "D = {'a': [1]}\nfor x in D.values(): x += [2]\nV = D",
    "bound method": "L = []\nadd = L.append\nadd(3)\nV = L",
    "pop": "L = [1, 2]\nx = L.pop()\nD = {1: 2, 3: 4}\ndel D[1]\nV = L, x, D",
    "earlier value": "L = [1]\nn = len(L)\nL.append(2)\nV = n, L",
    "default": "def f(x, seen=[]):\n    seen.append(x)\n    return len(seen)\nf(1)\nV = f(2)",
    "registry": "R = {}\ndef add(f):\n    R[f.__name__] = 1\n    return f\n@add\ndef a(): pass\nV = R",
    "class attribute": "class C:\n    N = 1\nclass D(C): pass\nC.N += 1\nV = D.N",
    "setattr": "import config\nsetattr(config, 'N', 4)\nV = config.N",
    "module attribute": "import config\nconfig.N = 2\nconfig.grow()\nV = config.N, config.L",
    "imported before": "from config import N\nimport config\nconfig.N = 2\nV = N",
    "patching import": "import config, patcher\nV = config.N",
    "importer ran before": "import reader, config\nconfig.N = 2\nV = reader.N",
    "library ran before": "from pack import derived, settings\nsettings.N = 2\nV = derived.M",
    "library read before": "from pack import derived, settings\nsettings.L.append(1)\nV = derived.M",
    "library ran after": "from pack import settings\nsettings.N = 2\nfrom pack.derived import M\nV = M",
    "library patches": "from pack.patch import unused\nfrom pack.settings import N\nV = N",
    "built-in patched": "import math\nmath.pi = 3\nV = math.pi",
    "__all__": "V = 2\nfrom other import *",
    "star": "N = 5\nfrom config import *\nV = N",
    "del": "len = 3\ndel len\nV = len([1])",
    "environ": "import os\nos.environ['HOST_MODE'] = '2'\nV = int(os.environ.get('HOST_MODE', '1'))",
    "environ methods": "from os import environ as e\ne.setdefault('HOST_SET', 'x')\ne.update(HOST_A='1')\n"
    "V = e.pop('HOST_SET'), e['HOST_A'], 'HOST_SET' in e",
    "environ by import": "import os\nfrom setter import unused\nV = os.getenv('HOST_MODE')",
    "environ set later": "import os\nfrom pack import derived\nos.environ['HOST_MODE'] = '3'\nV = derived.MODE",
    "environ lacks": "import os\ntry: V = os.environ['HOST_MODE']\nexcept KeyError: V = 0",
    "late binding": "V = [f() for f in [lambda: i for i in range(3)]]",
    "closure": "def f():\n    n = 1\n    g = lambda: n\n    n = 2\n    return g()\nV = f()",
    "nonlocal": "def f():\n    n = 1\n    def g():\n        nonlocal n\n        n += 1\n    g()\n    return n\nV = f()",
    "recursive closure": "def f():\n    def g(n): return n and n + g(n - 1)\n    return g(3)\nV = f()",
    "cache": "import functools\n@functools.cache\ndef f(): return []\nf().append(1)\nV = f()",
    "growing loop": "V = [1]\nfor x in V:\n    if x < 4: V.append(x + 1)",
    "target once": "L, D = [0, 1], {0: 5, 1: 7}\nD[L.pop()] += 1\nV = D",
    "finally": "V = []\ntry:\n    try: 1 // 0\n    finally: V.append(1)\nexcept ArithmeticError: V.append(2)",
    "failing import": "try:\n    import failing\n    V = 1\nexcept ImportError: V = 2",
    "suppress": "import contextlib\nV = 1\nwith contextlib.suppress(KeyError):\n    {}[0]\n    V = 2",
    "sets": "V = {1, 2} == {2, 1}, {1} == [1], {1} < {2, 3}, sorted({3, 1} | {2}), max({4, 9}), len({1, 1.0})",
    "numbers": "V = 2**53 + 1 == 2.0**53, (2**54 + 2) / 3, (10**17 + 1) / 10**17, -0.0 // 1, abs(True), round(True)",
    "bad numbers": "def f(s):\n    try: return int(s)\n    except ValueError: return None\nV = [f(s) for s in ('0x10', '-+1', '', ' 7 ')]",
    "strings": "V = ' a\\x0cb '.split(), '\\x0ba'.strip(), 'a-b'.replace('-', '+')",
    "enum": ENUMS + "V = Side.UP == 2, Side.UP is Side(2), Side.HIGH.name, Side['UP'].value, Side.DOWN.sign, list(Side)",
    "enum as key": ENUMS + "V = {Side.UP: 1}.get(2), {Level.TOP: 1}.get(2), Side.DOWN == Level.LOW, f'{Side.UP}'",
    "int enum": ENUMS + "V = Level.TOP == 2, Level.TOP + 1, Level.TOP.name, isinstance(2, Level), isinstance(Level.TOP, int)",
    "flag": ENUMS + "V = Bits.R in Bits.RW, Bits.X.value, bool(Bits.R & Bits.W), (Bits.R | Bits.W) is Bits.RW, (~Bits.R).value",
    "text enum": ENUMS + "V = Name.A == 'a', str(Name.A), Name('a').value, Name.A.upper()",
    "false member": "import enum\nE = enum.Enum('E', {'OFF': 0})\nV = bool(E.OFF)",
    "named tuple": "from collections import namedtuple\nP = namedtuple('P', 'x y', defaults=[4])\nV = P(1), P(1) == (1, 4)",
    "dataclass": "from dataclasses import *\nfrom typing import ClassVar\n@dataclass\nclass C:\n    k: ClassVar[int] = 9\n"
    "    n: int = 1\n    l: list = field(default_factory=list)\nc = d = C(3)\nd.n = 2\nc.l.append(1)\n"
    "V = c, C().l, C() == (1, []), isinstance(c, tuple)",
    "decided by a later operand": OPAQUE + "V = 1\nif YES or V: V = 2\nif YES and not V: V = 3",
    "decided within a try": OPAQUE + DECIDED + "def g():\n    try: return f()\n    except Exception: return False\nV = g()",
    "unrelated": OPAQUE + "L, K = [1], [2]\nrandom.shuffle(K)\nprint(L, end='', file=sys.stderr)\nif YES: n = len(L) + L[0]\nV = L",
}

RIGHT_OR_REFUSED = {
    "generator cut short": "V = []\nany(V.append(i) or i == 1 for i in range(5))",
    "map cut short": "V = {}\ndef f(i):\n    V[i] = 1\n    return i\nall(map(f, [1, 0, 2]))",
    "generator never read": "V = [1]\nunread = (V.pop() for _ in [0])",
    "escapes": "V = len(str(['\\t']))",
    "iterator read twice": "import itertools\nP = itertools.product([1, 2], [3])\na = list(P)\nV = len(list(P))",
    "iterator passed on": "def f(g): return sum(g) + sum(g)\nV = f(i for i in [1, 2])",
    "late generator": "k = 1\ng = (i * k for i in range(4))\nk = 5\nV = sum(g)",
    "late view": "d = {'a': 1}\nvs = d.values()\nd['a'] = 2\nV = sum(vs)",
    "late reversal": "L = [1, 2]\nr = reversed(L)\nL[0] = 5\nV = list(r)",
    "globals": "V = 1\nglobals()['V'] = 2",
    "globals by name": "V = 1\ng = globals()\nfor name in ['V']: g[name] = 2",
    "globals update": "V = 1\nglobals().update(V=2)",
    "new global": "globals()['V'] = 2",
    "vars": "import config\nvars(config)['N'] = 2\nV = config.N",
    "__dict__": "import config\nconfig.__dict__.update(N=2)\nV = config.N",
    "sys.modules": "import sys\nV = 1\nsetattr(sys.modules[__name__], 'V', 2)",
    "sys.modules by name": "import sys, config\nsys.modules.get('config').N = 2\nV = config.N",
    "__globals__": "V = 1\ndef f(): pass\nf.__globals__['V'] = 2",
    "__defaults__": "def f(a=1): return a\nf.__defaults__ = (2,)\nV = f()",
    "kept in an object": "import types\nn, V = types.SimpleNamespace(), [1]\nn.l = V\nn.l.append(2)",
    "exec": "V = 1\nexec('V = 2')",
    "global": "V = 1\ndef f():\n    global V\n    V = 2\nf()",
    "global alias": "L = [1]\ndef f():\n    global K\n    K = L\nf()\nK.append(2)\nV = L",
    "unknown callee": "import heapq\nV = [3]\nheapq.heappush(V, 1)",
    "unknown method": "V = {1: 2}\nV.popitem()",
    "effect of an operand that is not reached": OPAQUE + "V = []\nif YES or V.append(1) or True: pass",
    "error of an operand that is not reached": OPAQUE + "V = 1\nif YES or [][0]: V = 2",
    "undecided test": OPAQUE + "V = 1\nif YES and V: V = 2",
    "operand that raises": OPAQUE + DECIDED.replace("sys.argv", "sys.argv[99]")
    + "def g():\n    try: return f()\n    except Exception: return True\nV = g()",
    "operand that raises before an effect": OPAQUE + "V = []\ndef g():\n    try:\n"
    "        if sys.argv[99] or True: V.append(1)\n        return False\n    except Exception: return False\ng()",
    "unbound method": OPAQUE + "V = []\nif YES: list.append(V, 1)",
    "inner list": "import bisect\nV = {'a': []}\nbisect.insort(V['a'], 1)",
    "under a condition": OPAQUE + "V = [1]\ndef f(): V.append(2)\nif YES: f()",
    "alias under a condition": OPAQUE + "V, M = [1], [2]\nK = V if YES else M\nK.append(2)",
    "alias in a function": OPAQUE + "V = [[1]]\ndef f():\n    if not YES: return\n    for x in V: x.clear()\nf()",
    "returned alias": OPAQUE + "V = [1]\ndef f(): return V\nif YES: f()[0] = 2",
    "in an argument": OPAQUE + "V = []\ndef f(x): pass\nf(YES and V.append(1))",
    "other module": OPAQUE + "import config\nif YES: config.grow()\nV = config.L",
    "other module's attribute": OPAQUE + "from pack import settings\nif YES: settings.N = 2\nV = settings.N",
    "class under a condition": OPAQUE + "class C:\n    N = 1\nif YES: C.N = 2\nV = C.N",
    "constructor": "V = []\nclass C:\n    def __init__(self): V.append(1)\nC()",
    "generator": "V = []\ndef g():\n    V.append(1)\n    yield\nlist(g())",
    "nonlocal": OPAQUE + "def f():\n    n = 1\n    def g():\n        nonlocal n\n        n = 2\n    if YES: g()\n    return n\nV = f()",
    "environ": OPAQUE + "import os\nif YES: os.environ['HOST_MODE'] = '2'\nV = os.getenv('HOST_MODE')",
    "environ by key": OPAQUE + "import os\nos.environ['HOST_MODE' * YES] = '2'\nV = os.getenv('HOST_MODE')",
    "manager": "import os\nfrom unittest import mock\nwith mock.patch.dict(os.environ, HOST_MODE='2'): V = os.getenv('HOST_MODE')",
    "try": "import json\ntry:\n    json.loads('{')\n    V = 1\nexcept ValueError: V = 2",
    "try in a caller": "import json\ndef f():\n    json.loads('{')\n    return 1\ntry: V = f()\nexcept ValueError: V = 2",
    "own exception": "class E(KeyError): pass\ntry:\n    try: raise E\n    except KeyError: V = 1\nexcept Exception: V = 2",
    "import that needs more": "try:\n    import needy\n    V = 1\nexcept ImportError: V = 2",
    "missing parameter": "try: V = round(1.25, 1)\nexcept TypeError: V = 0",
    "break": OPAQUE + "for V in range(3):\n    if YES: break",
    "match": "V = 1\nmatch 2:\n    case V: pass",
    "unknown star": "pi = 1\nfrom cmath import *\nV = pi",
    "decorated helper": "import contextlib\n@contextlib.contextmanager\ndef f(): return 1\nV = f() == 1",
    "decorated class": OPAQUE + "def d(c):\n    if YES: c.N = 2\n    return c\n@d\nclass C:\n    N = 1\nV = C.N",
    "post init": "from dataclasses import dataclass\n@dataclass\nclass C:\n    n: int\n"
    "    def __post_init__(self): self.n += 1\nV = C(1).n",
    "order of a set": "V = list({8, 1, 16})[0]",
    "loop over a set": "V = []\nfor x in {8, 1}: V.append(x)",
    "hasattr": "V = hasattr('', 'zfill')",
    "case": "V = '\\xe9'.upper()",
    "long text": "V = len(str(list(range(300))))",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The folder, and what Python makes of each program in a process of its own."""
    folder = tmp_path_factory.mktemp("programs")
    write(folder, FILES)
    script = """
        import json, os, sys
        for program in json.load(sys.stdin):
            if os.fork() == 0:
                module = sys.modules["main"] = type(sys)("main")
                exec(program, vars(module))
                print(json.dumps([program, repr(module.V)]), flush=True)
                os._exit(0)
            os.wait()
    """
    done = subprocess.run([sys.executable, "-B", "-c", textwrap.dedent(script)], cwd=folder, text=True,
                          input=json.dumps([*COMPUTED.values(), *RIGHT_OR_REFUSED.values()]),
                          stdout=subprocess.PIPE, env=os.environ | {"HOST_SET": "1"}, check=True)
    return folder, dict(map(json.loads, done.stdout.splitlines()))


def shown(folder, program):
    (folder / "main.py").write_text(HEAD + program + SHOW)
    kernel = nereid.load(folder / "main.py", cache_dir="", on_compile=lambda _: None).k
    return next(r.message for r in kernel.compile("*i32", "sm_80").remarks() if r.kind == "warning")


@pytest.mark.parametrize("name", COMPUTED)
def test_global_is_what_python_gives(programs, name, monkeypatch):
    monkeypatch.setenv("HOST_SET", "1")
    folder, expected = programs
    assert shown(folder, COMPUTED[name]) == expected[COMPUTED[name]]


@pytest.mark.parametrize("name", RIGHT_OR_REFUSED)
def test_global_is_right_or_refused(programs, name):
    folder, expected = programs
    try:
        assert shown(folder, RIGHT_OR_REFUSED[name]) == expected[RIGHT_OR_REFUSED[name]]
    except nereid.Error as error:
        assert "only running Python could give 'G'" in str(error)


def stored(kernel, *arguments):
    out = np.zeros(1, np.int32)
    kernel[(1,)](out, *arguments, target="sm_80")
    return out[0]


@pytest.mark.parametrize(
    "host, call",
    [
        ("", "acts.act(x)"),
        ("", "getattr(acts, 'act')(x)"),
        ("import importlib\n@triton.constexpr_function\n"
         "def pick(name):\n    return importlib.import_module(name).act", "pick('leaf')(x)"),
    ],
)
def test_cache_notices_an_edited_helper(tmp_path, host, call):
    main = f"{HEAD}import acts\n{host}\n@triton.jit\ndef k(out):\n    x = tl.program_id(0)\n    tl.store(out, {call})\n"
    write(tmp_path, {"acts.py": "from leaf import act\n", "main.py": main})
    for value in (1, 2):
        write(tmp_path, {"leaf.py": f"{HEAD}@triton.jit\ndef act(x):\n    return x + {value}\n"})
        assert stored(nereid.load(tmp_path / "main.py", cache_dir=tmp_path / "cache").k) == value


def test_cache_notices_a_file_that_shadows_an_import(tmp_path):
    write(tmp_path, {"site/size.py": "N = 1\n", "main.py": f"{HEAD}import size\nG = tl.constexpr(size.N){STORE}"})
    for value in (1, 2):
        module = nereid.load(tmp_path / "main.py", cache_dir=tmp_path / "cache", include_dirs=[tmp_path / "site"])
        assert stored(module.k) == value
        write(tmp_path, {"size.py": "N = 2\n"})


def test_environment_reaches_a_global_as_it_was_at_the_load(tmp_path, monkeypatch):
    source, events = f"{HEAD}import os\nG = tl.constexpr(int(os.getenv('HOST_GAIN', '1'))){STORE}", []

    def load(**defines):
        return nereid.parse(source, cache_dir=tmp_path, defines=defines, on_compile=events.append).k

    early = load()
    monkeypatch.setenv("HOST_GAIN", "2")
    assert [stored(kernel) for kernel in (early, load(), load(HOST_GAIN=3))] == [1, 2, 3]
    monkeypatch.setenv("HOST_UNREAD", "5")
    assert stored(load()) == 2
    assert [event.from_cache for event in events] == [False, False, False, True]


SQUARE = """
@triton.jit
def k(a, c):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    tl.store(c + at, tl.dot(tl.load(a + at), tl.load(a + at)))
"""


def is_exact(kernel):
    a, c = np.full((64, 64), 1 + 2.0**-15, np.float32), np.zeros((64, 64), np.float32)
    kernel[(1,)](a, c, target="sm_90a")
    return np.allclose(c, a.astype(float) @ a, rtol=5e-6, atol=0)


def test_precision_follows_the_environment_between_launches(tmp_path, monkeypatch):
    events = []
    module = nereid.parse(HEAD + SQUARE, cache_dir=tmp_path, on_compile=events.append)
    for precision in ("tf32", "ieee", "tf32", "ieee"):
        monkeypatch.setenv("TRITON_F32_DEFAULT", precision)
        assert is_exact(module.k) == (precision == "ieee")
    assert len(events) == 2
    module.freeze()
    monkeypatch.setenv("TRITON_F32_DEFAULT", "tf32x3")
    with pytest.raises(nereid.Error, match="TRITON_F32_DEFAULT"):
        is_exact(module.k)


@pytest.mark.parametrize(
    "setting", ["import os\nos.environ['TRITON_F32_DEFAULT'] = 'ieee'", "triton.knobs.language.fp32_default = 'ieee'"]
)
def test_precision_from_the_file(setting):
    assert is_exact(nereid.parse(HEAD + setting + SQUARE, cache_dir="").k)


def test_debug_from_the_environment(monkeypatch):
    kernel = nereid.parse(f"{HEAD}@triton.jit\ndef k(out):\n    assert tl.load(out) > 0, 'low'\n    tl.store(out, 4)\n", cache_dir="").k
    monkeypatch.setenv("TRITON_DEBUG", "0")
    assert stored(kernel) == 4
    monkeypatch.setenv("TRITON_DEBUG", "1")
    with pytest.raises(nereid.Error, match="low"):
        stored(kernel)


def test_text_of_a_dtype_is_refused_since_torch_and_triton_differ():
    source = f"{HEAD}G = tl.constexpr(str(tl.float16) == 'fp16'){STORE}"
    with pytest.raises(nereid.Error, match="cannot format the dtype"):
        stored(nereid.parse(source, cache_dir="").k)


def test_advice_names_what_a_define_can_replace():
    source = f"{HEAD}import torch\ndef new():\n    version = torch.__version__\n    return version >= '2.4'\nG = tl.constexpr(new() + 1){STORE}"
    with pytest.raises(nereid.Error, match=r"-D torch\.__version__=VALUE") as refusal:
        stored(nereid.parse(source, cache_dir="").k)
    assert "-D version" not in str(refusal.value)
    assert stored(nereid.parse(source, cache_dir="", defines={"torch.__version__": "2.9.1"}).k) == 2


@pytest.mark.parametrize(
    "decorator", ["from missing import wrap", "def wrap(f):\n    return lambda *given: f(*given)"]
)
def test_unknown_decorator_is_refused_by_name(decorator):
    source = f"{HEAD}{decorator}\nG = tl.constexpr(3)\n@wrap{STORE}"
    with pytest.raises(nereid.Error, match=r"decorator 'wrap'.*-D 'wrap=lambda f: f'"):
        stored(nereid.parse(source, cache_dir="").k)
    assert stored(nereid.parse(source, cache_dir="", defines={"wrap": "lambda f: f"}).k) == 3


def test_own_decorator_is_applied():
    source = (f"{HEAD}def wrap(f):\n    return triton.heuristics({{'G': lambda _: 6}})(f)\n"
              "@wrap\n@triton.jit\ndef k(out, G: tl.constexpr = 1):\n    tl.store(out, G)\n")
    assert stored(nereid.parse(source, cache_dir="").k) == 6


def test_enum_member_as_a_default_and_in_a_signature():
    source = (f"{HEAD}{ENUMS}@triton.jit\ndef k(out, S: tl.constexpr = Side.UP, L: tl.constexpr = Level.TOP):\n"
              "    tl.store(out, (S == Side.UP) * 100 + (S == 2) * 10 + L)\n")
    kernel = nereid.parse(source, cache_dir="").k
    assert (stored(kernel), stored(kernel, 2, 3)) == (102, 13)
    assert "arith.constant 1 " in kernel.compile("*i32, Side.DOWN, Level.LOW", "sm_80").text("tile")
