"""Launches on two stand-in GPUs."""

from pathlib import Path
from types import SimpleNamespace

import nereid
from stand_in_torch import Tensor, allocate, asked, gpus, streams, trace


def refused(message, *arguments, **keywords):
    try:
        module.copy[(1,)](*arguments, **keywords)
    except nereid.Error as error:
        return message in str(error)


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
