"""Nereid's own code for tensor memory, less one kind of instruction, is stopped at a line of the source."""

import re
from pathlib import Path

import nereid
import numpy as np
import pytest


@pytest.fixture(scope="module")
def compiled():
    """Without the optional passes it needs no launch plan."""
    kernel = nereid.load(Path(__file__).with_name("oracle_kernels.py")).chained
    made = kernel.compile("*fp16:16, *fp16:16, *fp16:16, *fp32:16, 128, 64", "sm_100a", optimize=False)
    return made.text("llvm"), made.resources()


@pytest.mark.parametrize("deleted, words", [
    (None, None),
    ("tcgen05.commit", "deadlock"),
    ("mbarrier.try_wait", "race on tensor memory"),
    ("tcgen05.wait::st", "with no tcgen05.wait::st"),
    ("tcgen05.fence::before_thread_sync", "with no tcgen05.fence::before_thread_sync"),
    ("tcgen05.fence::after_thread_sync", "with no tcgen05.fence::after_thread_sync"),
    ("tcgen05.wait::ld", "with no tcgen05.wait::ld"),
    ("fence.proxy.async", "with no fence.proxy.async"),
    ("tcgen05.dealloc", "ends with no tcgen05.dealloc"),
])
def test_deletion(simulate, compiled, deleted, words):
    a, b, c = (np.random.default_rng(rows).integers(-2, 3, (rows, 64)).astype(np.float16) for rows in (128, 64, 64))
    out, (ir, resources) = np.zeros((128, 64), np.float32), compiled

    def run(text):
        simulate(text, "chained", "sm_100a", a, b, c, out, threads=resources.threads, shared=resources.shared_bytes)

    if not deleted:
        run(ir)
        return np.testing.assert_array_equal(out, a.astype(float) @ b.T @ c.T)
    with pytest.raises(AssertionError, match=rf"oracle_kernels\.py:\d+:\d+: error: .*{words}"):
        run(re.sub(rf'asm sideeffect "[^"]*{deleted}[^"]*"', 'asm sideeffect ""', ir))
