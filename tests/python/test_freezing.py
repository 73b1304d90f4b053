"""What a frozen module takes after a warm-up."""

import nereid
import numpy as np
import pytest

SOURCE = """
import triton, triton.language as tl
@triton.jit
def k(out, value, pair, SCALE: tl.constexpr = 1):
    tl.store(out, (value + pair[1]) * SCALE)
"""


@pytest.mark.parametrize("warm", [0, 1, 8, 16])
def test_a_warm_up_value_promises_nothing(warm):
    module, out = nereid.parse(SOURCE, on_compile=(events := []).append), np.zeros(8, np.int32)
    module.k[(1,)](out, warm, (0.5, warm), target="sm_80")
    module.freeze()
    events.clear()
    for offset, value in enumerate((5, 0, 1, 24, -32)):
        module.k[(1,)](out[offset:], value, (0.5, 3 * value), target="sm_80")
    assert (list(out[:5]), events) == ([20, 0, 4, 96, -128], [])
    for scale in (2, 1.0, True):
        with pytest.raises(nereid.Error, match="frozen.*'SCALE'"):
            module.k[(1,)](out, warm, (0.5, warm), scale, target="sm_80")


def test_a_descriptor_is_matched_by_its_type_and_block():
    module = nereid.parse(SOURCE.replace("(value + pair[1]) * SCALE", "tl.sum(pair.load([value]))"))
    out, data = np.zeros(1, np.float32), np.arange(64, dtype=np.float32)
    module.k[(1,)](out, 0, nereid.TensorDescriptor(data, [64], [1], [4]), target="sm_80")
    module.freeze()
    module.k[(1,)](out, 4, nereid.TensorDescriptor(data, [7], [1], [4]), target="sm_80")
    assert out[0] == 4 + 5 + 6
    with pytest.raises(nereid.Error, match="frozen.*'pair'"):
        module.k[(1,)](out, 4, nereid.TensorDescriptor(data, [64], [1], [8]), target="sm_80")


def test_a_zero_costs_no_other_fact():
    module, out = nereid.parse(SOURCE, on_compile=(events := []).append), np.zeros(8, np.int32)
    module.k.prepare_for(out, 0, (1, 32), target="sm_80")
    module.freeze()
    assert "*i32:16, i32, (i32:1, i32:16), 1" in [event.signature for event in events]
