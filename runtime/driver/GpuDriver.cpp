#include "runtime/driver/GpuDriver.h"

// Releasing fails only once the context is lost or the process is exiting, and then the object has
// gone with it. So those results are dropped.

namespace nereid {

Status GpuDriver::synchronize() { return call(api.synchronize); }

Result<void *> GpuDriver::allocate(size_t bytes) {
  RelaxedCapture relaxed(*this);
  return create(api.allocate, bytes);
}

void GpuDriver::free(void *memory) {
  RelaxedCapture relaxed(*this);
  (void)call(api.free, memory);
}

Status GpuDriver::write(void *to, const void *host, size_t bytes) {
  // A copy from pageable memory may return once the bytes are staged, before they arrive.
  Status status = call(api.write, to, host, bytes);
  return status ? synchronizeStream(nullptr) : status;
}

Status GpuDriver::read(void *host, const void *from, size_t bytes) {
  return call(api.read, host, from, bytes);
}

Status GpuDriver::copy(void *stream, void *to, const void *from, size_t bytes) {
  return call(api.copy, to, from, bytes, stream);
}

Status GpuDriver::fill(void *stream, void *to, uint8_t value, size_t bytes) {
  return call(api.fill, to, value, bytes, stream);
}

Result<void *> GpuDriver::createStream() { return create(api.createStream, 0U); }

void GpuDriver::destroyStream(void *stream) { (void)call(api.destroyStream, stream); }

Status GpuDriver::synchronizeStream(void *stream) { return call(api.synchronizeStream, stream); }

Result<void *> GpuDriver::createEvent() { return create(api.createEvent, 0U); }

void GpuDriver::destroyEvent(void *event) { (void)call(api.destroyEvent, event); }

Status GpuDriver::recordEvent(void *event, void *stream) {
  return call(api.recordEvent, event, stream);
}

Status GpuDriver::awaitEvent(void *event, void *stream) {
  return call(api.awaitEvent, stream, event, 0U);
}

Status GpuDriver::synchronizeEvent(void *event) { return call(api.synchronizeEvent, event); }

Result<float> GpuDriver::millisecondsBetween(void *start, void *end) {
  float milliseconds = 0;
  if (Status status = call(api.elapsedTime, &milliseconds, start, end); !status)
    return status.error();
  return milliseconds;
}

Status GpuDriver::beginCapture(void *stream) {
  // The relaxed mode puts no limits on what this thread and others do meanwhile.
  return call(api.beginCapture, stream, vendor::kCaptureRelaxed);
}

Result<void *> GpuDriver::endCapture(void *stream) {
  void *graph = nullptr;
  if (Status status = call(api.endCapture, stream, &graph); !status)
    return status.error();
  Result<void *> executable = create(api.instantiateGraph, graph, uint64_t{0});
  (void)call(api.destroyGraph, graph);
  return executable;
}

Status GpuDriver::launchGraph(void *graph, void *stream) {
  return call(api.launchExecutable, graph, stream);
}

void GpuDriver::destroyGraph(void *graph) { (void)call(api.destroyExecutable, graph); }

} // namespace nereid
