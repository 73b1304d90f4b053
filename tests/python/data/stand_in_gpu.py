"""Lets Triton's real CUDA driver and launcher work on the stand-in library, which PyTorch cannot use."""

import ctypes
import os

import torch
import triton
from triton.backends.nvidia.driver import CudaDriver

cuda = ctypes.CDLL(os.environ["NEREID_CUDA_LIBRARY"], ctypes.RTLD_GLOBAL)
context = ctypes.c_void_p()
assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == cuda.cuCtxSetCurrent(context) == 0
stream = ctypes.c_void_p()
assert cuda.cuStreamCreate(ctypes.byref(stream), 1) == 0

driver = CudaDriver()
driver.get_current_device = lambda: 0
driver.get_current_stream = lambda _: stream.value
driver.get_device_capability = lambda _: (9, 0)
triton.runtime.driver.set_active(driver)


class Tensor:
    is_cuda, dtype = True, torch.float32

    def __init__(self):
        address = ctypes.c_void_p()
        assert cuda.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(4096)) == 0
        self.data_ptr = address.value.__int__
