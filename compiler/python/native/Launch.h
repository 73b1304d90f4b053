// `kernel[grid](...)`.
#pragma once

#include "compiler/python/native/Object.h"

namespace nereid::python {

/// There is none if an exception was set.
std::optional<KernelHandle> makeHandle(Kernel kernel);

/// Reads the launch options in a dictionary. Fails, with an exception, on any other keyword.
std::optional<Options> readOptions(PyObject *keywords);

/// `launch(kernel, grid, *arguments, **keywords)`. With None for a grid, it only prepares.
PyObject *launch(PyObject *, PyObject *const *values, Py_ssize_t count, PyObject *keywords);

} // namespace nereid::python
