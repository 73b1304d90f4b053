// The functions that CUDA and HIP define alike. This file is compiled once under each vendor's
// names.
#include "tests/standin/State.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#ifdef STANDIN_HIP
#define BOTH(cuda, hip) STANDIN_EXPORT int hip
#else
#define BOTH(cuda, hip) STANDIN_EXPORT int cuda
#endif

#define REQUIRE(condition, code)                                                                   \
  if (!(condition))                                                                                \
  return fail(code)

#define ENTER_CONTEXT                                                                              \
  STANDIN_ENTER;                                                                                   \
  REQUIRE(currentContext(), InvalidContext);                                                       \
  REQUIRE(kIsHip || currentContext()->id != 0, ContextIsDestroyed)

namespace standin {
namespace {

using Work = std::vector<std::function<void()>>;

constexpr size_t kMemoryBytes = size_t{1} << 30;
constexpr int kRelaxedMode = 2;

#ifdef STANDIN_HIP
constexpr bool kIsHip = true;
#else
constexpr bool kIsHip = false;
#endif

uint64_t objectCount = 0;

struct Stream : Object {
  enum { Idle, Capturing, Invalidated } status = Idle;
  int mode = 0;
  bool isBlocking = true; ///< It is ordered with the default stream.
  Work captured;
};

struct Event : Object {
  std::chrono::steady_clock::time_point time;
  void *stream = nullptr; ///< Where it was last recorded.
};

struct Graph : Object {
  Work work;
};

struct Executable : Object {
  Work work;
};

struct Module : Object {
  std::vector<Function *> functions;
};

thread_local int lastError = Success;
thread_local int threadCaptureMode = 0;

template <class T>
T *make() {
  auto object = std::make_unique<T>();
  object->context = currentContext();
  object->serial = ++objectCount;
  T *handle = object.get();
  state().objects[handle] = std::move(object);
  ++state().control.liveObjects;
  return handle;
}

template <class T>
int destroy(void *handle) {
  REQUIRE(find<T>(handle), InvalidHandle);
  state().objects.erase(handle);
  --state().control.liveObjects;
  return Success;
}

bool isUsable(void *handle) {
  auto *stream = find<Stream>(handle);
  return !handle || (stream && stream->context == currentContext());
}

/// Spoils each capture that `forbids` the call that is being made, and says if there was one.
template <class Predicate>
bool spoilsCapture(Predicate forbids) {
  bool spoiled = false;
  for (auto &[handle, object] : state().objects) {
    auto *stream = dynamic_cast<Stream *>(object.get());
    if (stream && stream->status != Stream::Idle && forbids(*stream)) {
      stream->status = Stream::Invalidated;
      spoiled = true;
    }
  }
  return spoiled;
}

bool isUnsafeDuringCapture() {
  return threadCaptureMode != kRelaxedMode &&
         spoilsCapture([](const Stream &stream) { return stream.mode != kRelaxedMode; });
}

bool blocksDefaultStream(const Stream &stream) {
  return stream.status != Stream::Idle && stream.isBlocking && stream.context == currentContext();
}

/// Runs `work`, or records it while the stream is captured.
template <class Callable>
int enqueue(void *handle, const Callable &work) {
  REQUIRE(isUsable(handle), InvalidHandle);
  REQUIRE(handle || !spoilsCapture(blocksDefaultStream), CaptureImplicit);
  auto *stream = find<Stream>(handle);
  REQUIRE(!stream || stream->status != Stream::Invalidated, CaptureInvalidated);
  if (stream && stream->status == Stream::Capturing)
    stream->captured.emplace_back(work);
  else
    work();
  return Success;
}

void finishAllLaunches() {
  for (auto &[handle, object] : state().objects)
    if (auto *function = dynamic_cast<Function *>(object.get()))
      function->mayBeRunning &= function->context != currentContext();
}

int allocate(void **address, size_t bytes, bool isHost) {
  REQUIRE(!isUnsafeDuringCapture(), CaptureUnsupported);
  REQUIRE(bytes != 0, InvalidValue);
  REQUIRE(bytes <= kMemoryBytes && posix_memalign(address, 256, bytes) == 0, OutOfMemory);
  std::memset(*address, 0xCD, bytes);
  state().allocations[static_cast<char *>(*address)] = {bytes, currentContext()->device, isHost};
  ++state().control.liveObjects;
  return Success;
}

int release(void *address, bool isHost) {
  REQUIRE(!isUnsafeDuringCapture(), CaptureUnsupported);
  auto found = state().allocations.find(static_cast<char *>(address));
  REQUIRE(found != state().allocations.end() && found->second.isHost == isHost, InvalidValue);
  finishAllLaunches();
  state().allocations.erase(found);
  --state().control.liveObjects;
  std::free(address);
  return Success;
}

std::FILE *openTrace() {
  static const char *path = std::getenv("NEREID_STANDIN_TRACE");
  return path ? std::fopen(path, "a") : nullptr;
}

/// `name grid=8,1,1 threads=128 wave=64 shared=0 0:8=7f00a000 8:4=3e8 stream=5a10`
void trace(const Launch &launch) {
  std::FILE *file = openTrace();
  if (!file)
    return;
  const Kernel &kernel = *launch.kernel;
  std::fprintf(file, "%s grid=%u,%u,%u threads=%u wave=%u shared=%u", kernel.name.c_str(),
               launch.grid[0], launch.grid[1], launch.grid[2], launch.threads, kernel.waveSize,
               kernel.fixedSharedBytes + launch.dynamicSharedBytes);
  for (const Parameter &parameter : kernel.parameters) {
    unsigned long long word = 0;
    std::memcpy(&word, &launch.parameters[parameter.offset], std::min(parameter.bytes, 8U));
    std::fprintf(file, " %u:%u=%llx", parameter.offset, parameter.bytes, word);
  }
  std::fprintf(file, " stream=%zx%s\n", reinterpret_cast<size_t>(launch.stream),
               launch.isCooperative ? " cooperative" : "");
  std::fclose(file);
}

void execute(const Launch &launch, void *handle, uint64_t serial) {
  Control &control = state().control;
  auto *function = find<Function>(handle);
  if (!function || function->serial != serial) {
    ++control.accidents;
    return;
  }
  function->mayBeRunning = true;
  control.last = launch;
  ++control.launches;
  trace(launch);
  if (control.onLaunch)
    control.onLaunch(launch);
}

/// How many programs of a launch the device holds at once.
double residentPrograms(const Launch &launch) {
  constexpr uint32_t kThreadsPerUnit = 2048;
  const Chip &chip = state().chips[launch.device];
  uint32_t shared = std::max(launch.kernel->fixedSharedBytes + launch.dynamicSharedBytes, 1U);
  return chip.computeUnits * std::min(kThreadsPerUnit / launch.threads, chip.sharedBytes / shared);
}

int start(void *handle, Launch launch, unsigned blockX, void **parameters) {
  auto *function = find<Function>(handle);
  REQUIRE(function && function->context == currentContext(), InvalidHandle);
  const Kernel &kernel = function->kernel;
  launch.kernel = &kernel;
  launch.device = currentContext()->device;
  double programs = 1.0 * launch.grid[0] * launch.grid[1] * launch.grid[2];
  REQUIRE(programs != 0 && launch.threads != 0, InvalidValue);
  REQUIRE(launch.threads <= kernel.maxThreads, InvalidValue);
  REQUIRE(kernel.requiredThreads == 0 || kernel.requiredThreads == blockX, InvalidValue);
  REQUIRE(parameters || kernel.parameters.empty(), InvalidValue);
  for (const Parameter &parameter : kernel.parameters) {
    REQUIRE(parameter.offset + parameter.bytes <= launch.parameters.size(), InvalidValue);
    std::memcpy(&launch.parameters[parameter.offset], *parameters++, parameter.bytes);
  }
  if (int code = checkLaunch(*function, launch))
    return fail(code);
  if (launch.isCooperative) {
    REQUIRE(programs <= residentPrograms(launch), CooperativeLaunchTooLarge);
    auto *stream = find<Stream>(launch.stream);
    if (kIsHip && kVersion < 70'000'000 && stream && stream->status != Stream::Idle)
      ++state().control.accidents;
  }
  return enqueue(launch.stream,
                 [launch, handle, serial = function->serial] { execute(launch, handle, serial); });
}

} // namespace

State &state() {
  static State *instance = [] {
    auto *made = new State;
    made->control.version = kVersion;
    const char *chosen = std::getenv("NEREID_STANDIN_DEVICES");
    std::string list = chosen ? chosen : kDefaultDevices;
    for (size_t start = 0, end = 0; start < list.size(); start = end + 1) {
      end = std::min(list.find(',', start), list.size());
      if (list.compare(start, 3, kDefaultDevices, 3) == 0)
        made->chips.push_back(describeChip(list.substr(start, end - start)));
    }
    return made;
  }();
  return *instance;
}

int admit(std::string_view function) {
  Control &control = state().control;
  if (control.failing == function) {
    control.failing.clear();
    return control.failureCode;
  }
  // HIP starts itself; CUDA must be told to.
  bool needsStart = function.starts_with("cu") && function != "cuInit";
  return needsStart && !state().isInitialised ? NotInitialized : Success;
}

int fail(int code) { return lastError = code; }

int takeLastError() { return std::exchange(lastError, Success); }

bool isDevice(int ordinal) { return static_cast<size_t>(ordinal) < state().chips.size(); }

const Allocation *findAllocation(const void *address, size_t bytes) {
  const auto *start = static_cast<const char *>(address);
  auto found = state().allocations.lower_bound(start);
  if (found == state().allocations.end())
    return nullptr;
  size_t offset = reinterpret_cast<uintptr_t>(start) - reinterpret_cast<uintptr_t>(found->first);
  return offset + bytes <= found->second.bytes ? &found->second : nullptr;
}

void clearContext(const Context &context) {
  size_t count = std::erase_if(
      state().objects, [&](const auto &entry) { return entry.second->context == &context; });
  count += std::erase_if(state().allocations, [&](const auto &entry) {
    if (entry.second.device == context.device)
      std::free(const_cast<char *>(entry.first));
    return entry.second.device == context.device;
  });
  state().control.liveObjects -= static_cast<int64_t>(count);
}

int addModule(void **handle, std::vector<Kernel> kernels, uint32_t maxDynamicShared) {
  auto *module = make<Module>();
  for (Kernel &kernel : kernels) {
    module->functions.push_back(make<Function>());
    module->functions.back()->kernel = std::move(kernel);
    module->functions.back()->maxDynamicShared = maxDynamicShared;
  }
  ++state().control.moduleLoads;
  *handle = module;
  return Success;
}

} // namespace standin

