// The module `nereid._native`. `_native.pyi` gives the signatures.
#include "compiler/python/native/Attention.h"
#include "compiler/python/native/Converter.h"
#include "compiler/python/native/Fixed.h"
#include "compiler/python/native/Keywords.h"
#include "compiler/python/native/Launch.h"

#include <nereid/bundle_builder.h>

namespace nereid::python {

Hooks hooks;
std::vector<Device> devicesWithGraphs;

std::nullptr_t raise(const Error &error) {
  if (PyErr_Occurred())
    return nullptr;
  Object exception(PyObject_CallFunction(hooks.error, "Ni", toPython(error.message()),
                                         static_cast<int>(error.kind())));
  if (exception)
    PyErr_SetObject(hooks.error, exception);
  return nullptr;
}

namespace {

/// Its address is the context of the capsule of a module that drops its assertions.
char withoutAssertions;

PyObject *textList(const std::vector<std::string> &items) { return toList(items, toPython); }

PyObject *optionalNumber(std::optional<unsigned> number) {
  return number ? PyLong_FromLong(*number) : Py_NewRef(Py_None);
}

PyObject *remarkList(const std::vector<SourceRemark> &remarks) {
  return toList(remarks, [](const SourceRemark &remark) {
    return Py_BuildValue("iNIINN", static_cast<int>(remark.kind), toPython(remark.file),
                         remark.line, remark.column, toPython(remark.message),
                         toPython(remark.rendered));
  });
}

PyObject *finish(const Status &status) {
  return status ? Py_NewRef(Py_None) : raise(status.error());
}

PyObject *findReplaced(PyObject *, PyObject *entries) {
  // A list has no iterator to make, and every launch comes here.
  for (Py_ssize_t i = 0; i < PyList_Size(entries); ++i) {
    PyObject *entry = PyList_GetItem(entries, i);
    PyObject *now = PyDict_GetItemWithError(PyTuple_GetItem(entry, 0), PyTuple_GetItem(entry, 1));
    if ((now ? now : PyTuple_GetItem(entry, 4)) != PyTuple_GetItem(entry, 2))
      return PyErr_Occurred() ? nullptr : Py_NewRef(PyTuple_GetItem(entry, 3));
  }
  return PyErr_Occurred() ? nullptr : Py_NewRef(Py_None);
}

/// A C++ callback, for any thread, that calls `function` with the tuple that `pack` makes.
template <class Pack>
auto listener(PyObject *function, Pack pack) {
  std::shared_ptr<PyObject> kept(Py_NewRef(function), [](PyObject *object) {
    Locked locked;
    Py_DECREF(object);
  });
  return [kept, pack](const auto &event) {
    Locked locked;
    Object values(pack(event));
    if ((!values || !Object(PyObject_CallObject(kept.get(), values))) &&
        !SignalWatch::takeInterrupt())
      PyErr_WriteUnraisable(kept.get());
  };
}

PyObject *packCompile(const CompileEvent &event) {
  return Py_BuildValue("iNNNNIINdN", static_cast<int>(event.cause), toPython(event.reason),
                       toPython(event.kernel), toPython(event.signature), toPython(event.target),
                       event.options.numWarps, event.options.numStages,
                       PyBool_FromLong(event.fromCache), event.milliseconds,
                       remarkList(event.remarks));
}

PyObject *packTuning(const TuningEvent &event) {
  return Py_BuildValue("iNNnndN", static_cast<int>(event.kind), toPython(event.kernel),
                       toPython(event.configuration), static_cast<Py_ssize_t>(event.index),
                       static_cast<Py_ssize_t>(event.count), event.milliseconds,
                       toPython(event.reason));
}

PyObject *packPrint(std::string_view text) { return Py_BuildValue("(N)", toPython(text)); }

bool readSearchOptions(PyObject *includeDirs, PyObject *defines, ModuleOptions &options) {
  for (Py_ssize_t i = 0; i < PyList_Size(includeDirs); ++i) {
    const char *folder = PyBytes_AsString(PyList_GetItem(includeDirs, i));
    if (!folder)
      return false;
    options.includeDirs.emplace_back(folder);
  }
  for (Py_ssize_t i = 0; i < PyList_Size(defines); ++i) {
    const char *name = nullptr, *value = nullptr;
    if (!PyArg_ParseTuple(PyList_GetItem(defines, i), "ss", &name, &value))
      return false;
    options.defines.emplace_back(name, value);
  }
  return true;
}

PyObject *load(PyObject *, PyObject *arguments) {
  const char *name = nullptr, *source = nullptr, *tuningFile = nullptr, *version = nullptr;
  Py_ssize_t sourceSize = 0;
  PyObject *includeDirs, *defines, *cacheDir, *onCompile, *onTuning, *onPrint, *imports;
  ModuleOptions options;
  if (!PyArg_ParseTuple(arguments, "yz#O!O!OyOOOO!s", &name, &source, &sourceSize, &PyList_Type,
                        &includeDirs, &PyList_Type, &defines, &cacheDir, &tuningFile, &onCompile,
                        &onTuning, &onPrint, &PyList_Type, &imports, &version) ||
      !readSearchOptions(includeDirs, defines, options))
    return nullptr;
  for (Py_ssize_t i = 0; i < PyList_Size(imports); ++i) {
    const char *module = nullptr, *file = nullptr, *text = nullptr;
    if (!PyArg_ParseTuple(PyList_GetItem(imports, i), "sys", &module, &file, &text))
      return nullptr;
    options.imports.push_back({module, file, text});
  }
  if (PyBytes_Check(cacheDir))
    options.cacheDir = PyBytes_AsString(cacheDir);
  options.tuningFile = tuningFile;
  options.tritonVersion = version;
  options.onCompile = listener(onCompile, packCompile);
  options.onTuning = listener(onTuning, packTuning);
  options.onPrint = listener(onPrint, packPrint);
  Result<Module> module = unlocked([&] {
    return source ? Module::parse(std::string(source, sourceSize), name, options)
                  : Module::load(name, options);
  });
  if (!module)
    return raise(module.error());
  PyObject *capsule = wrap(std::move(*module));
  if (capsule && std::ranges::count(options.defines,
                                    std::pair<std::string, std::string>("TRITON_DEBUG", "0")) != 0)
    PyCapsule_SetContext(capsule, &withoutAssertions);
  return capsule;
}

PyObject *describeModule(PyObject *, PyObject *capsule) {
  const Module *module = unwrap<Module>(capsule);
  if (!module)
    return nullptr;
  std::vector<std::string> variables;
  for (const auto &[name, value] : module->variables())
    variables.emplace_back(name).append("=").append(value);
  return Py_BuildValue("NNN", textList(module->functionNames()), textList(module->files()),
                       textList(variables));
}

PyObject *checkRecord(PyObject *, PyObject *path) {
  const char *name = PyBytes_AsString(path);
  return name ? finish(unlocked([&] { return BundleBuilder::checkRecord(name); })) : nullptr;
}

PyObject *freeze(PyObject *, PyObject *capsule) {
  const Module *module = unwrap<Module>(capsule);
  return module ? finish(unlocked([&] { return module->freeze(); })) : nullptr;
}

PyObject *kernel(PyObject *, PyObject *arguments) {
  Module *module = nullptr;
  const char *name = nullptr;
  if (!PyArg_ParseTuple(arguments, "O&s", readCapsule<Module>, &module, &name))
    return nullptr;
  Result<Kernel> found = module->kernel(name);
  if (!found)
    return raise(found.error());
  std::optional<KernelHandle> handle = makeHandle(*found);
  if (!handle)
    return nullptr;
  handle->hasAssertions = PyCapsule_GetContext(PyTuple_GetItem(arguments, 0)) != &withoutAssertions;
  PyObject *names = textList(handle->parameters);
  return Py_BuildValue("NN", wrap(std::move(*handle)), names);
}

PyObject *compile(PyObject *, PyObject *arguments) {
  KernelHandle *handle = nullptr;
  const char *signature = nullptr, *target = nullptr;
  PyObject *keywords = nullptr;
  if (!PyArg_ParseTuple(arguments, "O&szO!", readCapsule<KernelHandle>, &handle, &signature,
                        &target, &PyDict_Type, &keywords))
    return nullptr;
  std::optional<Options> options = readOptions(*handle, keywords);
  if (!options)
    return nullptr;
  Result<CompiledKernel> compiled = unlocked([&] {
    return handle->kernel.compile(signature, target ? target : defaultDevice().properties().target,
                                  *options);
  });
  if (!compiled)
    return raise(compiled.error());
  return Py_BuildValue("NNN", wrap(*compiled), toPython(compiled->signature()),
                       toPython(compiled->target()));
}

PyObject *prepare(PyObject *, PyObject *arguments) {
  KernelHandle *handle = nullptr;
  const char *signature = nullptr, *target = nullptr;
  int ordinal = 0;
  PyObject *keywords = nullptr;
  if (!PyArg_ParseTuple(arguments, "O&sziO!", readCapsule<KernelHandle>, &handle, &signature,
                        &target, &ordinal, &PyDict_Type, &keywords))
    return nullptr;
  std::optional<Options> options = readOptions(*handle, keywords);
  if (!options)
    return nullptr;
  return finish(unlocked([&]() -> Status {
    Result<Device> device = target ? simulatedDevice(target) : defaultDevice();
    if (device && !target && ordinal >= 0)
      device = device->isSimulated() ? Device::current()
                                     : Device::get(device->properties().platform, ordinal);
    return device ? handle->kernel.prepare(*device, signature, *options) : device.error();
  }));
}

PyObject *text(PyObject *, PyObject *arguments) {
  CompiledKernel *compiled = nullptr;
  int stage = 0;
  if (!PyArg_ParseTuple(arguments, "O&i", readCapsule<CompiledKernel>, &compiled, &stage))
    return nullptr;
  Result<std::string> result = unlocked([&] { return compiled->text(static_cast<Stage>(stage)); });
  return result ? toPython(*result) : raise(result.error());
}

PyObject *binary(PyObject *, PyObject *capsule) {
  const CompiledKernel *compiled = unwrap<CompiledKernel>(capsule);
  if (!compiled)
    return nullptr;
  Result<std::string> bytes = unlocked([&] { return compiled->binary(); });
  return bytes ? PyBytes_FromStringAndSize(bytes->data(), static_cast<Py_ssize_t>(bytes->size()))
               : raise(bytes.error());
}

PyObject *remarks(PyObject *, PyObject *capsule) {
  const CompiledKernel *compiled = unwrap<CompiledKernel>(capsule);
  return compiled ? remarkList(compiled->remarks()) : nullptr;
}

PyObject *packResources(const KernelResources &it) {
  return Py_BuildValue("IIINNIdNNNNN", it.threads, it.waveSize, it.sharedBytes,
                       optionalNumber(it.registers), optionalNumber(it.spillBytes),
                       it.programsPerUnit, it.occupancy, toPython(it.limitedBy),
                       textList(it.matrixInstructions), textList(it.guards),
                       textList(it.assemblerNotes), toList(it.merged, packResources));
}

PyObject *resources(PyObject *, PyObject *capsule) {
  const CompiledKernel *compiled = unwrap<CompiledKernel>(capsule);
  if (!compiled)
    return nullptr;
  Result<KernelResources> found = unlocked([&] { return compiled->resources(); });
  return found ? packResources(*found) : raise(found.error());
}

PyObject *packDevice(Device device) {
  const DeviceProperties &gpu = device.properties();
  const char *platform = device.isSimulated()             ? "simulator"
                         : gpu.platform == Platform::Cuda ? "cuda"
                                                          : "hip";
  return Py_BuildValue("siNNIIKIN", platform, gpu.ordinal, toPython(gpu.name), toPython(gpu.target),
                       gpu.waveSize, gpu.computeUnits,
                       static_cast<unsigned long long>(gpu.memoryBytes), gpu.sharedBytes,
                       toPython(gpu.driverVersion));
}

PyObject *devices(PyObject *, PyObject *) { return toList(unlocked(Device::all), packDevice); }

PyObject *describeSimulated(PyObject *, PyObject *name) {
  std::optional<std::string_view> target = toText(name);
  if (!target)
    return nullptr;
  Result<Device> device = simulatedDevice(*target);
  return device ? packDevice(*device) : raise(device.error());
}

PyObject *awaitReplays(PyObject *, PyObject *) {
  return finish(unlocked([devices = devicesWithGraphs] {
    for (Device device : devices)
      if (Status status = device.synchronize(); !status)
        return status;
    return Status();
  }));
}

PyObject *scalarType(PyObject *, PyObject *name) {
  std::optional<std::string_view> spelling = toText(name);
  if (!spelling)
    return nullptr;
  std::optional<ScalarType> type = parseScalarType(*spelling);
  return type ? PyLong_FromLong(static_cast<long>(*type)) : Py_NewRef(Py_None);
}

PyObject *install(PyObject *, PyObject *arguments) {
  PyObject *error = nullptr, *convert = nullptr;
  if (!PyArg_ParseTuple(arguments, "OO", &error, &convert))
    return nullptr;
  hooks.error = Py_NewRef(error);
  hooks.convert = Py_NewRef(convert);
  return Py_BuildValue("NN", toPython(version()), textList(targetNames()));
}

PyObject *installTorch(PyObject *, PyObject *arguments) {
  PyObject *type = nullptr, *types = nullptr, *currentStream = nullptr;
  int platform = 0;
  if (!PyArg_ParseTuple(arguments, "O!O!Oi", &PyType_Type, &type, &PyDict_Type, &types,
                        &currentStream, &platform))
    return nullptr;
  hooks.tensorTypes = Py_NewRef(types);
  hooks.currentStream = Py_NewRef(currentStream);
  hooks.tensorPlatform = static_cast<Platform>(platform);
  hooks.tensorType = reinterpret_cast<PyTypeObject *>(Py_NewRef(type));
  return Py_NewRef(Py_None);
}

PyMethodDef methods[] = {
    {"install", install, METH_VARARGS, nullptr},
    {"install_torch", installTorch, METH_VARARGS, nullptr},
    {"scalar_type", scalarType, METH_O, nullptr},
    {"devices", devices, METH_NOARGS, nullptr},
    {"simulated_device", describeSimulated, METH_O, nullptr},
    {"await_replays", awaitReplays, METH_NOARGS, nullptr},
    {"load", load, METH_VARARGS, nullptr},
    {"describe_module", describeModule, METH_O, nullptr},
    {"check_record", checkRecord, METH_O, nullptr},
    {"freeze", freeze, METH_O, nullptr},
    {"kernel", kernel, METH_VARARGS, nullptr},
    {"launch", std::bit_cast<PyCFunction>(&launch), METH_FASTCALL | METH_KEYWORDS, nullptr},
    {"launch_tuned", std::bit_cast<PyCFunction>(&launchTuned), METH_FASTCALL | METH_KEYWORDS,
     nullptr},
    {"prepare", prepare, METH_VARARGS, nullptr},
    {"compile", compile, METH_VARARGS, nullptr},
    {"compile_fixed", compileFixed, METH_VARARGS, nullptr},
    {"load_fixed", loadFixed, METH_VARARGS, nullptr},
    {"find_replaced", findReplaced, METH_O, nullptr},
    {"is_outdated", isOutdated, METH_O, nullptr},
    {"check_fixed", checkFixed, METH_O, nullptr},
    {"text", text, METH_VARARGS, nullptr},
    {"binary", binary, METH_O, nullptr},
    {"remarks", remarks, METH_O, nullptr},
    {"resources", resources, METH_O, nullptr},
    {"compose_attention", composeAttention, METH_O, nullptr},
    {"has_softmax", hasSoftmax, METH_O, nullptr},
    {"attend", attend, METH_VARARGS, nullptr},
    {},
};

PyModuleDef definition = {PyModuleDef_HEAD_INIT, "nereid._native", nullptr, -1, methods};

} // namespace
} // namespace nereid::python

// NOLINTNEXTLINE(bugprone-reserved-identifier): Python derives the name from the module's.
PyMODINIT_FUNC PyInit__native() { return PyModule_Create(&nereid::python::definition); }
