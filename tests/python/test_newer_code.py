"""What the back ends make of the newer builtins, and the errors for their misuse."""

import re
import textwrap

import nereid
import pytest
from support import ROOT, needs_ptxas

NVIDIA = ["sm_80", "sm_90a", "sm_120"]
AMD = ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"]
pytestmark = pytest.mark.filterwarnings("ignore:inline assembly")


@pytest.fixture(scope="module")
def kernels():
    return nereid.load(ROOT / "tests/conformance/newer_kernels.py", triton_version="3.9")


@pytest.mark.parametrize("target", [*(pytest.param(name, marks=needs_ptxas) for name in NVIDIA), *AMD])
def test_atomics_clocks_and_mapped_loops_assemble(kernels, target):
    for kernel, signature in [
            (kernels.atomic_copy, "*u1, *u1, i32, 64, None, None, 'cta'"),
            (kernels.atomic_copy, "*bf16, *bf16, i32, 64, 'relaxed', 'relaxed', 'sys'"),
            (kernels.atomic_copy, "*fp64, *fp64, i32, 64, None, None, None"),
            (kernels.relay, "*i32, *i32, 512, 1000"), (kernels.poll_until, "*i16, *i32, i64, 256"),
            (kernels.clocks, "*i64"), (kernels.guarded, "*i32, *i32, *i32, i32")]:
        assert kernel.compile(signature, target).binary().startswith(b"\x7fELF")


@pytest.mark.parametrize("orders, target, wanted", [
    ("None, None, None", "sm_90a", [r"ld\.acquire\.gpu", r"st\.release\.gpu"]),
    ("'relaxed', 'relaxed', 'sys'", "sm_80", [r"ld\.relaxed\.sys", r"st\.relaxed\.sys"]),
    ("None, None, 'cta'", "sm_80", [r"ld\.acquire\.cta", r"st\.release\.cta"]),
    ("None, None, 'sys'", "gfx942", [r"load_dword .* sc0 sc1", "buffer_inv sc0 sc1", "buffer_wbl2 sc0 sc1"]),
    ("None, None, 'sys'", "gfx1201", [r"load_b32 .* scope:SCOPE_SYS", r"store_b32 .* scope:SCOPE_SYS"])])
def test_an_atomic_load_or_store_keeps_its_order_and_scope(kernels, orders, target, wanted):
    text = kernels.atomic_copy.compile(f"*i32, *i32, i32, 64, {orders}", target).text("asm")
    assert [pattern for pattern in wanted if not re.search(pattern, text)] == []


@pytest.mark.parametrize("target, clock", [("sm_90a", "%globaltimer"), ("gfx942", "s_memrealtime"),
                                           ("gfx1100", "MSG_RTN_GET_REALTIME")])
def test_only_a_poll_with_a_timeout_reads_the_clock(kernels, target, clock):
    texts = [kernels.relay.compile(f"*i32, *i32, 64, {timeout}", target).text("asm") for timeout in (1000, None)]
    assert [clock in text for text in texts] == [True, False]


HEAD = """import triton
import triton.language as tl

@triton.aggregate
class Box:
    value: tl.tensor
    N: tl.constexpr = 4

    @triton.jit
    def reset(self):
        self.value = 0

@triton.aggregate
class Unfinished:
    value: tl.tensor

    def __init__(self):
        pass

@triton.jit
def stores(x, p):
    tl.store(p, x)
    return x

@triton.jit
def kernel(p, n):
    x = tl.load(p + tl.arange(0, 4))
"""


@pytest.mark.parametrize("body, message", [
    ("tl.atomic_load(p, sem='release')", "acquire"), ("tl.atomic_store(p, 1, sem='acquire')", "release"),
    ("tl.atomic_load(p, scope='die')", "gpu"), ("tl.atomic_load(n)", "pointer"),
    ("tl.atomic_poll(p.to(tl.pointer_type(tl.float32)), 1)", "pointer to integers"),
    ("tl.atomic_poll(p, 1, timeout_ns=-1)", "not negative"), ("tl.atomic_poll(p, 1, timeout_ns=x)", "one integer"),
    ("tl.atomic_poll(p, 1, sem='release')", "'acquire' or 'relaxed'"),
    ("tl.squeeze(x, 0)", "its side is not 1"), ("tl.unsqueeze(x, 2)", "no axis 2"),
    ("tl.fdiv(1.0, 2.0, True, True)", "both 'approx' and 'ieee_rounding'"),
    ("tl.map_elementwise(stores, x, p)", "cannot store"), ("tl.map_elementwise(stores)", "at least one tensor"),
    ("tl.map_elementwise(lambda a: a + tl.arange(0, 2), x)", "only compute with scalars"),
    ("tl.map_elementwise(lambda a: None, x)", "returns nothing"),
    ("tl.map_elementwise(lambda a, b: a, x, pack=2)", "must return 2 values"),
    ("tl.map_elementwise(stores, x, pack=3)", "power of two"),
    ("Box()", "needs an argument for 'value'"), ("Box(x, n)", "'Box.N' is a constexpr"),
    ("Box('text')", "'Box.value' is a tensor"), ("Unfinished()", "does not assign 'value'"),
    ("box = Box(x)\nbox.value = x", "never changes"), ("Box(x).reset()", "never changes"),
    ("tl.aggregate_replace(Box(x), size=1)", "no field 'size'"), ("tl.aggregate_replace(x)", "needs an aggregate"),
    ("Box(x) + 1", "needs the method '__add__'"), ("Box(x)[0]", "cannot be indexed"),
    ("box = Box(x)\nfor _ in range(n): box = Box(n)", "changes type"),
    ("with x: pass", "'with' needs an instance"), ("with Box(x): pass", "__enter__"),
    ("with Box(x): return", "cannot return from inside 'with'"),
    ("x[:2]", "can only be indexed with"), ("tl.arange(0, 24)", "power of two"), ("for _ in range(n): break", "'break' needs"),
])
def test_misuse_gets_a_located_error(body, message):
    module = nereid.parse(HEAD + textwrap.indent(body, "    "), triton_version="3.9")
    with pytest.raises(nereid.Error, match=rf"^\S+:\d+:\d+: error: .*{re.escape(message)}"):
        module.kernel.compile("*i32, i32", "gfx942")
