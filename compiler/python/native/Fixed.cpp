#include "compiler/python/native/Fixed.h"

#include "compiler/python/native/Converter.h"
#include "compiler/python/native/Keywords.h"

#include <nereid/fixed_kernel.h>

namespace nereid::python {
namespace {

/// What Triton passes to a launcher before the kernel's own arguments.
enum Leading : uint8_t {
  kStream = 3, ///< After the grid.
  kMetadata = 6,
  kEnterHook,
  kExitHook,
  kLeadingCount,
};

struct Launcher {
  struct Slot {
    Py_ssize_t position;
    std::optional<ScalarType> type; ///< Nothing for a pointer.
  };

  FixedKernel kernel;
  std::vector<Slot> slots;
  Py_ssize_t count;
  Object locate;
  bool isSimulated;
};

} // namespace

template <>
inline constexpr const char *kCapsuleName<FixedKernel> = "nereid.FixedKernel";
template <>
inline constexpr const char *kCapsuleName<Launcher> = "nereid.Launcher";

namespace {

// Each of these may set an exception.

const void *readAddress(const Launcher &launcher, PyObject *value, Py_ssize_t position,
                        std::vector<FixedKernel::Memory> &memory) {
  static PyObject *const isCuda = PyUnicode_InternFromString("is_cuda");
  static PyObject *const dataPtr = PyUnicode_InternFromString("data_ptr");
  if (!launcher.isSimulated && Object(PyObject_GetAttr(value, isCuda)).get() == Py_True) {
    Object address(PyObject_CallMethodObjArgs(value, dataPtr, nullptr));
    return address ? PyLong_AsVoidPtr(address) : nullptr;
  }
  PyErr_Clear();
  Object found(PyObject_CallFunction(launcher.locate, "On", value, position));
  PyObject *address = nullptr, *spans = nullptr;
  if (!found || !PyArg_ParseTuple(found, "OO!", &address, &PyList_Type, &spans))
    return nullptr;
  for (Py_ssize_t i = 0; i < PyList_Size(spans); ++i) {
    unsigned long long start = 0, size = 0;
    const char *name = nullptr;
    if (!PyArg_ParseTuple(PyList_GetItem(spans, i), "KKs", &start, &size, &name))
      return nullptr;
    memory.push_back({{std::bit_cast<std::byte *>(start), size}, name});
  }
  return PyLong_AsVoidPtr(address);
}

Argument readNumber(PyObject *value, ScalarType type) {
  if (isFloat(type))
    return PyFloat_AsDouble(value);
  if (type == ScalarType::Bool)
    return PyObject_IsTrue(value) == 1;
  if (type == ScalarType::U64)
    return PyLong_AsUnsignedLongLongMask(value);
  return PyLong_AsLongLong(value);
}

bool callHook(PyObject *hook, PyObject *metadata) {
  return metadata == Py_None || hook == Py_None ||
         Object(PyObject_CallFunctionObjArgs(hook, metadata, nullptr));
}

PyObject *run(PyObject *capsule, PyObject *const *values, Py_ssize_t count) {
  const Launcher &launcher = *unwrap<Launcher>(capsule);
  if (count != kLeadingCount + launcher.count)
    return PyErr_Format(PyExc_TypeError, "'%s' takes %zd arguments, but %zd were given",
                        launcher.kernel.compiled().name().c_str(), launcher.count,
                        count - kLeadingCount);
  int64_t along[kStream];
  for (size_t axis = 0; axis < kStream; ++axis)
    if (along[axis] = PyLong_AsLongLong(values[axis]); along[axis] == -1 && PyErr_Occurred())
      return nullptr;
  void *stream = launcher.isSimulated ? nullptr : PyLong_AsVoidPtr(values[kStream]);
  std::vector<Argument> passed;
  passed.reserve(launcher.slots.size());
  std::vector<FixedKernel::Memory> memory;
  for (const auto &[position, type] : launcher.slots) {
    if (PyErr_Occurred())
      return nullptr;
    PyObject *value = values[kLeadingCount + position];
    passed.push_back(type ? readNumber(value, *type)
                          : Argument(readAddress(launcher, value, position, memory)));
  }
  if (PyErr_Occurred() || !callHook(values[kEnterHook], values[kMetadata]))
    return nullptr;
  Status status = unlocked([&] {
    return launcher.kernel.launch(stream, Grid(along[0], along[1], along[2]), passed, memory);
  });
  if (!status)
    return raise(status.error());
  return callHook(values[kExitHook], values[kMetadata]) ? Py_NewRef(Py_None) : nullptr;
}

PyMethodDef runDefinition = {"launch", std::bit_cast<PyCFunction>(&run), METH_FASTCALL, nullptr};

} // namespace

PyObject *compileFixed(PyObject *, PyObject *arguments) {
  KernelHandle *handle = nullptr;
  const char *signature = nullptr, *architecture = nullptr;
  int purpose = 0;
  PyObject *keywords = nullptr;
  if (!PyArg_ParseTuple(arguments, "O&ssiO!", readCapsule<KernelHandle>, &handle, &signature,
                        &architecture, &purpose, &PyDict_Type, &keywords))
    return nullptr;
  std::optional<Options> options = readOptions(*handle, keywords);
  if (!options)
    return nullptr;
  Result<FixedKernel> fixed = unlocked([&] {
    return FixedKernel::compile(handle->kernel, signature, architecture,
                                static_cast<FixedKernel::Purpose>(purpose), *options);
  });
  if (!fixed)
    return raise(fixed.error());
  CompiledKernel compiled = fixed->compiled();
  return Py_BuildValue("NNNIIN", wrap(*fixed), wrap(compiled), toPython(compiled.target()),
                       fixed->threads(), fixed->sharedBytes(),
                       PyBool_FromLong(fixed->computesAddresses()));
}

PyObject *loadFixed(PyObject *, PyObject *arguments) {
  FixedKernel *kernel = nullptr;
  int platform = 0, ordinal = 0;
  PyObject *given = nullptr, *locate = nullptr;
  Py_ssize_t count = 0;
  if (!PyArg_ParseTuple(arguments, "O&iiOnO", readCapsule<FixedKernel>, &kernel, &platform,
                        &ordinal, &given, &count, &locate))
    return nullptr;
  std::optional<std::vector<int64_t>> positions = toIntegers(given);
  if (!positions)
    return nullptr;
  std::vector<std::optional<ScalarType>> types = kernel->passedTypes();
  if (positions->size() != types.size() ||
      std::ranges::any_of(*positions, [&](int64_t at) { return at < 0 || at >= count; }))
    return raise(Error("the code does not match its signature", Error::Kind::Internal));
  Launcher launcher{*kernel, {}, count, Object::borrow(locate), platform < 0};
  for (size_t i = 0; i < types.size(); ++i)
    launcher.slots.push_back({(*positions)[i], types[i]});

  Result<FixedKernel::Usage> usage = unlocked([&]() -> Result<FixedKernel::Usage> {
    Result<Device> device = platform < 0 ? simulatedDevice(kernel->compiled().target())
                                         : Device::get(static_cast<Platform>(platform), ordinal);
    return device ? kernel->load(*device) : device.error();
  });
  if (!usage)
    return raise(usage.error());
  Object capsule(wrap(std::move(launcher)));
  return capsule ? Py_BuildValue("NII", PyCFunction_New(&runDefinition, capsule), usage->registers,
                                 usage->spillBytes)
                 : nullptr;
}

PyObject *isOutdated(PyObject *, PyObject *capsule) {
  const FixedKernel *kernel = unwrap<FixedKernel>(capsule);
  return kernel ? PyBool_FromLong(kernel->isOutdated()) : nullptr;
}

PyObject *checkFixed(PyObject *, PyObject *capsule) {
  const FixedKernel *kernel = unwrap<FixedKernel>(capsule);
  if (!kernel)
    return nullptr;
  Status status = kernel->takeFailure();
  return status ? Py_NewRef(Py_None) : raise(status.error());
}

} // namespace nereid::python
