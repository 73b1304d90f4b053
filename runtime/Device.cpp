#include <nereid/device.h>

#include "runtime/HostDevice.h"
#include "runtime/Text.h"
#include "runtime/driver/Driver.h"
#include "runtime/driver/GpuPlatform.h"

#include <algorithm>

namespace nereid {
namespace {

constexpr Platform kGpuPlatforms[] = {Platform::Cuda, Platform::Hip};

/// A `Handle::Release` that calls one of the driver's members.
template <void (Driver::*Member)(void *)>
void release(Driver &driver, void *object) {
  (driver.*Member)(object);
}

Status checkRange(size_t offset, size_t bytes, size_t size) {
  if (offset > size || bytes > size - offset)
    return Error("cannot copy " + std::to_string(bytes) + " bytes at offset " +
                 std::to_string(offset) + " of a buffer of " + std::to_string(size) + " bytes");
  return {};
}

Status checkSameDevice(const detail::Handle &object, Device device, const char *what) {
  if (object.device() != device)
    return Error(std::string(what) + " belong to different devices");
  return {};
}

} // namespace

std::vector<Device> Device::all() {
  std::vector<Device> devices;
  for (Platform platform : kGpuPlatforms)
    for (Device device : GpuPlatform::get(platform).devices())
      devices.push_back(device);
  return devices;
}

std::string Device::whyUnavailable(Platform platform) {
  return platform == Platform::Simulator ? "" : GpuPlatform::get(platform).whyUnavailable();
}

Result<Device> Device::current() {
  for (Platform platform : kGpuPlatforms)
    if (GpuPlatform &gpus = GpuPlatform::get(platform); !gpus.devices().empty())
      return gpus.current().value_or(gpus.devices().front());
  return Error("there is no GPU. CUDA: " + whyUnavailable(Platform::Cuda) +
                   ". HIP: " + whyUnavailable(Platform::Hip),
               Error::Kind::Device);
}

Result<Device> Device::get(Platform platform, int ordinal) {
  if (platform == Platform::Simulator)
    return Error("a simulated device is chosen by its target, not by a number");
  GpuPlatform &gpus = GpuPlatform::get(platform);
  size_t count = gpus.devices().size();
  if (static_cast<size_t>(ordinal) >= count)
    return Error(
        std::string("there is no ") + (platform == Platform::Cuda ? "CUDA" : "HIP") + " device " +
            std::to_string(ordinal) + ": " +
            (count == 0 ? gpus.whyUnavailable() : "the last is " + std::to_string(count - 1)),
        Error::Kind::Device);
  std::optional<Device> current = gpus.current();
  return current && current->properties().ordinal == ordinal ? *current : gpus.devices()[ordinal];
}

Result<Device> Device::owning(const void *address) {
  if (std::optional<Device> simulated = findHostOwner(address))
    return *simulated;
  for (Platform platform : kGpuPlatforms)
    if (std::optional<int> ordinal = GpuPlatform::get(platform).ordinalOwning(address))
      return get(platform, *ordinal);
  return Error("address " + hexText(std::bit_cast<uint64_t>(address)) +
               " is not in the memory of any device");
}

const DeviceProperties &Device::properties() const { return implementation->properties; }

Status Device::synchronize() const { return implementation->synchronize(); }

Result<Stream> Stream::create(Device device) {
  Result<void *> stream = device.driver().createStream();
  if (!stream)
    return stream.error();
  return Stream({device, *stream, release<&Driver::destroyStream>});
}

Status Stream::synchronize() const { return device().driver().synchronizeStream(native()); }

Status Stream::copy(void *to, const void *from, size_t bytes) const {
  return bytes == 0 ? Status() : device().driver().copy(native(), to, from, bytes);
}

Status Stream::fill(void *to, uint8_t value, size_t bytes) const {
  return bytes == 0 ? Status() : device().driver().fill(native(), to, value, bytes);
}

Result<Event> Event::create(Device device) {
  Result<void *> event = device.driver().createEvent();
  if (!event)
    return event.error();
  return Event({device, *event, release<&Driver::destroyEvent>});
}

Status Event::record(const Stream &stream) const {
  Status status = checkSameDevice(handle, stream.device(), "the event and the stream");
  return status ? handle.device().driver().recordEvent(native(), stream.native()) : status;
}

Status Event::block(const Stream &stream) const {
  if (handle.device().properties().platform != stream.device().properties().platform)
    return Error("the event and the stream belong to different platforms");
  return stream.device().driver().awaitEvent(native(), stream.native());
}

Status Event::synchronize() const { return handle.device().driver().synchronizeEvent(native()); }

Result<float> Event::millisecondsSince(const Event &start) const {
  Status status = checkSameDevice(handle, start.handle.device(), "the two events");
  if (status)
    status = synchronize();
  if (!status)
    return status.error();
  return handle.device().driver().millisecondsBetween(start.native(), native());
}

Result<Graph> Graph::capture(const Stream &stream, const std::function<Status()> &body) {
  if (!stream.native())
    return Error("the default stream cannot be captured; make one with Stream::create");
  Driver &driver = stream.device().driver();
  if (Status status = driver.beginCapture(stream.native()); !status)
    return status.error();
  Status recorded;
  try {
    recorded = body();
  } catch (...) {
    if (Result<void *> ended = driver.endCapture(stream.native()))
      driver.destroyGraph(*ended);
    throw;
  }
  Result<void *> ended = driver.endCapture(stream.native());
  if (!ended)
    return recorded ? ended.error() : recorded.error();
  Graph graph({stream.device(), *ended, release<&Driver::destroyGraph>});
  if (!recorded)
    return recorded.error();
  return graph;
}

Status Graph::launch(const Stream &stream) const {
  Status status = checkSameDevice(handle, stream.device(), "the graph and the stream");
  return status ? handle.device().driver().launchGraph(handle.get(), stream.native()) : status;
}

Result<Memory> Memory::allocate(Device device, size_t bytes) {
  // An empty buffer gets an address too, so that it can be passed to a kernel.
  Result<void *> memory = device.driver().allocate(std::max<size_t>(bytes, 1));
  if (!memory)
    return Error("cannot allocate " + std::to_string(bytes) + " bytes on " +
                     device.properties().name + ": " + memory.error().message(),
                 Error::Kind::Device);
  return Memory({device, *memory, release<&Driver::free>}, bytes);
}

Status Memory::write(const void *host, size_t bytes, size_t offset) const {
  if (Status status = checkRange(offset, bytes, length); !status || bytes == 0)
    return status;
  return device().driver().write(static_cast<char *>(data()) + offset, host, bytes);
}

Status Memory::read(void *host, size_t bytes, size_t offset) const {
  if (Status status = checkRange(offset, bytes, length); !status || bytes == 0)
    return status;
  return device().driver().read(host, static_cast<char *>(data()) + offset, bytes);
}

} // namespace nereid
