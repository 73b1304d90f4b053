#include "compiler/python/native/Launch.h"

#include "compiler/python/native/Converter.h"

namespace nereid::python {
namespace {

/// What a keyword means besides naming a parameter.
enum class Role : uint8_t {
  None,
  NumWarps,
  NumStages,
  MaxRegisters,
  Reassociate,
  Fuse,
  Optimize,
  Cooperative,
  Ignored,
  // These give way to a parameter of the same name.
  Target,
  Stream,
  Reachable,
};

constexpr std::pair<std::string_view, Role> kKeywords[] = {
    {"num_warps", Role::NumWarps},
    {"num_stages", Role::NumStages},
    {"maxnreg", Role::MaxRegisters},
    {"reassociate", Role::Reassociate},
    {"enable_fp_fusion", Role::Fuse},
    {"optimize", Role::Optimize},
    {"launch_cooperative_grid", Role::Cooperative},
    {"target", Role::Target},
    {"stream", Role::Stream},
    {"reachable", Role::Reachable},
    // Triton's options that steer its own back ends.
    {"num_ctas", Role::Ignored},
    {"waves_per_eu", Role::Ignored},
    {"matrix_instr_nonkdim", Role::Ignored},
    {"kpack", Role::Ignored},
    {"schedule_hint", Role::Ignored},
    {"allow_flush_denorm", Role::Ignored},
    {"enable_reflect_ftz", Role::Ignored},
    {"sanitize_overflow", Role::Ignored},
    {"launch_pdl", Role::Ignored},
    {"extern_libs", Role::Ignored},
    {"ptx_version", Role::Ignored},
    {"ptx_options", Role::Ignored},
    {"debug", Role::Ignored},
    {"num_buffers_warp_spec", Role::Ignored},
    {"num_consumer_groups", Role::Ignored},
    {"reg_dec_producer", Role::Ignored},
    {"reg_inc_consumer", Role::Ignored},
};

/// A keyword's meaning is a role in these low bits, and above them one more than its parameter.
constexpr int kRoleBits = 8;

Role roleOf(std::string_view keyword) {
  const auto *found = std::ranges::find(kKeywords, keyword, [](const auto &k) { return k.first; });
  return found == std::end(kKeywords) ? Role::None : found->second;
}

bool readOption(Role role, PyObject *keyword, PyObject *value, Options &options) {
  if (value == Py_None || role == Role::None || role > Role::Cooperative)
    return true;
  if (role >= Role::Reassociate) {
    (role == Role::Reassociate ? options.reassociate
     : role == Role::Fuse      ? options.fuse
     : role == Role::Optimize  ? options.optimize
                               : options.cooperative) = PyObject_IsTrue(value) == 1;
    return !PyErr_Occurred();
  }
  long count = PyLong_AsLong(value);
  // To Triton, no stages and one stage both mean no pipelining.
  if (role == Role::NumStages && count == 0)
    count = 1;
  if (count < 1 || count > UINT16_MAX) {
    PyErr_Clear();
    raise(Error(std::string(toText(keyword).value_or("")) + " must be a small positive integer"));
    return false;
  }
  (role == Role::NumWarps    ? options.numWarps
   : role == Role::NumStages ? options.numStages
                             : options.maxRegisters) = static_cast<unsigned>(count);
  return true;
}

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

/// One launch's Python values, sorted.
struct Invocation {
  explicit Invocation(const KernelHandle &handle)
      : handle(handle), converter(handle.kernel.name(), handle.parameters),
        given(handle.names.size()) {}

  bool readPositional(std::span<PyObject *const> values);
  bool readKeywords(PyObject *keywords, PyObject *const *values);
  /// Calls the user's grid function with a dictionary of every parameter's value.
  Result<Grid> callGrid(PyObject *function, const Bindings &bindings) const;

