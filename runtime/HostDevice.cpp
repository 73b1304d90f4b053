#include "runtime/HostDevice.h"

#include "runtime/Locks.h"
#include "runtime/driver/Driver.h"

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <unistd.h>

namespace nereid {
namespace {

using Clock = std::chrono::steady_clock;
using Work = std::function<Status()>;
using Recording = std::vector<Work>;

/// Few, so that a small grid is enough to send a persistent kernel round its loop.
constexpr unsigned kComputeUnits = 4;

struct HostStream {
  Mutex mutex;
  std::unique_ptr<Recording> capture;
};

struct Allocation {
  std::span<std::byte> bytes;
  Driver *owner = nullptr;
};

struct Registry {
  Mutex mutex;
  std::map<const Target *, Driver *> drivers;
  std::map<const void *, Allocation, std::greater<>> allocations;
};

Registry &registry() {
  static auto *instance = new Registry;
  return *instance;
}

Allocation findAllocation(const void *address) {
  std::lock_guard lock(registry().mutex);
  auto found = registry().allocations.lower_bound(address);
  if (found == registry().allocations.end() ||
      std::greater<>()(address, std::to_address(found->second.bytes.end())))
    return {};
  return found->second;
}

Status enqueue(void *handle, Work work) {
  if (auto *stream = static_cast<HostStream *>(handle)) {
    std::lock_guard lock(stream->mutex);
    if (stream->capture) {
      stream->capture->push_back(std::move(work));
      return {};
    }
  }
  return work();
}

DeviceProperties propertiesOf(const Target &target) {
  std::string name(target.name);
  return {.platform = Platform::Simulator,
          .name = "simulated " + name,
          .architecture = name,
          .target = name,
          .waveSize = target.waveSize,
          .computeUnits = kComputeUnits,
          .memoryBytes = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)),
          .sharedBytes = target.sharedBytes,
          .driverVersion = "simulator"};
}

class HostDriver final : public Driver {
public:
  HostDriver(const Target &target, Simulator simulator)
      : Driver(propertiesOf(target)), load(simulator) {}

  Simulator simulator() const override { return load; }
  Status synchronize() override { return {}; }

  Result<void *> allocate(size_t bytes) override {
    // The spare byte keeps the end of one allocation from being the start of the next.
    void *memory = nullptr;
    if (bytes > properties.memoryBytes || posix_memalign(&memory, 256, bytes + 1) != 0)
      return Error("out of memory", Error::Kind::Device);
    std::lock_guard lock(registry().mutex);
    registry().allocations[memory] = {{static_cast<std::byte *>(memory), bytes}, this};
    return memory;
  }
  void free(void *memory) override {
    std::lock_guard lock(registry().mutex);
    registry().allocations.erase(memory);
    std::free(memory);
  }
  Status write(void *to, const void *host, size_t bytes) override {
    return copy(nullptr, to, host, bytes);
  }
  Status read(void *host, const void *from, size_t bytes) override {
    return copy(nullptr, host, from, bytes);
  }
  Status copy(void *stream, void *to, const void *from, size_t bytes) override {
    return enqueue(stream, [=] {
      std::memmove(to, from, bytes);
      return Status();
    });
  }
  Status fill(void *stream, void *to, uint8_t value, size_t bytes) override {
    return enqueue(stream, [=] {
      std::memset(to, value, bytes);
      return Status();
    });
  }

  Result<void *> createStream(bool) override { return static_cast<void *>(new HostStream); }
  void destroyStream(void *stream) override { delete static_cast<HostStream *>(stream); }
  Status synchronizeStream(void *stream) override { return {}; }

  Result<void *> createEvent() override { return static_cast<void *>(new Clock::time_point); }
  void destroyEvent(void *event) override { delete static_cast<Clock::time_point *>(event); }
  Status recordEvent(void *event, void *stream) override {
    *static_cast<Clock::time_point *>(event) = Clock::now();
    return {};
  }
  Status awaitEvent(void *event, void *stream) override { return {}; }
  Status synchronizeEvent(void *event) override { return {}; }
  Result<float> millisecondsBetween(void *start, void *end) override {
    auto from = *static_cast<Clock::time_point *>(start);
    auto to = *static_cast<Clock::time_point *>(end);
    if (from == Clock::time_point() || to == Clock::time_point())
      return Error("the event has not been recorded");
    return std::chrono::duration<float, std::milli>(to - from).count();
  }

  bool isCapturing(void *handle) override {
    auto *stream = static_cast<HostStream *>(handle);
    if (!stream)
      return false;
    std::lock_guard lock(stream->mutex);
    return stream->capture != nullptr;
  }
  Status beginCapture(void *handle) override {
    auto &stream = *static_cast<HostStream *>(handle);
    std::lock_guard lock(stream.mutex);
    if (stream.capture)
      return Error("the stream is being captured already");
    stream.capture = std::make_unique<Recording>();
    return {};
  }
  Result<void *> endCapture(void *handle) override {
    auto &stream = *static_cast<HostStream *>(handle);
    std::lock_guard lock(stream.mutex);
    return static_cast<void *>(stream.capture.release());
  }
  Status launchGraph(void *graph, void *stream) override {
    for (const Work &work : *static_cast<Recording *>(graph))
      if (Status status = enqueue(stream, work); !status)
        return status;
    return {};
  }
  void destroyGraph(void *graph) override { delete static_cast<Recording *>(graph); }

private:
  Simulator load;
};

} // namespace

Device hostDevice(const Target &target, Simulator simulator) {
  std::lock_guard lock(registry().mutex);
  Driver *&driver = registry().drivers[&target];
  if (!driver)
    driver = new HostDriver(target, simulator);
  return Device(*driver);
}

Status runOnHost(const Stream &stream, std::function<Status()> work) {
  return enqueue(stream.native(), std::move(work));
}

std::span<std::byte> findHostAllocation(const void *address) {
  return findAllocation(address).bytes;
}

std::optional<Device> findHostOwner(const void *address) {
  if (Driver *owner = findAllocation(address).owner)
    return Device(*owner);
  return std::nullopt;
}

} // namespace nereid