using namespace standin;

Control *standinControl() { return &state().control; }

BOTH(cuDriverGetVersion, hipRuntimeGetVersion)(int *version) {
  *version = state().control.version;
  return Success;
}

BOTH(cuDeviceGetCount, hipGetDeviceCount)(int *count) {
  STANDIN_ENTER;
  *count = static_cast<int>(state().chips.size());
  return *count == 0 ? fail(NoDevice) : Success;
}

BOTH(cuDeviceGet, hipDeviceGet)(int *device, int ordinal) {
  STANDIN_ENTER;
  REQUIRE(isDevice(ordinal), InvalidDevice);
  *device = ordinal;
  return Success;
}

BOTH(cuDeviceGetName, hipDeviceGetName)(char *name, int length, int device) {
  STANDIN_ENTER;
  REQUIRE(isDevice(device), InvalidDevice);
  std::snprintf(name, length, "Stand-in %d", device);
  return Success;
}

BOTH(cuDeviceTotalMem_v2, hipDeviceTotalMem)(size_t *bytes, int device) {
  STANDIN_ENTER;
  REQUIRE(isDevice(device), InvalidDevice);
  *bytes = kMemoryBytes;
  return Success;
}

BOTH(cuPointerGetAttribute, hipPointerGetAttribute)(void *data, int attribute,
                                                    const void *address) {
  constexpr int kDevicePointer = 3, kDeviceOrdinal = 9;
  STANDIN_ENTER;
  const Allocation *allocation = findAllocation(address, 1);
  REQUIRE(allocation && (attribute == kDeviceOrdinal || attribute == kDevicePointer), InvalidValue);
  if (attribute == kDevicePointer)
    *static_cast<const void **>(data) = address;
  else
    *static_cast<int *>(data) = allocation->device;
  return Success;
}

