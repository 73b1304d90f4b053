"""However a product or attention is written, Hopper gets the same schedule."""

from pathlib import Path

import nereid
import pytest
from support import needs_ptxas

pytestmark = needs_ptxas

KERNELS = Path(__file__).parents[1] / "benchmarks" / "kernels"
P, N, BOUNDS = "*bf16:16,", "i32:16,", "*i32:16,"
STRIDED = P * 3 + N * 3 + f"{N} i32:1," * 3
GEMMS = dict.fromkeys(["recomputed", "block_pointers", "descriptors", "hinted", "persistent"], STRIDED) | {
    "batched": P * 3 + N * 9, "linear": P * 4 + N * 3 + "'silu',", "segmented": P * 3 + BOUNDS + N * 2}
ATTENTIONS = dict.fromkeys(["natural_exp", "block_pointers", "descriptors"], P * 4 + N * 5) | {
    "packed": P * 4 + BOUNDS + N * 2}


def remarks_of(file, name, signature, stages):
    compiled = nereid.load(KERNELS / file)[name].compile(signature, "sm_90a", num_warps=8, num_stages=stages)
    resources = compiled.resources()
    assert resources.spill_bytes == 0
    assert resources.assembler_notes == []
    assert [remark.message for remark in compiled.remarks() if remark.kind != "applied" and "not merged" not in remark.message] == []
    messages = "\n".join(remark.message for remark in compiled.remarks())
    assert "a producer loads this by bulk copy" in messages
    assert "stored by bulk copy" in messages
    return messages


@pytest.mark.parametrize("name", GEMMS)
def test_a_product_moves_by_bulk_copy(name):
    messages = remarks_of("gemm_rewrites.py", name, GEMMS[name] + "128, 256, 64", 4)
    assert ("drawn from a queue" in messages) == (name in ("segmented", "persistent"))


@pytest.mark.parametrize("name", ATTENTIONS)
def test_attention_moves_by_bulk_copy_and_folds_its_scale(name):
    messages = remarks_of("attention_rewrites.py", name, ATTENTIONS[name] + "fp32, 128, True, 128, 128", 2)
    assert "the scale is folded" in messages
    assert "drawn from a queue" in messages
    assert "the running sum crosses threads after the loop" in messages
