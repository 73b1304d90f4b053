#include "compiler/python/native/Converter.h"

#include "compiler/frontend/Signature.h"

namespace nereid::python {
namespace {

constexpr unsigned kMaxNesting = 32;

/// The first element of what `nereid._values.convert` returns.
enum Tag : uint8_t { kValue, kPointer, kType, kFunction, kDescriptor, kInstance };
/// The fields of `nereid._values.Pointer`.
enum Field : uint8_t {
  kTag,
  kAddress,
  kElement,
  kPlace,
  kOrdinal,
  kShape,
  kStrides,
  kStorage,
  kStorageBytes,
  kStream,
  kIsReadOnly,
  kExport,
};

long integerAt(PyObject *tuple, Py_ssize_t index) {
  return PyLong_AsLong(PyTuple_GetItem(tuple, index));
}

void *addressAt(PyObject *tuple, Py_ssize_t index) {
  return PyLong_AsVoidPtr(PyTuple_GetItem(tuple, index));
}

std::span<std::byte> storageOf(PyObject *record) {
  return {static_cast<std::byte *>(addressAt(record, kStorage)),
          static_cast<size_t>(integerAt(record, kStorageBytes))};
}

Object callConvert(PyObject *value) {
  return Object(PyObject_CallFunctionObjArgs(hooks.convert, value, nullptr));
}

/// A raw stream, or a PyTorch or CuPy one. It may set an exception.
void *toNativeStream(PyObject *stream) {
  Object number = PyLong_Check(stream)
                      ? Object::borrow(stream)
                      : Object(PyObject_GetAttrString(
                            stream, PyObject_HasAttrString(stream, "ptr") ? "ptr" : "cuda_stream"));
  // Both vendors also call the default stream 1.
  void *native = number ? PyLong_AsVoidPtr(number) : nullptr;
  return reinterpret_cast<uintptr_t>(native) == 1 ? nullptr : native;
}

std::optional<Argument> convertInteger(PyObject *value) {
  int overflow = 0;
  long long number = PyLong_AsLongLongAndOverflow(value, &overflow);
  if (overflow == 0)
    return Argument(number);
  unsigned long long large = PyLong_AsUnsignedLongLong(value);
  if (!PyErr_Occurred())
    return Argument(large);
  PyErr_Clear();
  return std::nullopt;
}

} // namespace

std::optional<std::vector<int64_t>> toIntegers(PyObject *sequence) {
  Object tuple(PySequence_Tuple(sequence));
  if (!tuple)
    return std::nullopt;
  std::vector<int64_t> numbers(PyTuple_Size(tuple));
  for (size_t i = 0; i < numbers.size(); ++i) {
    numbers[i] = PyLong_AsLongLong(PyTuple_GetItem(tuple, static_cast<Py_ssize_t>(i)));
    if (PyErr_Occurred())
      return std::nullopt;
  }
  return numbers;
}

std::optional<std::string_view> toText(PyObject *text) {
  Py_ssize_t size = 0;
  const char *bytes = PyUnicode_AsUTF8AndSize(text, &size);
  return bytes ? std::optional(std::string_view(bytes, size)) : std::nullopt;
}

std::nullopt_t Converter::refuse(size_t parameter, const std::string &why) const {
  std::string name = parameter < parameters.size() ? "'" + parameters[parameter] + "'"
                                                   : std::to_string(parameter + 1);
  raise(Error("argument " + name + " of '" + std::string(function) + "' " + why));
  return std::nullopt;
}

std::optional<Argument> Converter::convert(size_t parameter, PyObject *value, unsigned depth) {
  if (PyLong_CheckExact(value)) {
    std::optional<Argument> number = convertInteger(value);
    return number ? number : refuse(parameter, "does not fit in 64 bits");
  }
  if (hooks.tensorType && PyObject_TypeCheck(value, hooks.tensorType))
    if (std::optional<Argument> pointer = convertTensor(parameter, value);
        pointer || PyErr_Occurred())
      return pointer;
  if (PyFloat_CheckExact(value))
    return Argument(PyFloat_AsDouble(value));
  if (PyBool_Check(value))
    return Argument(value == Py_True);
  if (value == Py_None)
    return Argument();
  if (PyUnicode_CheckExact(value)) {
    std::optional<std::string_view> text = toText(value);
    return text ? std::optional(Argument(*text)) : std::nullopt;
  }
  if (depth > kMaxNesting)
    return refuse(parameter, "is nested too deeply");
  if (!PyTuple_CheckExact(value))
    return convertOther(parameter, value, depth + 1);
  std::vector<Argument> &elements = tuples.emplace_front();
  for (Py_ssize_t i = 0; i < PyTuple_Size(value); ++i) {
    std::optional<Argument> element = convert(parameter, PyTuple_GetItem(value, i), depth + 1);
    if (!element)
      return std::nullopt;
    elements.push_back(*element);
  }
  return Argument::tuple(elements);
}

/// Gives nothing, with no exception, for a tensor that is not on a GPU or has a foreign type.
std::optional<Argument> Converter::convertTensor(size_t parameter, PyObject *tensor) {
  static PyObject *const isCuda = PyUnicode_InternFromString("is_cuda");
  static PyObject *const dtype = PyUnicode_InternFromString("dtype");
  static PyObject *const dataPtr = PyUnicode_InternFromString("data_ptr");
  static PyObject *const getDevice = PyUnicode_InternFromString("get_device");
  if (Object(PyObject_GetAttr(tensor, isCuda)).get() != Py_True)
    return std::nullopt;
  Object type(PyObject_GetAttr(tensor, dtype));
  PyObject *element = type ? PyDict_GetItem(hooks.tensorTypes, type) : nullptr;
  Object address(element ? PyObject_CallMethodObjArgs(tensor, dataPtr, nullptr) : nullptr);
  Object ordinal(address ? PyObject_CallMethodObjArgs(tensor, getDevice, nullptr) : nullptr);
  if (!ordinal)
    return std::nullopt;
  const Pointer &pointer = pointers.emplace_back(
      Pointer{parameter, PyLong_AsVoidPtr(address), static_cast<Place>(hooks.tensorPlatform),
              static_cast<int>(PyLong_AsLong(ordinal)), tensor, nullptr});
  if (PyErr_Occurred())
    return std::nullopt;
  return Argument::pointer(pointer.address, static_cast<ScalarType>(PyLong_AsLong(element)));
}

PyObject *Converter::recordOf(PyObject *value) {
  PyObject *record = kept.emplace_back(callConvert(value));
  if (!record || !PyTuple_Check(record) || integerAt(record, kTag) != kPointer ||
      PyTuple_GetItem(record, kExport) == Py_None)
    return record;
  awaitsStream = true;
  if (!exportStream)
    return record;
  return kept.emplace_back(
      PyObject_CallFunctionObjArgs(PyTuple_GetItem(record, kExport), exportStream.get(), nullptr));
}

std::optional<Argument> Converter::convertOther(size_t parameter, PyObject *value, unsigned depth) {
  PyObject *record = recordOf(value);
  if (!record)
    return std::nullopt;
  if (PyUnicode_Check(record))
    return refuse(parameter, std::string(toText(record).value_or("")));
  PyObject *payload = PyTuple_GetItem(record, 1);
  switch (integerAt(record, kTag)) {
  case kPointer:
    pointers.push_back({parameter, addressAt(record, kAddress),
                        static_cast<Place>(integerAt(record, kPlace)),
                        static_cast<int>(integerAt(record, kOrdinal)), value, record});
    if (PyErr_Occurred())
      return std::nullopt;
    return Argument::pointer(pointers.back().address,
                             static_cast<ScalarType>(integerAt(record, kElement)));
  case kType:
    return Argument(static_cast<ScalarType>(PyLong_AsLong(payload)));
  case kFunction:
    if (const KernelHandle *function = unwrap<KernelHandle>(payload))
      return Argument(function->kernel);
    return std::nullopt;
  case kDescriptor: {
    std::optional<Argument> base = convert(parameter, payload, depth);
    auto shape = base ? toIntegers(PyTuple_GetItem(record, 2)) : std::nullopt;
    auto strides = shape ? toIntegers(PyTuple_GetItem(record, 3)) : std::nullopt;
    auto block = strides ? toIntegers(PyTuple_GetItem(record, 4)) : std::nullopt;
    if (!base || !shape || !strides || !block)
      return std::nullopt;
    return Argument(descriptors.emplace_front(*base, *shape, *strides, *block));
  }
  case kInstance: {
    PyObject *plain = PyTuple_GetItem(record, 2);
    if (plain != Py_None && (parameter >= isConstexpr.size() || !isConstexpr[parameter]))
      return convert(parameter, plain, depth);
    std::optional<Argument> parts = convert(parameter, payload, depth);
    if (!parts)
      return std::nullopt;
    std::vector<Argument> &elements =
        tuples.emplace_front(1, Argument::function(frontend::kInstanceMark));
    elements.insert(elements.end(), parts->elements().begin(), parts->elements().end());
    return Argument::tuple(elements);
  }
  default:
    return convert(parameter, payload, depth);
  }
}

bool Converter::addReachable(PyObject *arrays) {
  PyObject *tuple = kept.emplace_back(PySequence_Tuple(arrays));
  for (Py_ssize_t i = 0; tuple && i < PyTuple_Size(tuple); ++i) {
    PyObject *record = kept.emplace_back(callConvert(PyTuple_GetItem(tuple, i)));
    if (!record || !PyTuple_Check(record) || integerAt(record, kTag) != kPointer) {
      raise(Error("'reachable' takes a list of arrays"));
      return false;
    }
    reachable.push_back(storageOf(record));
    reachableRecords.push_back(record);
  }
  return tuple != nullptr;
}

std::optional<Device> Converter::findDevice(const Pointer &pointer) const {
  Result<Device> device = pointer.place == Place::SomeGpu
                              ? Device::owning(pointer.address)
                              : Device::get(static_cast<Platform>(pointer.place), pointer.ordinal);
  if (device)
    return *device;
  return refuse(pointer.parameter, "cannot be used: " + device.error().message());
}

std::optional<Device> Converter::findDevice() const {
  std::optional<Device> simulated;
  if (target) {
    std::optional<std::string_view> name = toText(target);
    Result<Device> device = name ? simulatedDevice(*name) : Error("");
    if (!device) {
      raise(device.error());
      return std::nullopt;
    }
    simulated = *device;
  }
  auto first = [&](Place place) {
    auto found = std::ranges::find(pointers, place, &Pointer::place);
    return found == pointers.end() ? nullptr : &*found;
  };

  auto onGpu =
      std::ranges::find_if(pointers, [](const Pointer &p) { return p.place < Place::Host; });
  if (onGpu == pointers.end()) {
    if (simulated)
      return simulated;
    if (const Pointer *tensor = first(Place::HostTensor))
      return refuse(tensor->parameter, "is a tensor on the CPU: move it to a GPU, or give "
                                       "target= to run the kernel in the simulator");
    if (first(Place::Host))
      return *simulatedDevice(defaultDevice().properties().target);
    const Pointer *pinned = first(Place::Pinned);
    Result<Device> device = pinned ? Device::current() : defaultDevice();
    if (device)
      return *device;
    return refuse(pinned->parameter, "needs a GPU or target=, and " + device.error().message());
  }

  std::optional<Device> device = findDevice(*onGpu);
  if (!device)
    return std::nullopt;
  if (simulated && simulated->properties().target != device->properties().target)
    return refuse(onGpu->parameter, "is on a GPU whose target is " + device->properties().target +
                                        ", not " + simulated->properties().target);
  for (const Pointer &pointer : pointers) {
    if (pointer.place == Place::Host || pointer.place == Place::HostTensor)
      return refuse(pointer.parameter, "is in host memory, but other arguments are on a GPU");
    bool isAlike = pointer.place == onGpu->place && pointer.ordinal == onGpu->ordinal &&
                   (pointer.place != Place::SomeGpu || pointer.address == onGpu->address);
    if (pointer.place < Place::Host && !isAlike && findDevice(pointer) != device)
      return refuse(pointer.parameter, "is not on the same GPU as the arguments before it");
  }
  return device;
}

std::optional<Stream> Converter::findStream(Device device) {
  Object given = Object::borrow(stream);
  auto isTensor = [](const Pointer &pointer) {
    return !pointer.record || PyTuple_GetItem(pointer.record, kStream) == Py_Ellipsis;
  };
  if (!given && !device.isSimulated() && std::ranges::any_of(pointers, isTensor))
    given = Object(PyObject_CallFunction(hooks.currentStream, "i", device.properties().ordinal));
  std::optional<void *> chosen;
  if (given)
    chosen = toNativeStream(given);
  for (const Pointer &pointer : pointers) {
    if (PyErr_Occurred())
      return std::nullopt;
    PyObject *named = pointer.record ? PyTuple_GetItem(pointer.record, kStream) : Py_None;
    if (named == Py_None || pointer.place >= Place::Host || isTensor(pointer))
      continue;
    void *native = toNativeStream(named);
    if (!chosen)
      chosen = native;
    else if (native != chosen && std::ranges::count(otherStreams, native) == 0)
      otherStreams.push_back(native);
  }
  if (device.isSimulated() && chosen.value_or(nullptr))
    raise(Error("stream= names a GPU's stream, but this launch is simulated"));
  if (PyErr_Occurred())
    return std::nullopt;
  return Stream::borrow(device, chosen.value_or(nullptr));
}

/// Memory that the launch is also given as writable is not among it.
void Converter::findReadOnly() {
  auto forEachAddress = [&](PyObject *isReadOnly, const auto &use) {
    auto visit = [&](PyObject *record) {
      if (PyTuple_GetItem(record, kIsReadOnly) == isReadOnly)
        for (Field field : {kAddress, kStorage})
          if (const void *address = addressAt(record, field))
            use(address);
    };
    for (const Pointer &pointer : pointers)
      if (pointer.record)
        visit(pointer.record);
    std::ranges::for_each(reachableRecords, visit);
  };
  forEachAddress(Py_True, [&](const void *address) { readOnly.push_back(address); });
  if (!readOnly.empty())
    forEachAddress(Py_False, [&](const void *address) { std::erase(readOnly, address); });
}

std::optional<Stream> Converter::settle(FunctionRef<bool()> convertAll) {
  std::optional<Device> device = convertAll() ? findDevice() : std::nullopt;
  std::optional<Stream> chosen = device ? findStream(*device) : std::nullopt;
  if (chosen && awaitsStream) {
    exportStream = Object(PyLong_FromVoidPtr(chosen->native()));
    pointers.clear();
    reachable.clear();
    reachableRecords.clear();
    if (!exportStream || !convertAll())
      return std::nullopt;
  }
  if (!chosen)
    return std::nullopt;
  findReadOnly();
  if (chosen->isCapturing() && std::ranges::count(devicesWithGraphs, chosen->device()) == 0)
    devicesWithGraphs.push_back(chosen->device());
  return chosen;
}

Status Converter::inOrder(const Stream &chosen, FunctionRef<Status()> work) const {
  std::vector<Stream> others;
  for (void *native : otherStreams) {
    // A graph cannot wait for work outside it. It is ordered when it is replayed.
    Stream other = Stream::borrow(chosen.device(), native);
    if (other.isCapturing() || !chosen.isCapturing())
      others.push_back(std::move(other));
  }
  for (const Stream &other : others)
    if (Status status = chosen.waitFor(other); !status)
      return status;
  Status status = work();
  for (const Stream &other : others)
    if (status)
      status = other.waitFor(chosen);
  return status;
}

std::optional<TensorInfo> Converter::describe(size_t parameter, const void *address) const {
  auto pointer = std::ranges::find_if(
      pointers, [&](const Pointer &p) { return p.parameter == parameter && p.address == address; });
  if (pointer == pointers.end())
    return std::nullopt;
  Locked locked;
  Object record = pointer->record ? Object::borrow(pointer->record) : callConvert(pointer->value);
  auto shape = record ? toIntegers(PyTuple_GetItem(record, kShape)) : std::nullopt;
  auto strides = shape ? toIntegers(PyTuple_GetItem(record, kStrides)) : std::nullopt;
  if (shape && strides)
    return TensorInfo{std::move(*shape), std::move(*strides), storageOf(record)};
  if (!SignalWatch::takeInterrupt())
    PyErr_Clear();
  return std::nullopt;
}

std::vector<std::span<std::byte>> Converter::hostStorage() const {
  std::vector<std::span<std::byte>> storage;
  for (const Pointer &pointer : pointers)
    if (pointer.record && !storageOf(pointer.record).empty())
      storage.push_back(storageOf(pointer.record));
  return storage;
}

} // namespace nereid::python