BOTH(cuCtxSynchronize, hipDeviceSynchronize)() {
  ENTER_CONTEXT;
  auto forbids = [](const Stream &stream) { return kIsHip || stream.context == currentContext(); };
  REQUIRE(!spoilsCapture(forbids), CaptureUnsupported);
  finishAllLaunches();
  return Success;
}

BOTH(cuMemAlloc_v2, hipMalloc)(void **address, size_t bytes) {
  ENTER_CONTEXT;
  return allocate(address, bytes, false);
}

BOTH(cuMemFree_v2, hipFree)(void *address) {
  ENTER_CONTEXT;
  return release(address, false);
}

BOTH(cuMemHostAlloc, hipHostMalloc)(void **address, size_t bytes, unsigned flags) {
  ENTER_CONTEXT;
  return allocate(address, bytes, true);
}

BOTH(cuMemFreeHost, hipHostFree)(void *address) {
  ENTER_CONTEXT;
  return release(address, true);
}

BOTH(cuMemHostGetDevicePointer_v2, hipHostGetDevicePointer)(void **mapped, void *host,
                                                            unsigned flags) {
  ENTER_CONTEXT;
  const Allocation *allocation = findAllocation(host, 1);
  REQUIRE(allocation && allocation->isHost && flags == 0, InvalidValue);
  *mapped = host;
  return Success;
}

