"""Each protocol's streams and flags, and the host's graphs, on a stand-in GPU."""

import ctypes
import gc
from pathlib import Path
from types import SimpleNamespace

import nereid
import pytest
from nereid import _dlpack
from stand_in_torch import HIP, Tensor, allocate, create, library, streams, torch, trace

SAMPLES = Path(__file__).with_name("samples.py")
module, tensor, current = nereid.load(SAMPLES), Tensor(0), streams[0]
first, second = (create(0, "cuStreamCreate", "hipStreamCreateWithFlags", 1) for _ in range(2))


def events():
    """The stream of each launch, and the two streams of each wait."""
    found = [[int(word.split("=")[1], 16) for word in line.split() if word.startswith(("stream=", "for="))]
             for line in trace.readlines()]
    return [tuple(each) if len(each) == 2 else each[0] for each in found]


def array(stream, is_read_only=False, ordinal=0):
    return SimpleNamespace(__cuda_array_interface__={
        "typestr": "<i4", "shape": (8,), "data": (allocate(ordinal), is_read_only), "stream": stream})


class Exported:
    def __init__(self, flags=0):
        self.asked, self.shape = [], ctypes.c_int64(8)
        self.managed = _dlpack._Versioned((1, 0), None, None, flags, _dlpack.Tensor(
            allocate(0), *self.__dlpack_device__(), 1, 0, 32, 1, ctypes.pointer(self.shape)))

    def __dlpack_device__(self):
        return _dlpack.ROCM if HIP else _dlpack.CUDA, 0

    def __dlpack__(self, *, stream=None, max_version=None):
        self.asked.append(stream)
        new = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
        return new(("PyCapsule_New", ctypes.pythonapi))(ctypes.addressof(self.managed), b"dltensor_versioned", None)


copy = module.copy[(1,)]
copy(array(first), array(second), 8)
assert events() == [(first, second), first, (second, first)]
copy(array(first), tensor, 8)
assert events() == [(current, first), current, (first, current)]
copy(array(1), array(None), 8, stream=second)
assert events() == [(second, 0), second, (0, second)]
copy(array(first), array(first), 8)
assert events() == [first]
with pytest.raises(nereid.Error, match="not on the same GPU"):
    copy(array(None), array(None, ordinal=1), 8)

exported = Exported()
copy(exported, tensor, 8)
copy(array(None), exported, 8, stream=second)
copy(exported, array(None), 8)
assert (exported.asked, events()) == ([current, second, 0 if HIP else 1], [current, second, 0])

for frozen in (array(None, is_read_only=True), Exported(flags=1), Exported(flags=2)):
    copy(frozen, tensor, 8)
    with pytest.raises(nereid.Error, match="'out' of 'copy' is read-only"):
        copy(tensor, frozen, 8)
    assert events() == [current]

pinned = Tensor(-1)
address = create(0, "cuMemHostAlloc", "hipHostMalloc", ctypes.c_size_t(4096), 0)
pinned.data_ptr, pinned.is_pinned, torch.cuda.is_initialized = lambda: address, lambda: True, lambda: True
module.put[(1,)](pinned, 9)
module.chatty[(1,)](3, stream=first)
assert events() == [current, first]


def call(cuda, hip, *arguments):
    handles = [ctypes.c_void_p(each) if isinstance(each, int) else each for each in arguments]
    assert getattr(library, hip if HIP else cuda)(*handles) == 0


context, graph, executable = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
if not HIP:
    library.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    library.cuCtxPushCurrent_v2(context)
on_default = array(1)
call("cuStreamBeginCapture_v2", "hipStreamBeginCapture", first, 0)
module.copy[(1,)](on_default, on_default, 8, stream=first)
module.chatty[(1,)](3, stream=first)
del module, copy
gc.collect()
call("cuStreamEndCapture", "hipStreamEndCapture", first, ctypes.byref(graph))
call("cuGraphInstantiateWithFlags", "hipGraphInstantiateWithFlags", ctypes.byref(executable), graph, 0)
assert events() == []
call("cuGraphLaunch", "hipGraphLaunch", executable, first)
nereid.check_replays()

# The stand-in runs no kernel, so this writes what `chatty` would when its assertion fails.
copied, chatted = trace.readlines()
failed = ctypes.c_uint32.from_address(int(chatted.split()[-2].split("=")[1], 16) + 8)
failed.value = 2
with pytest.raises(nereid.Error, match="(?s)n is too large.*replay of a graph"):
    nereid.check_replays()
nereid.check_replays()
failed.value = 2
