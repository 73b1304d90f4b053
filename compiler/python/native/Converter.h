// Turns the Python values of one launch into arguments, and finds where they live.
#pragma once

#include "compiler/python/native/Object.h"

#include <forward_list>

namespace nereid::python {

/// Numbers, text, tuples and PyTorch's GPU tensors are read here. The rest goes through
/// `nereid._values.convert`. A member that fails has set an exception.
class Converter {
public:
  /// The names are for messages.
  Converter(std::string_view function, std::span<const std::string> parameters)
      : function(function), parameters(parameters) {
    pointers.reserve(16);
  }

  /// `value` must outlive the converter.
  std::optional<Argument> convert(size_t parameter, PyObject *value, unsigned depth = 0);
  /// Runs `convertAll`, and gives the stream to launch on. DLPack hands over a GPU's array only for
  /// a known stream, so with such an array `convertAll` runs again.
  std::optional<Stream> settle(FunctionRef<bool()> convertAll);
  /// Runs `work`, which queues on `chosen`, in order with the other streams that arrays name.
  Status inOrder(const Stream &chosen, FunctionRef<Status()> work) const;
  /// Lets a simulated kernel reach each array of a sequence.
  bool addReachable(PyObject *arrays);
  /// For `Call::describe`. It takes the interpreter lock itself.
  std::optional<TensorInfo> describe(size_t parameter, const void *address) const;
  /// The allocations behind all the host arrays so far.
  std::vector<std::span<std::byte>> hostStorage() const;

  // The caller's keywords, or null.
  PyObject *target = nullptr;
  PyObject *stream = nullptr;

  // As in a `Call`.
  std::vector<std::span<std::byte>> reachable;
  std::vector<const void *> readOnly;
  /// For each parameter. Only a constexpr tells a member of an `IntEnum` from its value.
  std::span<const uint8_t> isConstexpr;

private:
  /// As `nereid._values.Place`.
  enum class Place : uint8_t { Cuda, Hip, SomeGpu, Host, HostTensor, Anywhere, Pinned };

  struct Pointer {
    size_t parameter;
    const void *address;
    Place place;
    int ordinal;
    PyObject *value;
    PyObject *record; ///< A `nereid._values.Pointer`; null if the tensor was read here.
  };

  std::optional<Argument> convertTensor(size_t parameter, PyObject *tensor);
  std::optional<Argument> convertOther(size_t parameter, PyObject *value, unsigned depth);
  PyObject *recordOf(PyObject *value);
  std::optional<Device> findDevice(const Pointer &pointer) const;
  std::optional<Device> findDevice() const;
  std::optional<Stream> findStream(Device device);
  void findReadOnly();
  std::nullopt_t refuse(size_t parameter, const std::string &why) const;

  std::string_view function;
  std::span<const std::string> parameters;
  std::vector<Pointer> pointers;
  std::forward_list<std::vector<Argument>> tuples;
  std::forward_list<TensorDescriptor> descriptors;
  std::vector<Object> kept;
  std::vector<PyObject *> reachableRecords;
  std::vector<void *> otherStreams;
  bool awaitsStream = false;
  Object exportStream;
};

/// Reads a sequence of integers.
std::optional<std::vector<int64_t>> toIntegers(PyObject *sequence);
std::optional<std::string_view> toText(PyObject *text);

} // namespace nereid::python
