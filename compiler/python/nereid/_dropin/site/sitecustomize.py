"""Installs Nereid as Python starts. This folder is on PYTHONPATH only under `nereid.install`.

The child may be any Python, so the package is loaded by its path, and its neighbours stay hidden.
"""

import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

_HERE = os.path.dirname(os.path.abspath(__file__))


def _execute(spec: "ModuleSpec | None") -> None:
    if spec and spec.loader:
        sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


try:  # first the `sitecustomize` that this one hides
    _execute(PathFinder.find_spec(__name__, [p for p in sys.path if os.path.abspath(p) != _HERE]))
finally:
    if "NEREID_INSTALL" in os.environ and sys.hexversion >= 0x030A0000:
        if "nereid" not in sys.modules:
            _execute(PathFinder.find_spec("nereid", [os.path.abspath(_HERE + "/../../..")]))
        importlib.import_module("nereid._dropin").install_from_environment()