BOTH(cuMemcpyHtoDAsync_v2, hipMemcpyHtoDAsync)(void *to, const void *from, size_t bytes,
                                               void *stream) {
  ENTER_CONTEXT;
  REQUIRE(findAllocation(to, bytes), InvalidValue);
  return enqueue(stream, [=] { std::memcpy(to, from, bytes); });
}

BOTH(cuMemcpyDtoHAsync_v2, hipMemcpyDtoHAsync)(void *to, const void *from, size_t bytes,
                                               void *stream) {
  ENTER_CONTEXT;
  REQUIRE(findAllocation(from, bytes), InvalidValue);
  return enqueue(stream, [=] { std::memcpy(to, from, bytes); });
}

// HIP's synchronous copies spoil every capture in the process.

BOTH(cuMemcpyHtoD_v2, hipMemcpyHtoD)(void *to, const void *from, size_t bytes) {
  ENTER_CONTEXT;
  REQUIRE(findAllocation(to, bytes), InvalidValue);
  REQUIRE(!spoilsCapture([](const Stream &) { return kIsHip; }), CaptureImplicit);
  return enqueue(nullptr, [=] { std::memcpy(to, from, bytes); });
}

BOTH(cuMemcpyDtoH_v2, hipMemcpyDtoH)(void *to, const void *from, size_t bytes) {
  ENTER_CONTEXT;
  REQUIRE(findAllocation(from, bytes), InvalidValue);
  REQUIRE(!spoilsCapture([](const Stream &) { return kIsHip; }), CaptureImplicit);
  return enqueue(nullptr, [=] { std::memcpy(to, from, bytes); });
}

BOTH(cuMemcpyDtoDAsync_v2, hipMemcpyDtoDAsync)(void *to, const void *from, size_t bytes,
                                               void *stream) {
  ENTER_CONTEXT;
  REQUIRE(findAllocation(to, bytes) && findAllocation(from, bytes), InvalidValue);
  return enqueue(stream, [=] { std::memcpy(to, from, bytes); });
}

BOTH(cuMemsetD8Async, hipMemsetD8Async)(void *to, unsigned char value, size_t bytes, void *stream) {
  ENTER_CONTEXT;
  REQUIRE(findAllocation(to, bytes), InvalidValue);
  return enqueue(stream, [=] { std::memset(to, value, bytes); });
}

BOTH(cuStreamCreate, hipStreamCreateWithFlags)(void **stream, unsigned flags) {
  ENTER_CONTEXT;
  REQUIRE(flags <= 1, InvalidValue);
  auto *made = make<Stream>();
  made->isBlocking = flags == 0;
  *stream = made;
  return Success;
}

BOTH(cuStreamDestroy_v2, hipStreamDestroy)(void *stream) {
  ENTER_CONTEXT;
  return destroy<Stream>(stream);
}

BOTH(cuStreamSynchronize, hipStreamSynchronize)(void *handle) {
  ENTER_CONTEXT;
  REQUIRE(isUsable(handle), InvalidHandle);
  REQUIRE(!spoilsCapture([=](const Stream &stream) { return &stream == handle; }),
          CaptureUnsupported);
  REQUIRE(!isUnsafeDuringCapture(), CaptureUnsupported);
  return enqueue(handle, [] {});
}

