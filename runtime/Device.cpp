#include <nereid/device.h>

#include "runtime/HostDevice.h"
#include "runtime/Locks.h"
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

Status checkRange(const detail::Handle &memory, size_t offset, size_t bytes, size_t size) {
  if (offset > size || bytes > size - offset)
    return Error("cannot copy " + std::to_string(bytes) + " bytes at offset " +
                 std::to_string(offset) + " of a buffer of " + std::to_string(size) + " bytes");
  return memory.check();
}

Status checkSameDevice(const detail::Handle &object, Device device, const char *what) {
  if (object.device() != device)
    return Error(std::string(what) + " belong to different devices");
  return object.check();
}

/// Calls `work` with the vendor's handle of `stream`.
template <class Work>
Status onQueue(const Stream &stream, const Work &work) {
  Result<void *> queue = stream.queue();
  return queue ? work(stream.device().driver(), *queue) : queue.error();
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

detail::Handle::Handle(Device device, void *value, Release release)
    : owner(device), object(value), releaser(release), epoch(device.driver().epoch()) {}

bool detail::Handle::isAlive() const { return epoch == owner.driver().epoch(); }

Status detail::Handle::check() const {
  if (releaser && !isAlive())
    return Error("this object of " + owner.properties().name +
                     " was lost when the device was reset or the process forked",
                 Error::Kind::Device);
  return {};
}

/// While a stream that is ordered with the default one is captured, the vendors let no thread use
/// the default one. So an independent stream records in its place, unless the host application has
/// the handle, and may queue work on it that belongs in the graph.
struct Stream::Recorder {
  Result<void *> streamFor(const detail::Handle &own) {
    if (isShared)
      return own.get();
    std::lock_guard lock(mutex);
    if (!independent) {
      Result<void *> made = own.device().driver().createStream(/*isIndependent=*/true);
      if (!made)
        return made;
      independent.emplace(own.device(), *made, release<&Driver::destroyStream>);
    }
    return independent->get();
  }

  std::atomic<bool> isShared = false;
  std::atomic<void *> recording = nullptr;
  Mutex mutex;
  std::optional<detail::Handle> independent;
};

Result<Stream> Stream::create(Device device) {
  Result<void *> made = device.driver().createStream(/*isIndependent=*/false);
  if (!made)
    return made.error();
  Stream stream({device, *made, release<&Driver::destroyStream>});
  stream.recorder = std::make_shared<Recorder>();
  return stream;
}

void *Stream::native() const {
  if (!recorder)
    return handle.get();
  if (void *recording = recorder->recording)
    return recording;
  recorder->isShared = true;
  return handle.get();
}

Result<void *> Stream::queue() const {
  if (Status status = handle.check(); !status)
    return status.error();
  void *recording = recorder ? recorder->recording.load() : nullptr;
  return recording ? recording : handle.get();
}

bool Stream::isCapturing() const {
  Result<void *> current = queue();
  return current && device().driver().isCapturing(*current);
}

Status Stream::synchronize() const {
  return onQueue(*this, [](Driver &driver, void *on) { return driver.synchronizeStream(on); });
}

Status Stream::copy(void *to, const void *from, size_t bytes) const {
  return onQueue(*this, [=](Driver &driver, void *on) {
    return bytes == 0 ? Status() : driver.copy(on, to, from, bytes);
  });
}

Status Stream::fill(void *to, uint8_t value, size_t bytes) const {
  return onQueue(*this, [=](Driver &driver, void *on) {
    return bytes == 0 ? Status() : driver.fill(on, to, value, bytes);
  });
}

Status Stream::waitFor(const Stream &other) const {
  Result<Event> event = Event::create(other.device());
  Status status = event ? event->record(other) : event.error();
  return status ? event->block(*this) : status;
}

Result<Event> Event::create(Device device) {
  Result<void *> event = device.driver().createEvent();
  if (!event)
    return event.error();
  return Event({device, *event, release<&Driver::destroyEvent>});
}

Status Event::record(const Stream &stream) const {
  Status status = checkSameDevice(handle, stream.device(), "the event and the stream");
  if (!status)
    return status;
  return onQueue(stream,
                 [&](Driver &driver, void *on) { return driver.recordEvent(native(), on); });
}

Status Event::block(const Stream &stream) const {
  if (handle.device().properties().platform != stream.device().properties().platform)
    return Error("the event and the stream belong to different platforms");
  if (Status status = handle.check(); !status)
    return status;
  return onQueue(stream, [&](Driver &driver, void *on) { return driver.awaitEvent(native(), on); });
}

Status Event::synchronize() const {
  Status status = handle.check();
  return status ? handle.device().driver().synchronizeEvent(native()) : status;
}

Result<float> Event::millisecondsSince(const Event &start) const {
  Status status = checkSameDevice(start.handle, handle.device(), "the two events");
  if (status)
    status = synchronize();
  if (!status)
    return status.error();
  return handle.device().driver().millisecondsBetween(start.native(), native());
}

Result<Graph> Graph::capture(const Stream &stream, const std::function<Status()> &body) {
  if (!stream.handle.get())
    return Error("the default stream cannot be captured; make one with Stream::create");
  Driver &driver = stream.device().driver();
  Stream::Recorder *recorder = stream.recorder.get();
  Result<void *> queue = stream.queue();
  if (queue && recorder)
    queue = recorder->streamFor(stream.handle);
  if (Status status = queue ? driver.beginCapture(*queue) : queue.error(); !status)
    return status.error();
  if (recorder)
    recorder->recording = *queue;
  auto end = [&] {
    if (recorder)
      recorder->recording = nullptr;
    return driver.endCapture(*queue);
  };
  Status recorded;
  try {
    recorded = body();
  } catch (...) {
    if (Result<void *> ended = end())
      driver.destroyGraph(*ended);
    throw;
  }
  Result<void *> ended = end();
  if (!ended)
    return recorded ? ended.error() : recorded.error();
  Graph graph({stream.device(), *ended, release<&Driver::destroyGraph>});
  if (!recorded)
    return recorded.error();
  return graph;
}

Status Graph::launch(const Stream &stream) const {
  Status status = checkSameDevice(handle, stream.device(), "the graph and the stream");
  if (!status)
    return status;
  return onQueue(stream,
                 [&](Driver &driver, void *on) { return driver.launchGraph(handle.get(), on); });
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
  if (Status status = checkRange(handle, offset, bytes, length); !status || bytes == 0)
    return status;
  return device().driver().write(static_cast<char *>(data()) + offset, host, bytes);
}

Status Memory::read(void *host, size_t bytes, size_t offset) const {
  if (Status status = checkRange(handle, offset, bytes, length); !status || bytes == 0)
    return status;
  return device().driver().read(host, static_cast<char *>(data()) + offset, bytes);
}

} // namespace nereid
