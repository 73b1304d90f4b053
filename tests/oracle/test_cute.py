"""Data that is laid out as NVIDIA's CuTe says, under CuTe's descriptors, gives the right results in the simulator.

This reaches modes that Triton never uses.
"""

import json
import os
import subprocess
import sysconfig
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

HERE = Path(__file__).parent
CUTE = Path(os.environ.get("CUTE_PACKAGES", HERE.parents[1] / ".venv/cutlass"))
HEADERS = [CUTE / "cutlass_library/source/include", CUTE / "nvidia/cu13/include/cccl",
           Path(sysconfig.get_path("purelib")) / "nvidia/cu13/include"]
COLUMNS, B_START, END = 64, 1 << 14, 1 << 15

pytestmark = [pytest.mark.xdist_group("cute"), pytest.mark.skipif(not CUTE.is_dir(), reason="./dev test installs CuTe")]


@pytest.fixture(scope="module")
def facts(tmp_path_factory):
    program = tmp_path_factory.mktemp("cute") / "facts"
    subprocess.run(["c++", "-std=c++17", "-w", *(f"-I{it}" for it in HEADERS), HERE / "CuteFacts.cpp", "-o", program], check=True)
    text = subprocess.run([program], capture_output=True, text=True, check=True).stdout
    # On a host CuTe has no shared addresses. It says so, and takes 0.
    lines = text.replace("ERROR: cast_smem_ptr_to_uint not supported but used.\n", "").splitlines()
    return {fact["name"]: fact for fact in map(json.loads, lines)}


def registers(first, count):
    return "{" + ",".join(f"r{index}" for index in range(first, first + count)) + "}"


def each(count, statement):
    return "".join(statement.format(index=index, byte=4 * index) for index in range(count))


def run_ptx(simulate, body, inputs, outputs, target="sm_100a"):
    """Each thread has its row of `inputs` at `in`, and fills its row of the result at `out`. Shared memory is at `s`."""
    inputs = np.ascontiguousarray(inputs).view(np.uint32)
    result = np.zeros((len(inputs), outputs), np.uint32)
    text = f"""{{.reg .b32 r<{COLUMNS}>, t, s, base, own; .reg .b64 in, out, a, b; .reg .pred leader, first, done;
        mov.u32 t, %tid.x; mov.u32 s, $2; setp.eq.u32 leader, t, 0; setp.lt.u32 first, t, 32;
        mad.wide.u32 in, t, {inputs[0].nbytes}, $0; mad.wide.u32 out, t, {4 * outputs}, $1;
        {body} {each(outputs, "st.global.b32 [out+{byte}], r{index};")}}}"""
    simulate(f"""target datalayout = "e-p3:32:32"
        @s = external addrspace(3) global [0 x i8]
        define void @k(ptr %in, ptr %out) {{
          call void asm sideeffect "{text}", "l,l,r"(ptr %in, ptr %out, ptr addrspace(3) @s)
          ret void
        }}""", "k", target, inputs, result, threads=len(inputs), shared=END + 16)
    return result


def with_tensor_memory(body):
    """`base` is its address, and `own` that of the wave's lanes."""
    return f"""@first tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [s+{END + 8}], {COLUMNS};
        @leader mbarrier.init.shared::cta.b64 [s+{END}], 1; fence.proxy.async; bar.sync 0;
        ld.shared.b32 base, [s+{END + 8}]; and.b32 own, t, 96; mad.lo.u32 own, own, 65536, base;
        {body} tcgen05.wait::ld.sync.aligned; bar.sync 0;
        @first tcgen05.dealloc.cta_group::1.sync.aligned.b32 base, {COLUMNS};"""


