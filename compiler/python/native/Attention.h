// The native half of `nereid.attention`.
#pragma once

#include "compiler/python/native/Object.h"

namespace nereid::python {

PyObject *composeAttention(PyObject *, PyObject *modules);
PyObject *hasSoftmax(PyObject *, PyObject *capsule);
PyObject *attend(PyObject *, PyObject *arguments);

} // namespace nereid::python
