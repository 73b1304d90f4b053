// Lets the autotuner call the hooks of a live function.
#pragma once

#include "compiler/python/native/Invocation.h"

#include <list>
#include <map>

namespace nereid::python {

/// Forwards to a `nereid._hooks._Tuning`. It must be made and destroyed with the interpreter lock.
class PythonTuningHost final : public TuningHost {
public:
  /// `call` is the caller's, whose positional values are `arguments`.
  PythonTuningHost(PyObject *host, const KernelHandle &handle, const Call &call,
                   std::span<PyObject *const> arguments)
      : host(host), handle(handle), call(call), arguments(arguments),
        number(PyLong_AsUnsignedLongLong(Object(PyObject_GetAttrString(host, "identity")))) {}

  uint64_t identity() const override { return number; }

  Result<std::vector<Configuration>> configurations() override {
    Locked locked;
    Object list(PyObject_CallMethod(host, "configurations", nullptr));
    std::vector<Configuration> all;
    for (Py_ssize_t i = 0; list && i < PyList_Size(list); ++i) {
      Values &values = listed.emplace_back(handle, Object::borrow(PyList_GetItem(list, i)));
      if (!values.read({}))
        return raised();
      all.push_back({"", values.invocation.named, values.invocation.reader.options});
    }
    return list ? Result(std::move(all)) : raised();
  }

  Result<Call> begin(size_t configuration, Purpose purpose) override {
    Locked locked;
    Object keywords(PyObject_CallMethod(host, "begin", "ni", static_cast<Py_ssize_t>(configuration),
                                        static_cast<int>(purpose)));
    if (!keywords)
      return raised();
    begun.erase(configuration);
    // The arguments are read again, since a hook may have changed a descriptor's block.
    Values &values = begun.try_emplace(configuration, handle, std::move(keywords)).first->second;
    latest = &values.invocation;
    if (!values.invocation.converter.settle([&] { return values.read(arguments); }))
      return raised();
    Call made = call;
    made.positional = latest->positional;
    made.named = latest->named;
    made.options = latest->reader.options;
    made.describe = values;
    return made;
  }

  Status endTrial(size_t, const Status &outcome) override {
    Locked locked;
    if (PyErr_Occurred())
      return raised();
    Object ended(PyObject_CallMethod(
        host, "end_trial", "Ni", outcome ? Py_NewRef(Py_None) : toPython(outcome.error().message()),
        outcome ? 0 : static_cast<int>(outcome.error().kind())));
    return ended ? Status() : raised();
  }

  const Invocation *latest = nullptr; ///< Of the last `begin`.

private:
  /// An invocation whose keywords come in a dictionary.
  struct Values {
    Values(const KernelHandle &handle, Object dictionary)
        : dictionary(std::move(dictionary)), invocation(handle) {}

    bool read(std::span<PyObject *const> positional) {
      Object names(PySequence_Tuple(dictionary));
      std::vector<PyObject *> values;
      PyObject *value = nullptr;
      for (Py_ssize_t position = 0; PyDict_Next(dictionary, &position, nullptr, &value);)
        values.push_back(value);
      return names && invocation.readPositional(positional) &&
             invocation.readKeywords(names, values.data());
    }
    std::optional<TensorInfo> operator()(size_t parameter, const void *address) const {
      return invocation.converter.describe(parameter, address);
    }

    Object dictionary;
    Invocation invocation;
  };

  static Error raised() { return Error("a hook raised an exception"); }

  PyObject *host;
  const KernelHandle &handle;
  const Call &call;
  std::span<PyObject *const> arguments;
  uint64_t number;
  std::list<Values> listed;
  std::map<size_t, Values> begun;
};

} // namespace nereid::python
