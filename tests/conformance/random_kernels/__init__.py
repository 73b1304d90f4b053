"""Seeded random kernels, each with a NumPy evaluation that no compiler has a part in."""

from .generator import generate
from .model import Kernel

__all__ = ["Kernel", "generate"]
