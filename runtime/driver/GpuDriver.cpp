#include "runtime/driver/GpuDriver.h"

// Releasing fails only once the context is lost or the process is exiting, and then the object has
// gone with it. So those results are dropped.

namespace nereid {

namespace {

struct GpuGraph {
  void *executable;
  Captures::Kept code;
};

} // namespace

Status GpuDriver::Scope::refuseChild() {
  return Error("this process was forked after its parent had opened the GPU driver, so it cannot "
               "use the GPU; start it with spawn or exec instead",
               Error::Kind::Device);
}

template <class... Arguments>
Status GpuDriver::await(const Arguments &...arguments) {
  RelaxedCapture relaxed(*this);
  Status waited = call(arguments...);
  Status replayed = captures.takeFailure();
  return replayed ? waited : replayed;
}

/// Unlike any use of the default stream, this question leaves a capture that forbids it whole.
Status GpuDriver::checkDefaultStream() {
  int capture = vendor::kNotCapturing;
  return call(api.captureStatus, nullptr, &capture);
}

Status GpuDriver::synchronize() { return await(api.synchronize); }

Result<void *> GpuDriver::allocate(size_t bytes) {
  RelaxedCapture relaxed(*this);
  return create(api.allocate, bytes);
}

void GpuDriver::free(void *memory) {
  RelaxedCapture relaxed(*this);
  (void)call(api.free, memory);
}

// HIP's synchronous copies spoil every capture in the process, so these two queue and then wait.

Status GpuDriver::write(void *to, const void *host, size_t bytes) {
  RelaxedCapture relaxed(*this);
  Status status = checkDefaultStream();
  if (status)
    status = call(api.write, to, host, bytes, nullptr);
  return status ? synchronizeStream(nullptr) : status;
}

Status GpuDriver::read(void *host, const void *from, size_t bytes) {
  RelaxedCapture relaxed(*this);
  Status status = checkDefaultStream();
  if (status)
    status = call(api.read, host, from, bytes, nullptr);
  return status ? synchronizeStream(nullptr) : status;
}

Status GpuDriver::copy(void *stream, void *to, const void *from, size_t bytes) {
  return call(api.copy, to, from, bytes, stream);
}

Status GpuDriver::fill(void *stream, void *to, uint8_t value, size_t bytes) {
  return call(api.fill, to, value, bytes, stream);
}

Result<void *> GpuDriver::createStream(bool isIndependent) {
  return create(api.createStream, isIndependent ? vendor::kStreamNonBlocking : 0U);
}

void GpuDriver::destroyStream(void *stream) { (void)call(api.destroyStream, stream); }

Status GpuDriver::synchronizeStream(void *stream) { return await(api.synchronizeStream, stream); }

Result<void *> GpuDriver::createEvent() { return create(api.createEvent, 0U); }

void GpuDriver::destroyEvent(void *event) { (void)call(api.destroyEvent, event); }

Status GpuDriver::recordEvent(void *event, void *stream) {
  return call(api.recordEvent, event, stream);
}

Status GpuDriver::awaitEvent(void *event, void *stream) {
  return call(api.awaitEvent, stream, event, 0U);
}

Status GpuDriver::synchronizeEvent(void *event) { return await(api.synchronizeEvent, event); }

Result<float> GpuDriver::millisecondsBetween(void *start, void *end) {
  float milliseconds = 0;
  if (Status status = call(api.elapsedTime, &milliseconds, start, end); !status)
    return status.error();
  return milliseconds;
}

bool GpuDriver::isCapturing(void *stream) {
  int capture = vendor::kNotCapturing;
  return stream && call(api.captureStatus, stream, &capture) && capture != vendor::kNotCapturing;
}

Status GpuDriver::beginCapture(void *stream) {
  // The relaxed mode puts no limits on what this thread and others do meanwhile.
  Status status = call(api.beginCapture, stream, vendor::kCaptureRelaxed);
  if (status)
    captures.begin(stream);
  return status;
}

Result<void *> GpuDriver::endCapture(void *stream) {
  Captures::Kept code = captures.end(stream);
  void *graph = nullptr;
  if (Status status = call(api.endCapture, stream, &graph); !status)
    return status.error();
  Result<void *> executable = create(api.instantiateGraph, graph, uint64_t{0});
  (void)call(api.destroyGraph, graph);
  if (!executable)
    return executable;
  return static_cast<void *>(new GpuGraph{*executable, std::move(code)});
}

Status GpuDriver::launchGraph(void *handle, void *stream) {
  const auto &graph = *static_cast<GpuGraph *>(handle);
  if (Status status = captures.takeFailure(); !status)
    return status;
  if (isCapturing(stream))
    for (const std::shared_ptr<Replayable> &code : graph.code)
      captures.keep(stream, code);
  return call(api.launchExecutable, graph.executable, stream);
}

void GpuDriver::destroyGraph(void *handle) {
  std::unique_ptr<GpuGraph> graph(static_cast<GpuGraph *>(handle));
  (void)call(api.destroyExecutable, graph->executable);
}

} // namespace nereid
