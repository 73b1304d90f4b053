"""Each of the newest chips' paths is taken, and gives the right numbers. On a card, this confirms them one by one."""

import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from test_scaled import operand

KERNELS = "../oracle/oracle_kernels"
TYPES = {"float16": "fp16", "bfloat16": "bf16", "float32": "fp32", "int8": "i8", "uint8": "u8", "int32": "i32",
         "float8_e4m3fn": "fp8e4nv"}
ALIKE = {"sm_103a": "sm_100a", "sm_121a": "sm_120a"}
TMA, TDM = r"cp\.async\.bulk\.tensor", "tensor_load_to_lds"


@pytest.fixture
def confirm(run, backend):
    """Runs a kernel, whose code must hold the instructions that `uses` gives for this chip."""
    def run_and_inspect(name, uses, *args, grid, **constants):
        if backend == "triton":
            pytest.skip("the instructions are Nereid's")
        import nereid
        target = nereid.devices()[0].target if backend == "gpu" else backend
        patterns = uses.get(target, uses.get(ALIKE.get(target)))
        if not patterns:
            pytest.skip("the chip has no such path")
        entries = [f"*{TYPES[it.dtype.name]}:16" if isinstance(it, np.ndarray) else "i32:16" if isinstance(it, int) else "fp32"
                   for it in args] + [f"{key}={value!r}" for key, value in constants.items()]
        code = nereid.load(Path(__file__).parent / f"{KERNELS}.py")[name].compile(", ".join(entries), target).text("asm")
        assert [pattern for pattern in patterns if not re.search(pattern, code)] == []
        run(f"{KERNELS}:{name}", *args, grid=grid, **constants)

    return run_and_inspect


@pytest.mark.parametrize("dtype, uses", [pytest.param(*case, id=np.dtype(case[0]).name) for case in [
    (ml_dtypes.bfloat16, {"sm_100a": ["kind::f16", TMA], "sm_120a": [r"mma\.sync", TMA],
                          "gfx1250": ["wmma_f32_16x16x32_bf16", "ds_load_tr16", TDM]}),
    (ml_dtypes.float8_e4m3fn, {"sm_100a": ["kind::f8f6f4"], "gfx1250": [r"wmma_f32_16x16x\d+_fp8", "ds_load_tr8"]}),
    (np.int8, {"sm_100a": ["kind::i8"], "sm_103a": [], "gfx1250": ["wmma_i32_16x16x64_iu8"]}),
    (np.float32, {"sm_100a": ["kind::tf32"], "gfx1250": ["wmma_f32_16x16x4_f32"]}),
]])
def test_gemm(confirm, dtype, uses):
    depth, rng = 128 // np.dtype(dtype).itemsize, np.random.default_rng(0)
    a, b = (rng.integers(-4, 5, shape).astype(np.float32) for shape in [(256, 6 * depth), (6 * depth, 256)])
    c = np.zeros((256, 256), np.int32 if dtype == np.int8 else np.float32)
    confirm("gemm", uses, a.astype(dtype), b.astype(dtype), c, 256, 256, 6 * depth, grid=(2, 2),
            BM=128, BN=128, BK=depth, A_BY_COLUMNS=False, B_BY_COLUMNS=False)
    np.testing.assert_array_equal(c, a @ b)


@pytest.mark.parametrize("left, right, block", [("e4m3", "e4m3", 32), ("e2m1", "e2m1", 32), ("e4m3", "e2m1", 32), ("e2m1", "e2m1", 16)])
def test_scaled_gemm(confirm, left, right, block):
    uses = {"sm_100a": [r"tcgen05\.mma\S*block_scale"], "sm_120a": [r"mma\.sync\S*block_scale"],
            "gfx950": ["mfma_scale"] * (block == 32), "gfx1250": ["wmma_scale"]}
    rng = np.random.default_rng(1)
    (a, s, x), (b, t, y) = (operand(rng, kind, rows, 768, block, float_scales=block == 16) for kind, rows in ((left, 128), (right, 256)))
    c = np.zeros((128, 256), np.float32)
    confirm("scaled_gemm", uses, a, b, s, t, c, 128, 256, 768, grid=(1, 2), BM=128, BN=128, BK=128, A=left, B=right, RUN=block, GROUPED=False)
    np.testing.assert_array_equal(c, x @ y.T)


def test_attention(confirm):
    uses = {"sm_100a": [r"tcgen05\.mma\S*\s+\[[^]]*\],\s*\["], "sm_120a": [r"mma\.sync"], "gfx1250": ["wmma_f32_16x16x32_f16"]}
    q, k, v = (np.random.default_rng(seed).standard_normal((256, 64)).astype(np.float16) for seed in range(3))
    out = np.zeros((256, 64), np.float32)
    confirm("attention", uses, q, k, v, out, 256, 0.25, grid=(2,), D=64, BM=128, BN=64)
    weights = np.exp2(q.astype(float) @ k.T * 0.25)
    np.testing.assert_allclose(out, weights / weights.sum(1, keepdims=True) @ v, atol=2e-3)
