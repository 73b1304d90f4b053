"""Each cache modifier becomes the instruction that Triton 3.6 emits for it."""

import re

import nereid
import pytest

SOURCE = """
import triton
import triton.language as tl

@triton.jit
def copy(x, y, n, LOAD: tl.constexpr, STORE: tl.constexpr):
    i = tl.arange(0, 256)
    tl.store(y + i, tl.load(x + i, i < n, cache_modifier=LOAD), i < n, cache_modifier=STORE)
"""


@pytest.mark.parametrize("target, load, store, expected", [
    ("sm_90a", ".cg", "", r"ld\.global\.cg"),
    ("sm_90a", "", ".cg", r"st\.global\.cg"),
    ("sm_90a", "", ".cs", r"st\.global\.cs"),
    ("sm_90a", "", ".wt", r"st\.global\.wt"),
    ("gfx942", ".cg", "", r"_load_dword .* sc0 nt"),
    ("gfx942", ".cv", "", r"_load_dword .* sc0 sc1"),
    ("gfx942", "", ".cs", r"_store_dword .* sc0 nt"),
    ("gfx942", "", ".wt", r"_store_dword .* sc0 sc1"),
    ("gfx1201", ".cg", "", r"_load_b\d+ .* th:TH_LOAD_NT"),
    ("gfx1201", "", ".wt", r"_store_b\d+ .* scope:SCOPE_SYS"),
])
def test_a_modifier_reaches_its_instruction(target, load, store, expected):
    def code(*modifiers):
        signature = "*fp32:16, *fp32:16, i32:16, '{}', '{}'".format(*modifiers)
        return nereid.parse(SOURCE).copy.compile(signature, target).text("asm")

    assert re.search(expected, code(load, store)) and not re.search(expected, code("", ""))
