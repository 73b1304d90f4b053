"""Seeded random kernels, each with a NumPy evaluation that no compiler has a part in."""

import random

from . import generator
from .bounds import Bounds
from .model import Inexact, Kernel
from .ordering import Ordering
from .products import Products
from .softmax import Softmax
from .sums import EqualRows, RunningSums
from .wrapped import Wrapped

__all__ = ["Kernel", "family_of", "generate"]

SCRIPTS = {"ordering": Ordering, "products": Products, "wrapped": Wrapped, "bounds": Bounds, "softmax": Softmax,
           "sums": RunningSums, "rows": EqualRows}
# Seeds take these in turn.
FAMILIES = ["general", *SCRIPTS, "ordering", "softmax"]


def family_of(seed: int) -> str:
    return FAMILIES[seed % len(FAMILIES)]


def generate(seed: int) -> Kernel:
    if family_of(seed) == "general":
        return generator.generate(seed // len(FAMILIES))
    choices = random.Random(seed)
    while True:
        kernel = SCRIPTS[family_of(seed)](choices)
        try:
            kernel.expected()
            return kernel
        except Inexact:
            continue