BOTH(cuStreamWaitEvent, hipStreamWaitEvent)(void *stream, void *event, unsigned flags) {
  ENTER_CONTEXT;
  REQUIRE(isUsable(stream) && find<Event>(event), InvalidHandle);
  if (std::FILE *file = openTrace()) {
    std::fprintf(file, "wait stream=%zx for=%zx\n", reinterpret_cast<size_t>(stream),
                 reinterpret_cast<size_t>(find<Event>(event)->stream));
    std::fclose(file);
  }
  return Success;
}

BOTH(cuEventCreate, hipEventCreateWithFlags)(void **event, unsigned flags) {
  ENTER_CONTEXT;
  *event = make<Event>();
  return Success;
}

BOTH(cuEventDestroy_v2, hipEventDestroy)(void *event) {
  ENTER_CONTEXT;
  return destroy<Event>(event);
}

BOTH(cuEventRecord, hipEventRecord)(void *handle, void *stream) {
  ENTER_CONTEXT;
  auto *event = find<Event>(handle);
  REQUIRE(event && event->context == currentContext(), InvalidHandle);
  event->stream = stream;
  return enqueue(stream, [=] { event->time = std::chrono::steady_clock::now(); });
}

BOTH(cuEventSynchronize, hipEventSynchronize)(void *event) {
  ENTER_CONTEXT;
  REQUIRE(find<Event>(event), InvalidHandle);
  REQUIRE(!isUnsafeDuringCapture(), CaptureUnsupported);
  return Success;
}

BOTH(cuEventElapsedTime, hipEventElapsedTime)(float *milliseconds, void *start, void *end) {
  ENTER_CONTEXT;
  for (void *event : {start, end})
    REQUIRE(find<Event>(event) && find<Event>(event)->time.time_since_epoch().count() != 0,
            InvalidHandle);
  std::chrono::duration<float, std::milli> time = find<Event>(end)->time - find<Event>(start)->time;
  *milliseconds = time.count();
  return Success;
}

BOTH(cuStreamBeginCapture_v2, hipStreamBeginCapture)(void *handle, int mode) {
  ENTER_CONTEXT;
  REQUIRE(handle, CaptureUnsupported);
  REQUIRE(isUsable(handle), InvalidHandle);
  auto *stream = find<Stream>(handle);
  REQUIRE(stream->status == Stream::Idle, IllegalState);
  stream->status = Stream::Capturing;
  stream->mode = mode;
  return Success;
}

BOTH(cuStreamEndCapture, hipStreamEndCapture)(void *handle, void **result) {
  ENTER_CONTEXT;
  auto *stream = find<Stream>(handle);
  REQUIRE(stream && stream->status != Stream::Idle, IllegalState);
  Work work = std::exchange(stream->captured, {});
  REQUIRE(std::exchange(stream->status, Stream::Idle) == Stream::Capturing, CaptureInvalidated);
  auto *graph = make<Graph>();
  graph->work = std::move(work);
  *result = graph;
  return Success;
}

BOTH(cuStreamIsCapturing, hipStreamIsCapturing)(void *stream, int *status) {
  ENTER_CONTEXT;
  REQUIRE(isUsable(stream), InvalidHandle);
  for (auto &[handle, object] : state().objects)
    if (auto *other = dynamic_cast<Stream *>(object.get()))
      REQUIRE(stream || !blocksDefaultStream(*other), CaptureImplicit);
  *status = stream ? find<Stream>(stream)->status : Stream::Idle;
  return Success;
}

#ifndef STANDIN_HIP
STANDIN_EXPORT int cuStreamGetId(void *stream, unsigned long long *id) {
  ENTER_CONTEXT;
  REQUIRE(isUsable(stream), InvalidHandle);
  *id = stream ? find<Stream>(stream)->serial : 0;
  return Success;
}
#endif

BOTH(cuThreadExchangeStreamCaptureMode, hipThreadExchangeStreamCaptureMode)(int *mode) {
  std::swap(*mode, threadCaptureMode);
  return Success;
}

BOTH(cuGraphInstantiateWithFlags, hipGraphInstantiateWithFlags)(void **result, void *graph,
                                                                unsigned long long flags) {
  ENTER_CONTEXT;
  REQUIRE(find<Graph>(graph), InvalidValue);
  auto *executable = make<Executable>();
  executable->work = find<Graph>(graph)->work;
  *result = executable;
  return Success;
}

