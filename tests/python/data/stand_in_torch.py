"""Two stand-in GPUs, and the few parts of PyTorch that the package uses."""

import ctypes
import os
import sys
import tempfile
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


gpus = nereid.devices()
streams, asked = [create(i, "cuStreamCreate", "hipStreamCreateWithFlags", 0) for i in (0, 1)], []
torch = sys.modules["torch"] = ModuleType("torch")
torch.Tensor, torch.int32, torch.version = Tensor, Tensor.dtype, SimpleNamespace(hip="6" if HIP else None)
torch.cuda = SimpleNamespace(is_initialized=lambda: False)
torch._C = SimpleNamespace(_cuda_getCurrentRawStream=lambda i: asked.append(i) or streams[i])
