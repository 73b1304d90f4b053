"""Says what a Python value means as an argument, where the extension cannot tell by itself."""

import math
import operator
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum
from functools import cache, partial
from types import EllipsisType
from typing import Any, NamedTuple

from . import _dlpack, _live, _native, _spelling, _triton
from ._module import Kernel
from ._records import Error


class Tag(IntEnum):
    VALUE = 0
    POINTER = 1
    TYPE = 2
    FUNCTION = 3
    DESCRIPTOR = 4
    INSTANCE = 5


class Place(IntEnum):
    CUDA = 0
    HIP = 1
    SOME_GPU = 2  # the address tells which
    HOST = 3
    HOST_TENSOR = 4  # simulated only on request, since it is usually a mistake
    ANYWHERE = 5  # empty
    PINNED = 6  # serves any GPU, and is simulated only on request or beside a host array


class Pointer(NamedTuple):
    """native/Converter.cpp reads the fields by position."""

    tag: Tag
    address: int
    element: int
    place: Place
    ordinal: int
    shape: Sequence[int] | None
    strides: Sequence[int] | None  # in elements
    storage: int = 0
    storage_bytes: int = 0
    stream: int | EllipsisType | None = None  # `...` stands for PyTorch's current one
    is_read_only: bool = False
    export: Callable[[int], object] | None = None  # gives the real record, for a launch's stream
    owner: object = None


class DType:
    """A dtype as an argument, where Triton is not installed: `DType("fp16")`."""

    def __init__(self, name: str) -> None:
        if _element(name) is None:
            raise Error(f"there is no type {name!r}")
        self.name = name

    def __repr__(self) -> str:
        return f"nereid.DType({self.name!r})"


@dataclass
class TensorDescriptor:
    """The argument for a parameter that the kernel uses as a tensor descriptor."""

    base: Any
    shape: Sequence[int]
    strides: Sequence[int]  # in elements
    block_shape: Sequence[int]
    padding: str = "zero"  # or "nan"
    round_f32_to_tf32: bool = False