BOTH(cuGraphDestroy, hipGraphDestroy)(void *graph) {
  ENTER_CONTEXT;
  return destroy<Graph>(graph);
}

BOTH(cuGraphLaunch, hipGraphLaunch)(void *executable, void *stream) {
  ENTER_CONTEXT;
  REQUIRE(find<Executable>(executable), InvalidValue);
  for (const auto &work : find<Executable>(executable)->work)
    if (int code = enqueue(stream, work))
      return code;
  return Success;
}

BOTH(cuGraphExecDestroy, hipGraphExecDestroy)(void *executable) {
  ENTER_CONTEXT;
  return destroy<Executable>(executable);
}

BOTH(cuModuleUnload, hipModuleUnload)(void *module) {
  ENTER_CONTEXT;
  REQUIRE(find<Module>(module), InvalidHandle);
  // Only CUDA waits for the module's launches.
  for (Function *function : find<Module>(module)->functions) {
    state().control.accidents += kIsHip && function->mayBeRunning ? 1 : 0;
    destroy<Function>(function);
  }
  return destroy<Module>(module);
}

BOTH(cuModuleGetFunction, hipModuleGetFunction)(void **result, void *module, const char *name) {
  ENTER_CONTEXT;
  REQUIRE(find<Module>(module), InvalidHandle);
  for (Function *function : find<Module>(module)->functions) {
    if (function->kernel.name == name) {
      *result = function;
      return Success;
    }
  }
  return fail(NotFound);
}

BOTH(cuFuncGetAttribute, hipFuncGetAttribute)(int *value, int attribute, void *handle) {
  ENTER_CONTEXT;
  REQUIRE(find<Function>(handle), InvalidHandle);
  const Kernel &kernel = find<Function>(handle)->kernel;
  const uint32_t values[] = {kernel.maxThreads, kernel.fixedSharedBytes, 0, kernel.scratchBytes,
                             kernel.registers};
  REQUIRE(static_cast<size_t>(attribute) < std::size(values), InvalidValue);
  *value = static_cast<int>(values[attribute]);
  return Success;
}

BOTH(cuLaunchKernel, hipModuleLaunchKernel)(void *handle, unsigned gridX, unsigned gridY,
                                            unsigned gridZ, unsigned blockX, unsigned blockY,
                                            unsigned blockZ, unsigned sharedBytes, void *stream,
                                            void **parameters, void **extra) {
  ENTER_CONTEXT;
  REQUIRE(!extra, InvalidValue);
  return start(handle,
               {nullptr, 0, {gridX, gridY, gridZ}, blockX * blockY * blockZ, sharedBytes, stream},
               blockX, parameters);
}

#ifndef STANDIN_HIP
struct LaunchConfiguration {
  struct Attribute {
    uint32_t id, padding, value[16];
  };
  std::array<uint32_t, 3> grid, block;
  uint32_t sharedBytes;
  void *stream;
  const Attribute *attributes;
  uint32_t count;
};

STANDIN_EXPORT int cuLaunchKernelEx(const LaunchConfiguration *given, void *handle,
                                    void **parameters, void **extra) {
  constexpr uint32_t kProgrammaticSerialization = 6;
  ENTER_CONTEXT;
  REQUIRE(!extra, InvalidValue);
  auto [x, y, z] = given->block;
  Launch launch{nullptr, 0, given->grid, x * y * z, given->sharedBytes, given->stream};
  for (uint32_t i = 0; i < given->count; ++i) {
    REQUIRE(given->attributes[i].id == kProgrammaticSerialization, InvalidValue);
    launch.mayOverlap = given->attributes[i].value[0] != 0;
  }
  return start(handle, launch, x, parameters);
}
#endif

BOTH(cuLaunchCooperativeKernel,
     hipModuleLaunchCooperativeKernel)(void *handle, unsigned gridX, unsigned gridY, unsigned gridZ,
                                       unsigned blockX, unsigned blockY, unsigned blockZ,
                                       unsigned sharedBytes, void *stream, void **parameters) {
  ENTER_CONTEXT;
  return start(
      handle,
      {nullptr, 0, {gridX, gridY, gridZ}, blockX * blockY * blockZ, sharedBytes, stream, true},
      blockX, parameters);
}
