"""Reads the tensor in a DLPack capsule, which keeps owning it."""

import ctypes
from typing import Any

CPU, CUDA, CUDA_HOST, ROCM, ROCM_HOST, CUDA_MANAGED = 1, 2, 3, 10, 11, 13

_READ_ONLY, _IS_COPIED = 1, 2
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_TYPES = {
    6: "bool",
    10: "float8_e4m3fn",
    11: "float8_e4m3fnuz",
    12: "float8_e5m2",
    13: "float8_e5m2fnuz",
}


class Tensor(ctypes.Structure):
    """DLTensor, with its device and type written out."""

    _fields_ = [
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    ]


class _Versioned(ctypes.Structure):
    """DLManagedTensorVersioned."""

    _fields_ = [
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", Tensor),
    ]


_open = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_is_named = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)


def borrow(value: Any, **options: int) -> tuple[object, Tensor, bool]:
    """A capsule, its tensor, and whether a store would be forbidden or lost."""
    try:
        capsule = value.__dlpack__(max_version=(1, 0), **options)
    except TypeError:
        capsule = value.__dlpack__(**options)
    if not _is_named(capsule, b"dltensor_versioned"):
        return capsule, Tensor.from_address(_open(capsule, b"dltensor")), False
    managed = _Versioned.from_address(_open(capsule, b"dltensor_versioned"))
    if managed.version[0] != 1:
        raise BufferError(f"its version is {managed.version[0]}, not 1")
    return capsule, managed.tensor, bool(managed.flags & (_READ_ONLY | _IS_COPIED))


def type_name(tensor: Tensor) -> str:
    """As NumPy spells it."""
    kind = _KINDS.get(tensor.code, f"code {tensor.code}, width ")
    name = _TYPES.get(tensor.code, f"{kind}{tensor.bits}")
    return name if tensor.lanes == 1 else f"{name}x{tensor.lanes}"
