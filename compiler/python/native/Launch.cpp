#include "compiler/python/native/Launch.h"

#include "compiler/python/native/PythonTuningHost.h"

namespace nereid::python {

/// `host` is null unless Python runs the kernel's hooks.
static PyObject *launchWith(PyObject *host, PyObject *const *values, Py_ssize_t count,
                            PyObject *keywords) {
  if (count < 2)
    return raise(Error("a launch needs a kernel and a grid"));
  const KernelHandle *handle = unwrap<KernelHandle>(values[0]);
  if (!handle)
    return nullptr;
  PyObject *grid = values[1];
  Invocation invocation(*handle);
  Converter &converter = invocation.converter;
  std::optional<Stream> stream = converter.settle([&] {
    return invocation.readPositional({values + 2, values + count}) &&
           invocation.readKeywords(keywords, values + count);
  });
  if (!stream)
    return nullptr;

  bool isComputed = grid == Py_None || PyCallable_Check(grid);
  Result<Grid> fixed = isComputed ? Grid() : readGrid(grid);
  if (!fixed)
    return raise(fixed.error());
  std::optional<PythonTuningHost> tuning;
  auto gridOf = [&](const Bindings &bindings) {
    const Invocation &current = tuning && tuning->latest ? *tuning->latest : invocation;
    return isComputed ? current.callGrid(grid, bindings) : fixed;
  };
  auto describe = [&](size_t parameter, const void *address) {
    return converter.describe(parameter, address);
  };
  Call call{invocation.positional, invocation.named,  invocation.reader.options, describe,
            converter.reachable,   converter.readOnly};
  if (host)
    call.tuningHost = &tuning.emplace(host, *handle, call, std::span(values + 2, values + count));
  Status status = unlocked([&] {
    if (grid == Py_None)
      return handle->kernel.prepare(stream->device(), call);
    return converter.inOrder(*stream,
                             [&] { return handle->kernel.dispatch(*stream, gridOf, call); });
  });
  return status ? Py_NewRef(Py_None) : raise(status.error());
}

PyObject *launch(PyObject *, PyObject *const *values, Py_ssize_t count, PyObject *keywords) {
  return launchWith(nullptr, values, count, keywords);
}

PyObject *launchTuned(PyObject *, PyObject *const *values, Py_ssize_t count, PyObject *keywords) {
  return launchWith(count > 0 ? values[0] : nullptr, values + 1, count - 1, keywords);
}

} // namespace nereid::python
