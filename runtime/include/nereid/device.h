// Devices, memory, streams, events and graphs, over CUDA and HIP alike.
//
// The vendors' libraries are opened on first use, so a program starts with either, both or neither.
// Every call may come from any thread, and leaves the thread's current context as it found it.
#pragma once

#include <nereid/argument.h>
#include <nereid/error.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace nereid {

class Driver;

enum class Platform : uint8_t { Cuda, Hip, Simulator };

struct DeviceProperties {
  Platform platform = Platform::Cuda;
  int ordinal = 0; ///< The number that the vendor's own API gives the device.
  std::string name;
  std::string architecture; ///< The chip, such as `sm_87` or `gfx942`.
  std::string target;       ///< The best of Nereid's targets that it runs; empty if there is none.
  unsigned waveSize = 0;
  unsigned computeUnits = 0;
  uint64_t memoryBytes = 0;
  uint32_t sharedBytes = 0;  ///< The most shared memory that one program may use.
  uint32_t cacheBytes = 0;   ///< Of the L2 cache; 0 if it is not known.
  std::string driverVersion; ///< Such as `CUDA 13.0` or `HIP 6.3`.
};

/// Receives the lines that a kernel's `device_print` calls wrote, after it has finished.
using PrintHandler = std::function<void(std::string_view text)>;

/// A cheap handle that stays valid for the life of the process.
class NEREID_API Device {
public:
  explicit Device(Driver &driver) : implementation(&driver) {}

  /// Every GPU of both vendors, NVIDIA's first. Listing them creates no context.
  static std::vector<Device> all();
  /// Why a platform has no devices, such as "libcuda.so.1 is not installed"; empty if it has some.
  static std::string whyUnavailable(Platform platform);
  /// The host application's device, in the context that is current on this thread, or else the
  /// first GPU.
  static Result<Device> current();
  /// The device in this thread's current context if that is on it, or else in its primary context.
  static Result<Device> get(Platform platform, int ordinal);
  /// The device that `address` was allocated on.
  static Result<Device> owning(const void *address);

  const DeviceProperties &properties() const;
  bool isSimulated() const { return properties().platform == Platform::Simulator; }
  /// Waits for all work on the device.
  Status synchronize() const;

  Driver &driver() const { return *implementation; }
  bool operator==(const Device &) const = default;

private:
  Driver *implementation;
};

namespace detail {

/// Owns one object of a driver, unless `release` is null.
class NEREID_API Handle {
public:
  using Release = void (*)(Driver &, void *);

  Handle(Device device, void *value) : owner(device), object(value) {}
  Handle(Device device, void *value, Release release);
  Handle(Handle &&other) noexcept
      : owner(other.owner), object(std::exchange(other.object, nullptr)),
        releaser(std::exchange(other.releaser, nullptr)), epoch(other.epoch) {}
  Handle &operator=(Handle &&other) noexcept {
    std::swap(owner, other.owner);
    std::swap(object, other.object);
    std::swap(releaser, other.releaser);
    std::swap(epoch, other.epoch);
    return *this;
  }
  ~Handle() {
    if (releaser && isAlive())
      releaser(owner.driver(), object);
  }

  Device device() const { return owner; }
  void *get() const { return object; }
  /// Fails if the object has gone with its context, whose successor may reuse the address.
  Status check() const;

private:
  bool isAlive() const;

  Device owner;
  void *object;
  Release releaser = nullptr;
  uint64_t epoch = 0;
};

} // namespace detail

/// A queue of work that runs in order.
class NEREID_API Stream {
public:
  /// The device's default stream.
  Stream(Device device) : handle(device, nullptr) {}
  /// A new stream. Like any made without flags, it is ordered with the default stream.
  static Result<Stream> create(Device device);
  /// The host application's `CUstream`, `cudaStream_t` or `hipStream_t`, which it keeps owning.
  static Stream borrow(Device device, void *native) { return Stream({device, native}); }

