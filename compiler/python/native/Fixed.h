// Variants that Triton's host code chooses, and launches by its own calling convention.
#pragma once

#include "compiler/python/native/Object.h"

namespace nereid::python {

PyObject *compileFixed(PyObject *, PyObject *arguments);
PyObject *loadFixed(PyObject *, PyObject *arguments);
PyObject *isOutdated(PyObject *, PyObject *capsule);
PyObject *checkFixed(PyObject *, PyObject *capsule);

} // namespace nereid::python
