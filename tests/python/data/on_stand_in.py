"""Launches on two stand-in GPUs, with the few parts of PyTorch that the package uses."""

import ctypes
import os
import sys
import tempfile
from pathlib import Path
from types import ModuleType, SimpleNamespace

import nereid
import numpy as np

HIP = sys.argv[1] == "hip"
library = ctypes.CDLL(os.environ["NEREID_HIP_LIBRARY" if HIP else "NEREID_CUDA_LIBRARY"])
trace = tempfile.NamedTemporaryFile("r")
os.environ["NEREID_STANDIN_TRACE"] = trace.name


def create(ordinal, cuda, hip, *arguments):
    """Makes an object on a device, and leaves no context current."""
    handle = ctypes.c_void_p()
    if HIP:
        assert library.hipSetDevice(ordinal) == 0
    else:
        assert library.cuDevicePrimaryCtxRetain(ctypes.byref(handle), ordinal) == 0
        assert library.cuCtxPushCurrent_v2(handle) == 0
    assert getattr(library, hip if HIP else cuda)(ctypes.byref(handle), *arguments) == 0
    assert (library.hipSetDevice(0) if HIP else library.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p()))) == 0
    return handle.value


def allocate(ordinal):
    return create(ordinal, "cuMemAlloc_v2", "hipMalloc", ctypes.c_size_t(4096))


class Tensor:
    dtype, shape = "torch.int32", (1024,)

    def __init__(self, ordinal):
        self.is_cuda, self.device = ordinal >= 0, SimpleNamespace(type="cuda" if ordinal >= 0 else "cpu")
        self.host = np.zeros(1024, np.int32)
        address = allocate(ordinal) if self.is_cuda else self.host.ctypes.data
        self.data_ptr, self.get_device, self.stride = lambda: address, lambda: ordinal, lambda: (1,)
        self.untyped_storage = lambda: SimpleNamespace(data_ptr=self.data_ptr, nbytes=lambda: 4096)


def refused(message, *arguments, **keywords):
    try:
        module.copy[(1,)](*arguments, **keywords)
    except nereid.Error as error:
        return message in str(error)


gpus = nereid.devices()
streams, asked = [create(i, "cuStreamCreate", "hipStreamCreateWithFlags", 0) for i in (0, 1)], []
torch = sys.modules["torch"] = ModuleType("torch")
torch.Tensor, torch.int32, torch.version = Tensor, Tensor.dtype, SimpleNamespace(hip="6" if HIP else None)
torch.cuda = SimpleNamespace(is_initialized=lambda: False)
torch._C = SimpleNamespace(_cuda_getCurrentRawStream=lambda i: asked.append(i) or streams[i])

compiles, tunings = [], []
module = nereid.load(Path(__file__).with_name("samples.py"), on_compile=compiles.append,
                     on_tuning=tunings.append)
first, second, cpu = Tensor(0), Tensor(1), Tensor(-1)

# A stand-in refuses a stream of another device, so each launch proves that the two agree.
for tensor in (second, first, second):
    asked.clear()
    module.copy[(3, 2)](tensor, tensor, 100)
    assert set(asked) == {tensor.get_device()}
assert [event.target for event in compiles] == [gpus[1].target, gpus[0].target]
assert len(trace.readlines()) == 3

array = SimpleNamespace(__cuda_array_interface__={
    "typestr": "<f2", "shape": (8, 8), "data": (allocate(1) + 2, False), "stream": streams[1]})
module.put[(1,)](array, 2)
assert (compiles[-1].target, compiles[-1].signature) == (gpus[1].target, "*fp16, i32")

module.tuned[lambda meta: (nereid.cdiv(meta["n"], meta["BLOCK"]),)](first, 1024)
assert [event.kind for event in tunings] == ["dropped", "timed", "timed", "chosen"]

assert refused("'out' of 'copy' is not on the same GPU", first, second, 8)
assert refused("'x' of 'copy' is in host memory", cpu.host, first, 8)
assert refused("is a tensor on the CPU", cpu, cpu, 8)
assert refused("not sm_80", first, first, 8, target="sm_80")
assert refused("cannot launch", first, first, 100, stream=streams[1])
module.put[(1,)](cpu, 9, target="gfx1100")
assert cpu.host[0] == 9
