// What stands behind a `Device`.
#pragma once

#include "runtime/SimulatedKernel.h"

#include <nereid/device.h>

namespace nereid {

/// One device in one context. A driver is never destroyed, so that the host application's static
/// objects may hold memory and kernels. Handles are the vendor's own; a null stream is the default.
class Driver {
public:
  explicit Driver(DeviceProperties device) : properties(std::move(device)) {}
  virtual ~Driver() = default;

  /// Changes when the context is reset or lost to a fork, which takes every object in it along.
  virtual uint64_t epoch() { return 0; }

  /// Null unless the device is simulated.
  virtual Simulator simulator() const { return nullptr; }

  virtual Status synchronize() = 0;

  virtual Result<void *> allocate(size_t bytes) = 0;
  virtual void free(void *memory) = 0;
  virtual Status write(void *to, const void *host, size_t bytes) = 0;
  virtual Status read(void *host, const void *from, size_t bytes) = 0;
  virtual Status copy(void *stream, void *to, const void *from, size_t bytes) = 0;
  virtual Status fill(void *stream, void *to, uint8_t value, size_t bytes) = 0;

  /// An independent stream is not ordered with the default one.
  virtual Result<void *> createStream(bool isIndependent) = 0;
  virtual void destroyStream(void *stream) = 0;
  virtual Status synchronizeStream(void *stream) = 0;

  virtual Result<void *> createEvent() = 0;
  virtual void destroyEvent(void *event) = 0;
  virtual Status recordEvent(void *event, void *stream) = 0;
  virtual Status awaitEvent(void *event, void *stream) = 0;
  virtual Status synchronizeEvent(void *event) = 0;
  virtual Result<float> millisecondsBetween(void *start, void *end) = 0;

  virtual bool isCapturing(void *stream) = 0;
  virtual Status beginCapture(void *stream) = 0;
  /// Gives a graph that is ready to launch.
  virtual Result<void *> endCapture(void *stream) = 0;
  virtual Status launchGraph(void *graph, void *stream) = 0;
  virtual void destroyGraph(void *graph) = 0;

  const DeviceProperties properties;
};

} // namespace nereid