@pytest.mark.parametrize("name", ["unswizzled", "swizzle 32", "swizzle 64", "swizzle 128", "wide atoms"])
def test_descriptors(simulate, facts, name):
    fact, random = facts[name], np.random.default_rng(0)
    dtype = np.dtype(getattr(ml_dtypes, fact["type"], fact["type"]))
    a, b = (random.integers(0, 256 if dtype == np.uint8 else 8, np.shape(fact[side])) for side in "ab")
    image = np.zeros(END // dtype.itemsize, dtype)
    image[np.array(fact["a"]) // dtype.itemsize] = a.astype(dtype)
    image[(np.array(fact["b"]) + B_START) // dtype.itemsize] = b.astype(dtype)
    words = END // 4 // 128
    body = f"mad.lo.u32 own, t, {4 * words}, s;" + each(words, "ld.global.b32 r0, [in+{byte}]; st.shared.b32 [own+{byte}], r0;")
    body += with_tensor_memory(f"""
        shr.u32 r0, s, 4; cvt.u64.u32 a, r0;
        add.u64 b, a, {fact["b_descriptor"] + B_START // 16}; add.u64 a, a, {fact["a_descriptor"]};
        @leader tcgen05.mma.cta_group::1.kind::{fact["kind"]} [base], a, b, {fact["description"]}, 0;
        @leader tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [s+{END}];
        mbarrier.try_wait.parity.shared::cta.b64 done, [s+{END}], 0; tcgen05.fence::after_thread_sync;
        tcgen05.ld.sync.aligned.32x32b.x{COLUMNS}.b32 {registers(0, COLUMNS)}, [own];""")
    cells = run_ptx(simulate, body, image.reshape(128, -1), COLUMNS).view(np.int32 if dtype == np.uint8 else np.float32)
    np.testing.assert_array_equal(cells[divmod(np.array(fact["d"]), 1 << 16)], fact["sign"] * a @ b.T)


@pytest.mark.parametrize("name", ["32x32b.x2", "16x64b.x2", "16x128b.x2", "16x256b.x2", "32x32b.x2.pack::16b", "16x256b.x2.pack::16b"])
def test_loads(simulate, facts, name):
    places = np.array(facts[name]["halves"])
    count, halves = places.shape[1] // 2, np.arange(32 * 2 * COLUMNS, dtype=np.uint16).reshape(32, -1)
    body = with_tensor_memory(each(COLUMNS, "ld.global.b32 r{index}, [in+{byte}];") + f"""
        tcgen05.st.sync.aligned.32x32b.x{COLUMNS}.b32 [own], {registers(0, COLUMNS)}; tcgen05.wait::st.sync.aligned;
        tcgen05.ld.sync.aligned.{name}.b32 {registers(0, count)}, [own];""")
    np.testing.assert_array_equal(run_ptx(simulate, body, halves, count).view(np.uint16), halves[divmod(places, 2 << 16)])


@pytest.mark.parametrize("shape, form", [("m16n8k32", "mxf8f6f4.scale_vec::1X.f32.e2m1.e4m3"), ("m16n8k64", "mxf4.scale_vec::2X.f32.e2m1.e2m1")])
def test_scaled_mma(simulate, facts, shape, form):
    fact, depth, random = facts[shape], int(shape[-2:]), np.random.default_rng(0)
    codes = [random.integers(0, 16, (depth, size), np.uint8) for size in (16, 8)]
    scales = [random.integers(125, 130, (depth // 32, size), np.uint8).repeat(32, 0) for size in (16, 8)]
    values = [it.view(ml_dtypes.float4_e2m1fn).astype(np.float32) for it in codes]
    if depth == 32:
        # CuTe's fp4_shift_A moves a value to the middle of its byte.
        a, b = codes[0].ravel()[fact["a"]] << 2, values[1].astype(ml_dtypes.float8_e4m3fn).view(np.uint8).ravel()[fact["b"]]
    else:
        a, b = (held[:, ::2] | held[:, 1::2] << 4 for held in (it.ravel()[fact[side]] for it, side in zip(codes, "ab")))
    held = [np.tile(it.ravel()[fact[f"{side}_scales"]][:, ::32], 128 // depth) for it, side in zip(scales, "ab")]
    body = each(8, "ld.global.b32 r{index}, [in+{byte}];") + f"""
        mma.sync.aligned.{shape}.row.col.block_scale.kind::{form}.f32.ue8m0
            {registers(0, 4)}, {registers(0, 4)}, {registers(4, 2)}, {{0, 0, 0, 0}}, r6, {{0, 0}}, r7, {{0, 0}};"""
    sums = run_ptx(simulate, body, np.hstack([a, b, *held]), 4, "sm_120a").view(np.float32)
    left, right = (it * np.exp2(scale - 127.0) for it, scale in zip(values, scales))
    np.testing.assert_array_equal(sums, (right.T @ left).ravel()[fact["d"]])
