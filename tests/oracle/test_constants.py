"""For the same tiles, Nereid writes the descriptors that Triton writes. No simulator takes part."""

import re
from pathlib import Path

import nereid
import pytest

pytestmark = pytest.mark.xdist_group("oracle")


def descriptors(ir):
    """The instruction descriptors, and the upper words of the matrix descriptors: their swizzles and strides."""
    instructions, words = set(), set()
    for a, b, description in re.findall(r"tcgen05\.mma.*?\(i32 [^,]*, i64 (%\w+), i64 (%\w+), i32 (-?\d+)", ir):
        instructions.add(hex(int(description) % 2**32))
        for side, name in (("a", a), ("b", b)):
            words.add((side, hex(int(re.search(rf"{name} = (?:or|add)[a-z ]* i64 %\w+, (-?\d+)", ir)[1]) % 2**64 >> 32)))
    assert instructions
    return instructions, words


def gemm(dtype, m, n, k, columns=""):
    constants = {"BM": m, "BN": n, "BK": k, "A_BY_COLUMNS": "a" in columns, "B_BY_COLUMNS": "b" in columns}
    return pytest.param("gemm", [f"*{dtype}"] * 2 + ["*fp32"], constants, id=f"{dtype}-{m}x{n}x{k}-{columns}")


def scaled(kind, dtype, block, scales):
    constants = {"BM": 128, "BN": 128, "BK": 128, "A": kind, "B": kind, "RUN": block, "GROUPED": False}
    return pytest.param("scaled_gemm", [dtype, dtype, scales, scales, "*fp32"], constants, id=f"{kind}-{block}")


@pytest.mark.parametrize("kernel, pointers, constants", [
    gemm("bf16", 128, 128, 64), gemm("fp16", 64, 32, 32, "a"), gemm("fp16", 128, 256, 16, "b"),
    gemm("fp8e5", 128, 64, 128, "b"), gemm("fp32", 128, 64, 32, "b"),
    scaled("e4m3", "*fp8e4nv", 32, "*u8"), scaled("e2m1", "*u8", 32, "*u8"), scaled("e2m1", "*u8", 16, "*fp8e4nv"),
])
def test_descriptors(compile_with_triton, kernel, pointers, constants):
    types = pointers + ["i32"] * 3
    theirs = compile_with_triton(False, kernel=f"oracle_kernels:{kernel}", types=types, constants=constants,
                                 target="sm_100a", options={"num_warps": 4})["ir"]
    signature = ", ".join([f"{it}:16" for it in types] + list(map(repr, constants.values())))
    ours = nereid.load(Path(__file__).with_name("oracle_kernels.py"))[kernel].compile(signature, "sm_100a").text("llvm")
    assert descriptors(ours) == descriptors(theirs)
