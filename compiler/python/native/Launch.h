// `kernel[grid](...)`.
#pragma once

#include "compiler/python/native/Object.h"

namespace nereid::python {

/// `launch(kernel, grid, *arguments, **keywords)`. With None for a grid, it only prepares.
PyObject *launch(PyObject *, PyObject *const *values, Py_ssize_t count, PyObject *keywords);

/// `launch_tuned(host, kernel, ...)`: the same, with a `nereid._hooks._Tuning` as its `TuningHost`.
PyObject *launchTuned(PyObject *, PyObject *const *values, Py_ssize_t count, PyObject *keywords);

} // namespace nereid::python
