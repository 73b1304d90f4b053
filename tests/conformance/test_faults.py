"""What the simulator reports about a kernel's source, on every target."""

from pathlib import Path

import numpy as np
import pytest

LINES = Path(__file__).with_name("fault_kernels.py").read_text().splitlines()


def place(comment):
    (number,) = (number for number, line in enumerate(LINES, 1) if line.endswith(f"# {comment}"))
    return rf"fault_kernels\.py:{number}:\d+"


@pytest.fixture
def simulate(run, backend):
    if backend in ("gpu", "triton"):
        pytest.skip("only the simulator reports faults")
    return lambda name, *args, **options: run(f"fault_kernels:{name}", *args, **options)


def zeros(size):
    return np.zeros(size, np.float32)


@pytest.mark.parametrize("sizes, line, name", [((63, 64), "reads", "x"), ((64, 63), "writes", "out")])
def test_out_of_bounds(simulate, sizes, line, name):
    with pytest.raises(Exception, match=f"{place(line)}: error: out of bounds: .* of '{name}', which has 252 bytes"):
        simulate("unmasked", *map(zeros, sizes), BLOCK=64)


@pytest.mark.parametrize("row", [40_000, 65_536])  # The second wraps back to the start.
def test_overflow_names_the_product_and_the_access(simulate, row):
    with pytest.raises(Exception, match=f"(?s){place('multiplies')}: error: a 32-bit offset overflowed.*{place('uses')}: note"):
        simulate("far_row", zeros(64), zeros(64), row, 65_536, 64)


def test_overflow_in_a_loop(simulate):
    with pytest.raises(Exception, match=f"{place('advances')}: error: a 32-bit offset overflowed"):
        simulate("marching", zeros(64), zeros(4), 2**30, 5)


def test_overflow_that_is_masked_off_is_allowed(simulate):
    simulate("far_row", zeros(64), out := zeros(64) + 1, 40_000, 65_536, 0)
    assert not out.any()


def test_a_hash_may_wrap(simulate):
    simulate("hashed", np.arange(64, dtype=np.float32), out := zeros(64), 1_640_531_527)
    np.testing.assert_array_equal(out, np.arange(64) * 1_640_531_527 >> 20 & 63)


def test_false_alignment_hint(simulate, backend):
    if backend.startswith("gfx"):
        pytest.skip("a buffer load needs only the alignment of a dword")
    with pytest.raises(Exception, match=f"{place('trusts')}: error: misaligned"):
        simulate("false_promise", zeros(2048), zeros(1024), 3)


def test_programs_meet_or_deadlock(simulate):
    simulate("wait_for", counter := np.zeros(1, np.int32), 20, grid=(20,))
    assert counter[0] == 20
    with pytest.raises(Exception, match=f"{place('spins')}: error: deadlock"):
        simulate("wait_for", np.zeros(1, np.int32), 21, grid=(20,))