  Status synchronize() const;
  /// Queues a copy between two places in the device's memory.
  Status copy(void *to, const void *from, size_t bytes) const;
  /// Queues setting each byte of device memory to `value`.
  Status fill(void *to, uint8_t value, size_t bytes) const;
  /// Makes later work here wait for all that `other` has queued so far.
  Status waitFor(const Stream &other) const;
  /// Whether it is recording a graph, so that nothing on it can be waited for.
  bool isCapturing() const;

  Device device() const { return handle.device(); }
  /// The vendor's handle. One that is first asked for inside `Graph::capture` serves only there.
  void *native() const;
  /// For Nereid itself: the handle to queue work on now.
  Result<void *> queue() const;

private:
  friend class Graph;
  struct Recorder;

  explicit Stream(detail::Handle stream) : handle(std::move(stream)) {}
  detail::Handle handle;
  std::shared_ptr<Recorder> recorder; ///< Null unless `create` made the stream.
};

/// A point in a stream, for ordering and timing.
class NEREID_API Event {
public:
  static Result<Event> create(Device device);

  Status record(const Stream &stream) const;
  /// Makes later work on `stream` wait for the point last recorded.
  Status block(const Stream &stream) const;
  Status synchronize() const;
  /// Waits for this event, and gives the time since `start` in milliseconds.
  Result<float> millisecondsSince(const Event &start) const;

  void *native() const { return handle.get(); }

private:
  explicit Event(detail::Handle event) : handle(std::move(event)) {}
  detail::Handle handle;
};

/// Work that was recorded once and is replayed with one call.
class NEREID_API Graph {
public:
  /// Records what `body` queues on `stream`, which must not be the default stream. Nothing runs.
  /// The graph keeps the kernels that it records loaded.
  static Result<Graph> capture(const Stream &stream, const std::function<Status()> &body);

  /// An assertion that fails in the replay is the error of the next call that waits for the device
  /// or launches on it.
  Status launch(const Stream &stream) const;

private:
  explicit Graph(detail::Handle graph) : handle(std::move(graph)) {}
  detail::Handle handle;
};

/// Bytes on a device, aligned to at least 256, and freed with this object.
class NEREID_API Memory {
public:
  static Result<Memory> allocate(Device device, size_t bytes);

  /// These two are ordered with the default stream, and finish before they return.
  Status write(const void *host, size_t bytes, size_t offset = 0) const;
  Status read(void *host, size_t bytes, size_t offset = 0) const;

  Device device() const { return handle.device(); }
  void *data() const { return handle.get(); }
  size_t size() const { return length; }

private:
  Memory(detail::Handle memory, size_t bytes) : handle(std::move(memory)), length(bytes) {}
  detail::Handle handle;
  size_t length;
};

/// An array on a device. Pass it to a launch as it is, or pass `data() + offset`.
template <Element T>
class Buffer {
public:
  /// The elements are not initialised.
  static Result<Buffer> allocate(Device device, size_t count) {
    if (count > SIZE_MAX / sizeof(T))
      return Error("a buffer of " + std::to_string(count) + " elements is too large");
    Result<Memory> memory = Memory::allocate(device, count * sizeof(T));
    if (!memory)
      return memory.error();
    return Buffer(std::move(*memory));
  }
  static Result<Buffer> copyOf(Device device, std::span<const T> values) {
    Result<Buffer> buffer = allocate(device, values.size());
    if (!buffer)
      return buffer;
    if (Status status = buffer->write(values); !status)
      return status.error();
    return buffer;
  }

  Status write(std::span<const T> values) const {
    return bytes.write(values.data(), values.size_bytes());
  }
  Status read(std::span<T> values) const { return bytes.read(values.data(), values.size_bytes()); }
  Result<std::vector<T>> read() const {
    std::vector<T> values(size());
    if (Status status = read(values); !status)
      return status.error();
    return values;
  }

  T *data() const { return static_cast<T *>(bytes.data()); }
  size_t size() const { return bytes.size() / sizeof(T); }
  const Memory &memory() const { return bytes; }
  operator Argument() const { return Argument::pointer(data(), ElementType<T>::value); }

private:
  explicit Buffer(Memory memory) : bytes(std::move(memory)) {}
  Memory bytes;
};

} // namespace nereid
