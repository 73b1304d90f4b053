"""`assume_exclusive`: what it frees, what stays ordered, and where it is refused."""

import numpy as np
import pytest

import nereid

SOURCE = """
import triton
import triton.language as tl
from triton.language.extra.nereid import assume_exclusive

@triton.jit
def twice(a, sums, steps, PROMISES: tl.constexpr):
    if PROMISES:
        assume_exclusive(sums)
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    for half in tl.static_range(2):
        for step in range(half * steps, (half + 1) * steps):
            x = tl.load(a + step * 4096 + at)
            tl.atomic_add(sums + step % 3 * 4096 + at, tl.dot(x, x), sem="relaxed")

@triton.jit
def recurrence(x, state, steps):
    assume_exclusive(state)
    i = tl.arange(0, 512)
    for step in range(steps):
        tl.store(state + (step + 1) * 512 + i, tl.load(state + step * 512 + 511 - i) + tl.load(x + step * 512 + i))

@triton.jit
def moved(x):
    assume_exclusive(x + 1)

@triton.jit
def number(x, n):
    assume_exclusive(n)

@triton.jit
def sometimes(x, n):
    if n > 0:
        assume_exclusive(x)
"""
MODULE = nereid.parse(SOURCE, "promises.py")


@pytest.mark.parametrize("promises", [False, True])
def test_a_producer_runs_ahead_of_an_earlier_loop_only_with_the_promise(promises):
    remarks = MODULE.twice.compile(f"*fp16:16, *fp32:16, i32, {promises}", target="sm_90a").remarks()
    assert any("not given to a producer" in remark.message for remark in remarks) != promises


@pytest.mark.parametrize("target", ["sm_90a", "sm_80", "gfx942"])
def test_sums_are_right_with_the_promise(target):
    a, sums = np.random.default_rng(0).integers(-2, 3, (12, 64, 64)).astype(np.float16), np.zeros((3, 64, 64), np.float32)
    MODULE.twice[(2,)](a, sums, 6, True, target=target)
    np.testing.assert_array_equal(sums, 2 * (a.astype(float) @ a).reshape(4, 3, 64, 64).sum(0))


@pytest.mark.parametrize("target", ["sm_90a", "gfx942"])
def test_accesses_through_the_argument_itself_keep_their_order(target):
    x, state = np.random.default_rng(0).integers(9, size=(6, 512)).astype(np.float32), np.zeros((7, 512), np.float32)
    MODULE.recurrence[(1,)](x, state, 6, target=target)
    np.testing.assert_array_equal(state[1:], state[:-1, ::-1] + x)


@pytest.mark.parametrize("kernel, signature, message", [
    ("moved", "*fp32", "promises.py:25:.*a pointer just as the kernel was given it"),
    ("number", "*fp32, i32", "promises.py:29:.*a pointer just as the kernel was given it"),
    ("sometimes", "*fp32, i32", "promises.py:34:.*holds for the whole launch"),
])
def test_wrong_promises(kernel, signature, message):
    with pytest.raises(nereid.Error, match=message):
        getattr(MODULE, kernel).compile(signature, target="sm_90a")
