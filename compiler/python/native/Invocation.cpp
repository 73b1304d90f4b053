#include "compiler/python/native/Invocation.h"

namespace nereid::python {
namespace {

/// For a value that a default, a heuristic or the autotuner supplied.
PyObject *toPython(const Argument &value) {
  switch (value.kind()) {
  case Argument::Kind::Bool:
    return PyBool_FromLong(value.integer());
  case Argument::Kind::Integer:
    return PyLong_FromLongLong(value.integer());
  case Argument::Kind::LargeInteger:
    return PyLong_FromUnsignedLongLong(value.bits());
  case Argument::Kind::Float:
    return PyFloat_FromDouble(value.real());
  case Argument::Kind::Text:
  case Argument::Kind::Function:
    return python::toPython(value.text());
  case Argument::Kind::Type:
    return python::toPython(nameOf(value.type()));
  case Argument::Kind::Tuple: {
    Object list(
        toList(value.elements(), [](const Argument &element) { return toPython(element); }));
    return list ? PyList_AsTuple(list) : nullptr;
  }
  default:
    return Py_NewRef(Py_None);
  }
}

} // namespace

Result<Grid> readGrid(PyObject *value) {
  Object sides = PyIndex_Check(value) && !PySequence_Check(value) ? Object(PyTuple_Pack(1, value))
                                                                  : Object(PySequence_Tuple(value));
  Py_ssize_t count = sides ? PyTuple_Size(sides) : 0;
  int64_t along[] = {1, 1, 1};
  for (Py_ssize_t axis = 0; axis < std::min<Py_ssize_t>(count, 3) && !PyErr_Occurred(); ++axis)
    along[axis] = PyLong_AsLongLong(PyTuple_GetItem(sides, axis));
  if (count >= 1 && count <= 3 && !PyErr_Occurred())
    return Grid(along[0], along[1], along[2]);
  PyErr_Clear();
  return Error("a grid is one to three integers, or a function that returns them");
}

bool Invocation::readPositional(std::span<PyObject *const> values) {
  positional.clear();
  positional.reserve(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    std::optional<Argument> argument = converter.convert(i, values[i]);
    if (!argument)
      return false;
    positional.push_back(*argument);
    if (i < given.size())
      given[i] = values[i];
  }
  return true;
}

bool Invocation::readKeywords(PyObject *keywords, PyObject *const *values) {
  Py_ssize_t count = keywords ? PyTuple_Size(keywords) : 0;
  named.clear();
  named.reserve(count);
  for (Py_ssize_t i = 0; i < count; ++i) {
    PyObject *keyword = PyTuple_GetItem(keywords, i), *value = values[i];
    PyObject *known = PyDict_GetItem(handle.keywords, keyword);
    if (!known) {
      named.push_back({toText(keyword).value_or(""), {}}); // The library words the error.
      continue;
    }
    Meaning meaning(known);
    Role role = meaning.role();
    // A parameter that was passed by position leaves its name to the option.
    if (size_t parameter = meaning.parameterPlusOne();
        parameter-- != 0 && (role < Role::Target || parameter >= positional.size())) {
      if (role > Role::MaxRegisters)
        role = Role::None;
      std::optional<Argument> argument = converter.convert(parameter, value);
      if (!argument)
        return false;
      named.push_back({handle.parameters[parameter], *argument});
      given[parameter] = value;
    }
    if (!reader.read(role, keyword, value))
      return false;
    if (value == Py_None)
      continue;
    if (role == Role::Target)
      converter.target = value;
    else if (role == Role::Stream)
      converter.stream = value;
    else if (role == Role::Reachable && !converter.addReachable(value))
      return false;
  }
  return !PyErr_Occurred() && reader.finish(handle);
}

Result<Grid> Invocation::callGrid(PyObject *function, const Bindings &bindings) const {
  Locked locked;
  static PyObject *const numWarps = PyUnicode_InternFromString("num_warps");
  Object meta(PyDict_New());
  auto set = [&](PyObject *name, const Object &value) {
    return meta && value && PyDict_SetItem(meta, name, value) == 0;
  };
  bool filled = set(numWarps, Object(PyLong_FromLong(bindings.options.numWarps)));
  for (size_t i = 0; filled && i < given.size(); ++i)
    filled = set(handle.names[i],
                 given[i] ? Object::borrow(given[i]) : Object(toPython(bindings.values[i])));
  Object grid(filled ? PyObject_CallFunctionObjArgs(function, meta.get(), nullptr) : nullptr);
  return grid ? readGrid(grid) : Error("the grid function raised an exception");
}

} // namespace nereid::python
