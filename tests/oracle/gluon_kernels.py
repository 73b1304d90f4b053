"""Kernels in Gluon, Triton's lower dialect, for instructions that Triton would not choose itself."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell as bw


@gluon.jit
def places(M: gl.constexpr, N: gl.constexpr, layout: gl.constexpr):
    return gl.arange(0, M, gl.SliceLayout(1, layout))[:, None] * N + gl.arange(0, N, gl.SliceLayout(0, layout))[None, :]


@gluon.jit
def round_trip(x, out, M: gl.constexpr, N: gl.constexpr, STORE: gl.constexpr, LOAD: gl.constexpr):
    """Stores a tile to tensor memory in one shape, and loads it in another."""
    memory = bw.allocate_tensor_memory(gl.float32, [M, N], bw.TensorMemoryLayout([M, N], col_stride=1))
    stored: gl.constexpr = memory.get_reg_layout(instr_variant=STORE)
    loaded: gl.constexpr = memory.get_reg_layout(instr_variant=LOAD)
    memory.store(gl.load(x + places(M, N, stored)))
    gl.store(out + places(M, N, loaded), memory.load(loaded))


@gluon.jit
def copied(x, out, M: gl.constexpr, N: gl.constexpr, SWIZZLE: gl.constexpr):
    """Moves a tile to tensor memory by tcgen05.cp."""
    memory = bw.allocate_tensor_memory(gl.float32, [M, N], bw.TensorMemoryLayout([M, N], col_stride=1))
    layout: gl.constexpr = memory.get_reg_layout()
    shared = gl.allocate_shared_memory(gl.float32, [M, N], gl.NVMMASharedLayout(SWIZZLE, 32),
                                       gl.load(x + places(M, N, layout)))
    done = gl.allocate_shared_memory(gl.int64, [1], bw.mbarrier.MBarrierLayout())
    bw.mbarrier.init(done, 1)
    bw.fence_async_shared()
    bw.tcgen05_copy(shared, memory)
    bw.tcgen05_commit(done)
    bw.mbarrier.wait(done, 0)
    gl.store(out + places(M, N, layout), memory.load(layout))
