"""Triton's code is known to work on these chips, so it must give the right numbers in the simulator.

That holds the simulator's reading of the manuals against one that owes nothing to this project.
"""

import ml_dtypes
import numpy as np
import pytest

pytestmark = pytest.mark.xdist_group("oracle")

F16, BF16, F32, E4M3, E5M2 = np.float16, ml_dtypes.bfloat16, np.float32, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
PRODUCTS = {"sm_100a": r"tcgen05\.mma", "sm_120a": r"mma\.sync", "gfx942": "mfma", "gfx950": "mfma",
            "gfx1100": "wmma", "gfx1201": "wmma", "gfx1250": "wmma"}
TENSOR_OPERAND = r"tcgen05\.mma\S* \[ \$0 \+ \d+ \], \["


def integers(shape, dtype, seed, by_columns=False):
    """Small, so that every sum is exact."""
    values = np.random.default_rng(seed).integers(-4, 5, shape).astype(F32).astype(dtype)
    return np.asfortranarray(values) if by_columns else values


def product(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def gemm(target, dtype, tile=(128, 64, 64), columns="", **options):
    """`columns` names the operands that are stored by columns."""
    name = f"{target}-{np.dtype(dtype).name}-{'x'.join(map(str, tile))}-{columns}"
    return pytest.param(target, dtype, tile, columns, {"uses": PRODUCTS[target]} | options, id=name)


@pytest.mark.parametrize("target, dtype, tile, columns, options", [
    *(gemm(target, F16) for target in PRODUCTS),
    *(gemm(target, np.int8, columns="b", newest=target == "sm_100a") for target in PRODUCTS),
    *(gemm(target, E4M3, columns="b") for target in ("sm_100a", "sm_120a", "gfx950", "gfx1201", "gfx1250")),
    gemm("gfx942", ml_dtypes.float8_e4m3fnuz, columns="b"),
    gemm("gfx950", BF16, (16, 64, 64), uses=[r"mfma\.f32\.16x16x32", r"buffer\.load\.lds"]),
    gemm("gfx950", E5M2, (64, 64, 128), uses=r"ds\.read\.tr8"),
    gemm("gfx1250", E5M2, (64, 64, 128), uses=[r"ds\.load\.tr8", "16x16x128"]),
    gemm("gfx1250", BF16, columns="a", uses=[r"ds\.load\.tr16", r"load\.async\.to\.lds"]),
    gemm("gfx1250", F32, (64, 64, 16), uses=r"16x16x4\.f32"),
    # Each width of a swizzle in both majors, and both heights of an accumulator.
    gemm("sm_100a", BF16, (64, 32, 32), "a"),
    gemm("sm_100a", F16, (128, 16, 16)),
    gemm("sm_100a", F16, (128, 256, 32), "ab", num_warps=8),
    gemm("sm_100a", E5M2, (128, 128, 64), "a"),
    gemm("sm_100a", E4M3, (64, 32, 32), "a"),
    gemm("sm_100a", F32, (128, 64, 32), "b", uses="kind::tf32"),
    gemm("sm_100a", F32, (128, 64, 32), "a", uses="kind::tf32", newest=True),
])
def test_gemm(run_triton, target, dtype, tile, columns, options):
    m, n, k = tile[0], 2 * tile[1], 4 * tile[2]
    a, b = integers((m, k), dtype, 0, "a" in columns), integers((k, n), dtype, 1, "b" in columns)
    c = np.zeros((m, n), np.int32 if dtype == np.int8 else F32)
    run_triton("oracle_kernels:gemm", target, a, b, c, m, n, k, grid=(1, 2), num_stages=3 if target[0] == "s" else 2,
               BM=tile[0], BN=tile[1], BK=tile[2], A_BY_COLUMNS="a" in columns, B_BY_COLUMNS="b" in columns, **options)
    np.testing.assert_array_equal(c, product(a, b))


@pytest.mark.parametrize("dtype, rows", [(E4M3, 128), (np.int8, 64), (F32, 128)])
def test_an_operand_in_tensor_memory(run_triton, dtype, rows):
    a, c = integers((rows, 64), dtype, 0), integers((64, 64), dtype, 1, True)
    b = np.asfortranarray(np.eye(64, dtype=F32)[np.random.default_rng(2).permutation(64)].astype(dtype))
    out = np.zeros((rows, 64), np.int32 if dtype == np.int8 else F32)
    run_triton("oracle_kernels:chained", "sm_100a", a, b, c, out, M=rows, N=64, newest=True, uses=TENSOR_OPERAND)
    np.testing.assert_array_equal(out, product(product(a, b), c))


@pytest.mark.parametrize("target", ["sm_100a", "sm_120a"])
def test_gemm_by_tma(run_triton, target):
    a, b, c = integers((128, 256), F16, 0), integers((256, 128), F16, 1), np.zeros((128, 128), F32)
    run_triton("oracle_kernels:host_described_gemm", target, (a, (128, 64)), (b, (64, 64)), c, 128, 256, grid=(1, 2),
               BM=128, BN=64, BK=64, uses=[PRODUCTS[target], r"cp\.async\.bulk\.tensor"])
    np.testing.assert_array_equal(c, product(a, b))


def test_ragged_gemm_by_tensor_copies(run_triton):
    a, b, c = integers((80, 176), F16, 0), integers((176, 112), F16, 1), np.zeros((80, 112), F32)
    run_triton("oracle_kernels:described_gemm", "gfx1250", a, b, c, 80, 112, 176, grid=(2, 2), num_stages=2,
               BM=64, BN=64, BK=64, uses=[r"tensor\.load\.to\.lds", r"tensor\.store\.from\.lds"])
    np.testing.assert_array_equal(c, product(a, b))


@pytest.mark.parametrize("target, rows", [*((target, 128) for target in PRODUCTS), ("sm_100a", 64)])
def test_attention(run_triton, target, rows):
    q, k, v = np.random.default_rng(0).standard_normal((3, 256, 64)).astype(F16)
    out = np.zeros((rows, 64), F32)
    chained = TENSOR_OPERAND if target == "sm_100a" else PRODUCTS[target]
    run_triton("oracle_kernels:attention", target, q, k, v, out, 256, 0.25, D=64, BM=rows, BN=64, num_stages=2, uses=chained)
    weights = np.exp2(product(q[:rows], k.T) * 0.25)
    np.testing.assert_allclose(out, product(weights / weights.sum(1, keepdims=True), v), atol=2e-3)


def scaled_operand(rows, depth, kind, run, grouped, seed):
    """The bytes of a matrix and of its scales, and its values."""
    random = np.random.default_rng(seed)
    if kind == "e2m1":
        codes = random.integers(0, 16, (rows, depth), np.uint8)
        data, values = codes[:, ::2] | codes[:, 1::2] << 4, codes.view(ml_dtypes.float4_e2m1fn)
    else:
        data = values = integers((rows, depth), E4M3 if kind == "e4m3" else E5M2, seed)
    if run == 32:
        scales = random.integers(125, 130, (rows, depth // run), np.uint8)
        factors = np.exp2(scales - 127.0)
    else:
        factors = random.integers(1, 16, (rows, depth // run)) / 4
        scales = factors.astype(E4M3)
    if grouped:
        scales = scales.reshape(rows // 128, 4, 32, -1, 4).transpose(0, 3, 2, 1, 4).copy()
    return data, scales, values.astype(np.float64) * factors.repeat(run, 1)


SCALED = {"sm_100a": r"tcgen05\.mma.*block_scale", "sm_120a": r"mma\.sync.*block_scale", "gfx950": r"mfma\.scale",
          "gfx1250": r"wmma\.scale"}


def scaled(target, kinds, run=32, tile=(128, 128), grouped=False, **options):
    name = f"{target}-{kinds}-{run}-{tile[0]}x{tile[1]}" + "-grouped" * grouped
    return pytest.param(target, *kinds.split("-"), run, tile, grouped, {"uses": SCALED.get(target, PRODUCTS[target])} | options, id=name)


@pytest.mark.parametrize("target, left, right, run, tile, grouped, options", [
    *(scaled(target, "e2m1-e2m1", newest=target in ("sm_120a", "gfx942"), tile=(128, 128) if target in SCALED else (32, 32)) for target in PRODUCTS),
    *(scaled(target, "e4m3-e5m2") for target in SCALED),
    *(scaled(target, "e4m3-e2m1") for target in ("sm_100a", "gfx950", "gfx1250")),
    *(scaled(target, "e2m1-e2m1", 16, newest=True) for target in ("sm_100a", "sm_120a", "gfx1250")),
    scaled("gfx950", "e2m1-e5m2", tile=(16, 64), uses="16x16x128"),
    scaled("sm_100a", "e4m3-e4m3", tile=(128, 256), grouped=True, uses=r"tcgen05\.cp.*warpx4", newest=True),
    scaled("sm_100a", "e2m1-e2m1", 16, tile=(128, 256), grouped=True, uses=r"tcgen05\.cp.*warpx4", newest=True),
])
def test_scaled_gemm(run_triton, target, left, right, run, tile, grouped, options):
    (m, n), k = tile, 384
    a, a_scales, a_values = scaled_operand(m, k, left, run, grouped, 0)
    b, b_scales, b_values = scaled_operand(n, k, right, run, grouped, 1)
    c = np.zeros((m, n), F32)
    run_triton("oracle_kernels:scaled_gemm", target, a, b, a_scales, b_scales, c, m, n, k, BM=m, BN=n, BK=128,
               A=left, B=right, RUN=run, GROUPED=grouped, num_stages=3 if target == "sm_100a" else 2, **options)
    np.testing.assert_array_equal(c, a_values @ b_values.T)


@pytest.mark.parametrize("kind", ["e2m1", "e4m3"])
@pytest.mark.parametrize("target, uses", [("gfx950", r"cvt\.scalef32\.pk"), ("gfx1250", r"cvt\.scale\.pk8")])
def test_weights_decoded_by_the_chip(run_triton, target, uses, kind):
    a, c = integers((32, 128), BF16, 0), np.zeros((32, 32), F32)
    b, scales, values = scaled_operand(32, 128, kind, 32, False, 1)
    run_triton("oracle_kernels:weighted_gemm", target, a, b, scales, c, B=kind, uses=uses)
    np.testing.assert_array_equal(c, product(a, values.T))


@pytest.mark.parametrize("rows, shape", [(128, "16x64b"), (128, "16x128b"), (128, "16x256b"), (64, "16x128b"), (64, "16x256b")])
@pytest.mark.parametrize("stores", [False, True])
def test_shapes_of_tensor_memory(run_triton, rows, shape, stores):
    """The other half of each trip has the shape in which Triton reads its products."""
    x = np.arange(rows * 32, dtype=F32).reshape(rows, 32)
    out = np.zeros_like(x)
    run_triton("gluon_kernels:round_trip", "sm_100a", x, out, M=rows, N=32, STORE=shape if stores else "32x32b",
               LOAD="32x32b" if stores else shape, newest=True, uses=rf"tcgen05\.{'st' if stores else 'ld'}\S*{shape}")
    np.testing.assert_array_equal(out, x)


@pytest.mark.parametrize("swizzle", [32, 64, 128])
def test_copy_to_tensor_memory(run_triton, swizzle):
    x = np.arange(128 * 64, dtype=F32).reshape(128, 64)
    out = np.zeros_like(x)
    run_triton("gluon_kernels:copied", "sm_100a", x, out, M=128, N=64, SWIZZLE=swizzle, newest=True, uses=r"tcgen05\.cp")
    np.testing.assert_array_equal(out, x)