# NumPy, ml_dtypes and PyTorch agree on these names.
_SPELLINGS = {
    "bool": "u1",
    "int1": "u1",
    "bfloat16": "bf16",
    "float8_e4m3fn": "fp8e4nv",
    "float8_e5m2": "fp8e5",
    "float8_e4m3fnuz": "fp8e4b8",
    "float8_e5m2fnuz": "fp8e5b16",
    **{f"float{bits}": f"fp{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
}


class _Refusal(Exception):
    """Completes "argument 'x' ..."."""


def _element(name: str) -> int | None:
    name = name.removeprefix("torch.")
    return _native.scalar_type(_SPELLINGS.get(name, name))


def _require_element(name: str) -> int:
    if (element := _element(name)) is None:
        raise _Refusal(f"has elements of type {name}, which kernels cannot use")
    return element


def _dense_strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _byte_bounds(array: Any) -> tuple[int, int]:
    low = high = array.__array_interface__["data"][0]
    if array.size == 0:
        return low, high
    for count, stride in zip(array.shape, array.strides):
        low += min((count - 1) * stride, 0)
        high += max((count - 1) * stride, 0)
    return low, high + array.itemsize


def _from_numpy(array: Any) -> Pointer:
    if not array.dtype.isnative:
        raise _Refusal("is not in this machine's byte order")
    element = _require_element(array.dtype.name)
    owner = link = array
    while (link := getattr(link, "base", None)) is not None:
        if isinstance(link, sys.modules["numpy"].ndarray):
            owner = link
    low, high = _byte_bounds(owner)
    address = array.__array_interface__["data"][0]
    strides = [stride // array.itemsize for stride in array.strides]
    pointer = Pointer(Tag.POINTER, address, element, Place.HOST, 0, array.shape, strides)
    is_read_only = not (array.flags.writeable and owner.flags.writeable)
    return pointer._replace(storage=low, storage_bytes=high - low, is_read_only=is_read_only)


@cache
def _meet_torch(torch: Any) -> Place:
    """Lets the extension read GPU tensors by itself from now on."""
    place = Place.HIP if getattr(torch.version, "hip", None) else Place.CUDA
    types = {
        getattr(torch, name): _require_element(name)
        for name in _SPELLINGS
        if hasattr(torch, name) and name != "int1"
    }
    current_stream = getattr(torch._C, "_cuda_getCurrentRawStream", None) or (
        lambda ordinal: torch.cuda.current_stream(ordinal).cuda_stream
    )
    _native.install_torch(torch.Tensor, types, current_stream, place)
    return place


def _from_torch(torch: Any, tensor: Any) -> Pointer:
    gpu = _meet_torch(torch)
    element = _require_element(str(tensor.dtype))
    shape, strides = tuple(tensor.shape), tensor.stride()
    pointer = Pointer(Tag.POINTER, tensor.data_ptr(), element, gpu, 0, shape, strides, stream=...)
    if tensor.is_cuda:
        return pointer._replace(ordinal=tensor.get_device())
    if tensor.device.type != "cpu":
        raise _Refusal(f"is a tensor on the device {tensor.device}, which is not a GPU")
    storage = tensor.untyped_storage()
    place = Place.HOST_TENSOR if storage.nbytes() else Place.ANYWHERE
    if storage.nbytes() and torch.cuda.is_initialized() and tensor.is_pinned():
        place = Place.PINNED
    return pointer._replace(
        place=place,
        storage=storage.data_ptr(),
        storage_bytes=storage.nbytes(),
    )


def _from_cuda_array(value: Any, interface: dict[str, Any]) -> Pointer:
    order, kind, size = interface["typestr"][0], interface["typestr"][1], interface["typestr"][2:]
    if order == ">" or interface.get("mask") is not None:
        raise _Refusal("is big-endian or masked")
    names = {"f": "float", "i": "int", "u": "uint"}
    name = "bool" if kind == "b" else names[kind] + str(8 * int(size)) if kind in names else None
    # The interface has no code for bfloat16 or the 8-bit floats.
    element = _require_element(name or str(getattr(value, "dtype", interface["typestr"])))
    shape, strides = interface["shape"], interface.get("strides")
    strides = [stride // int(size) for stride in strides] if strides else _dense_strides(shape)
    address, is_read_only = interface["data"]
    place = Place.SOME_GPU if address else Place.ANYWHERE
    pointer = Pointer(Tag.POINTER, address, element, place, 0, shape, strides)
    return pointer._replace(stream=interface.get("stream"), is_read_only=bool(is_read_only))


_DLPACK_PLACES = {
    _dlpack.CPU: Place.HOST,
    _dlpack.CUDA: Place.CUDA,
    _dlpack.CUDA_MANAGED: Place.CUDA,
    _dlpack.CUDA_HOST: Place.PINNED,
    _dlpack.ROCM: Place.HIP,
    _dlpack.ROCM_HOST: Place.PINNED,
}


def _export(value: Any, **options: int) -> Pointer:
    try:
        capsule, tensor, is_read_only = _dlpack.borrow(value, **options)
    except BufferError as reason:
        raise _Refusal(f"cannot be shared through DLPack: {reason}") from None
    if tensor.device_type not in _DLPACK_PLACES:
        raise _Refusal(f"is on a DLPack device of type {tensor.device_type}, which is not a GPU")
    shape = tensor.shape[: tensor.ndim]
    return Pointer(
        Tag.POINTER,
        (tensor.data or 0) + tensor.byte_offset,
        _require_element(_dlpack.type_name(tensor)),
        _DLPACK_PLACES[tensor.device_type],
        tensor.device_id,
        shape,
        tensor.strides[: tensor.ndim] if tensor.strides else _dense_strides(shape),
        stream=options.get("stream", 0),
        is_read_only=is_read_only,
        owner=capsule,
    )


def _export_on(value: Any, place: Place, stream: int) -> Pointer | str:
    try:
        # DLPack calls CUDA's default stream 1, and HIP's 0.
        return _export(value, stream=stream or int(place == Place.CUDA))
    except _Refusal as refusal:
        return str(refusal)


def _from_dlpack(value: Any) -> Pointer:
    kind, ordinal = getattr(value, "__dlpack_device__", lambda: (None, 0))()
    place = _DLPACK_PLACES.get(kind or _dlpack.CPU, Place.HOST)
    if place not in (Place.CUDA, Place.HIP):
        return _export(value)
    export = partial(_export_on, value, place)
    return Pointer(Tag.POINTER, 0, 0, place, ordinal, None, None, export=export)


def _find_pointer(value: Any) -> Pointer | None:
    numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
    if numpy and isinstance(value, numpy.ndarray):
        return _from_numpy(value)
    if torch and isinstance(value, torch.Tensor):
        return _from_torch(torch, value)
    if interface := getattr(value, "__cuda_array_interface__", None):
        return _from_cuda_array(value, interface)
    if hasattr(value, "__dlpack__"):
        return _from_dlpack(value)
    if hasattr(value, "data_ptr") and hasattr(value, "dtype"):
        element = _require_element(str(value.dtype))
        if base := _find_pointer(getattr(value, "base", None)):  # triton.reinterpret
            return (_export(value.base) if base.export else base)._replace(element=element)
        return Pointer(Tag.POINTER, value.data_ptr(), element, Place.SOME_GPU, 0, None, None)
    return None


def _from_instance(value: Any) -> tuple[Any, ...]:
    """Its class and parts, and then what it is to a parameter that is not a constexpr."""
    own: Any = type(value)
    kind, parts = _spelling.spell_class(own, ""), _spelling.parts_of(value)
    if kind is None or parts is None:
        raise _Refusal(f"is of type {type(value).__name__}, which a kernel cannot take")
    return Tag.INSTANCE, (kind, *parts), parts[0] if isinstance(value, int | float) else None


def _from_descriptor(value: Any) -> tuple[Any, ...]:
    parts = value.base, value.shape, value.strides, value.block_shape
    rounding = "tf32" if getattr(value, "round_f32_to_tf32", False) else None
    options = getattr(value, "padding", "zero"), rounding
    if options == ("zero", None):
        return Tag.DESCRIPTOR, *parts
    return Tag.INSTANCE, ("tl._with_descriptor_options", TensorDescriptor(*parts), *options), None


def _convert(value: Any) -> tuple[Any, ...]:
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.generic):
        return Tag.VALUE, value.item()
    if isinstance(value, Kernel):
        return Tag.FUNCTION, value._handle
    if isinstance(value, DType):
        return Tag.TYPE, _require_element(value.name)
    if isinstance(value, Enum) or _spelling.is_named_tuple(type(value)):
        return _from_instance(value)
    if isinstance(value, list | tuple):
        return Tag.VALUE, tuple(value)
    if isinstance(value, str):
        return Tag.VALUE, "".join(value)
    if isinstance(value, float):
        return Tag.VALUE, float(value)
    if _triton.is_constexpr(value):
        return Tag.VALUE, value.value
    if _triton.is_dtype(value):
        return Tag.TYPE, _require_element(str(value))
    if _triton.is_jit_function(value):
        return Tag.FUNCTION, _live.as_argument(value)._handle
    if _triton.is_aggregate(value):
        raise _Refusal("is an aggregate, which a launch cannot take; make it in the kernel")
    if hasattr(value, "block_shape") and hasattr(value, "base"):
        return _from_descriptor(value)
    if pointer := _find_pointer(value):
        return pointer
    if hasattr(value, "__index__"):
        return Tag.VALUE, int(operator.index(value))
    return _from_instance(value)


def convert(value: Any) -> tuple[Any, ...] | str:
    """A tag and what goes with it, or else the reason why the value cannot be passed."""
    try:
        return _convert(value)
    except _Refusal as refusal:
        return str(refusal)