  const KernelHandle &handle;
  Converter converter;
  std::vector<PyObject *> given; ///< For each parameter; null if the caller left it out.
  std::vector<Argument> positional;
  std::vector<Named> named;
  Options options;
  PyObject *target = nullptr;
  PyObject *stream = nullptr;
};

bool Invocation::readPositional(std::span<PyObject *const> values) {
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
  named.reserve(count);
  for (Py_ssize_t i = 0; i < count; ++i) {
    PyObject *keyword = PyTuple_GetItem(keywords, i), *value = values[i];
    PyObject *known = PyDict_GetItem(handle.keywords, keyword);
    if (!known) {
      named.push_back({toText(keyword).value_or(""), {}}); // The library words the error.
      continue;
    }
    long meaning = PyLong_AsLong(known);
    auto role = static_cast<Role>(meaning);
    if (size_t parameter = meaning >> kRoleBits; parameter-- != 0) {
      std::optional<Argument> argument = converter.convert(parameter, value);
      if (!argument)
        return false;
      named.push_back({handle.parameters[parameter], *argument});
      given[parameter] = value;
    }
    if (!readOption(role, keyword, value, options))
      return false;
    if (value == Py_None)
      continue;
    if (role == Role::Target)
      target = value;
    else if (role == Role::Stream)
      stream = value;
    else if (role == Role::Reachable && !converter.addReachable(value))
      return false;
  }
  return !PyErr_Occurred();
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

} // namespace

std::optional<KernelHandle> makeHandle(Kernel kernel) {
  KernelHandle handle{std::move(kernel), {}, {}, Object(PyDict_New())};
  auto define = [&](PyObject *keyword, Role role, size_t parameterPlusOne) {
    Object meaning(PyLong_FromSize_t(parameterPlusOne << kRoleBits | static_cast<size_t>(role)));
    return handle.keywords && keyword && meaning &&
           PyDict_SetItem(handle.keywords, keyword, meaning) == 0;
  };
  for (auto [keyword, role] : kKeywords)
    if (!define(Object(toPython(keyword)), role, 0))
      return std::nullopt;
  for (Parameter &parameter : handle.kernel.parameters()) {
    Role role = roleOf(parameter.name);
    handle.names.emplace_back(PyUnicode_InternFromString(parameter.name.c_str()));
    if (!define(handle.names.back(), role > Role::MaxRegisters ? Role::None : role,
                handle.names.size()))
      return std::nullopt;
    handle.parameters.push_back(std::move(parameter.name));
  }
  return handle;
}

std::optional<Options> readOptions(PyObject *keywords) {
  Options options;
  PyObject *keyword = nullptr, *value = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(keywords, &position, &keyword, &value);) {
    std::string name(toText(keyword).value_or(""));
    Role role = roleOf(name);
    if (role == Role::None || role > Role::Ignored) {
      raise(Error("there is no option '" + name + "'"));
      return std::nullopt;
    }
    if (!readOption(role, keyword, value, options))
      return std::nullopt;
  }
  return options;
}

PyObject *launch(PyObject *, PyObject *const *values, Py_ssize_t count, PyObject *keywords) {
  if (count < 2)
    return raise(Error("a launch needs a kernel and a grid"));
  const KernelHandle *handle = unwrap<KernelHandle>(values[0]);
  if (!handle)
    return nullptr;
  PyObject *grid = values[1];
  Invocation invocation(*handle);
  if (!invocation.readPositional({values + 2, values + count}) ||
      !invocation.readKeywords(keywords, values + count))
    return nullptr;
  const Converter &converter = invocation.converter;
  std::optional<Stream> stream = converter.findStream(invocation.target, invocation.stream);
  if (!stream)
    return nullptr;

  bool isComputed = grid == Py_None || PyCallable_Check(grid);
  Result<Grid> fixed = isComputed ? Grid() : readGrid(grid);
  if (!fixed)
    return raise(fixed.error());
  auto gridOf = [&](const Bindings &bindings) {
    return isComputed ? invocation.callGrid(grid, bindings) : fixed;
  };
  auto describe = [&](size_t parameter, const void *address) {
    return converter.describe(parameter, address);
  };
  Call call{invocation.positional, invocation.named, invocation.options, describe,
            converter.reachable};
  Status status = unlocked([&] {
    return grid == Py_None ? handle->kernel.prepare(stream->device(), call)
                           : handle->kernel.dispatch(*stream, gridOf, call);
  });
  if (!status)
    return raise(status.error());
  return converter.finish() ? Py_NewRef(Py_None) : nullptr;
}

} // namespace nereid::python
