// The Python values of one launch, as the library takes them.
#pragma once

#include "compiler/python/native/Converter.h"
#include "compiler/python/native/Keywords.h"

namespace nereid::python {

Result<Grid> readGrid(PyObject *value);

/// One launch's Python values, sorted.
struct Invocation {
  explicit Invocation(const KernelHandle &handle)
      : handle(handle), converter(handle.kernel.name(), handle.parameters),
        given(handle.names.size()) {
    converter.isConstexpr = handle.isConstexpr;
  }

  bool readPositional(std::span<PyObject *const> values);
  bool readKeywords(PyObject *keywords, PyObject *const *values);
  /// Calls the user's grid function with a dictionary of every parameter's value.
  Result<Grid> callGrid(PyObject *function, const Bindings &bindings) const;

  const KernelHandle &handle;
  Converter converter;
  std::vector<PyObject *> given; ///< For each parameter; null if the caller left it out.
  std::vector<Argument> positional;
  std::vector<Named> named;
  OptionReader reader;
};

} // namespace nereid::python
