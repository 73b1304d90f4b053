#include "runtime/LoadedKernel.h"

#include "runtime/Compatibility.h"
#include "runtime/DeviceLog.h"
#include "runtime/StreamQueues.h"
#include "runtime/driver/GpuDriver.h"

#include <algorithm>
#include <mutex>

namespace nereid {
namespace {

/// The host memory of a kernel with messages: a log with no room, which captured launches write to
/// whenever they run, and then the real one.
constexpr size_t kLogOffset = deviceLogBytes(0);
constexpr size_t kLogMemoryBytes = kLogOffset + deviceLogBytes(kDeviceLogCapacity);

Status checkFits(const KernelImage &image, const DeviceProperties &device) {
  if (device.platform == Platform::Simulator)
    return Error("a simulated device runs only kernels from the JIT");
  if (!targetDistance(image.target, device.architecture))
    return Error("it was compiled for " + image.target + ", and the device is " +
                 device.architecture);
  if (image.sharedBytes > device.sharedBytes)
    return Error("it needs " + std::to_string(image.sharedBytes) +
                     " bytes of shared memory, and the device has " +
                     std::to_string(device.sharedBytes),
                 Error::Kind::Resources);
  return {};
}

Error failedTo(const char *verb, const KernelImage &image, const Error &cause) {
  return Error(std::string("cannot ") + verb + " kernel '" + image.name + "': " + cause.message(),
               cause.kind());
}

} // namespace

struct LoadedKernel::State {
  State(GpuDriver &device, std::shared_ptr<const KernelImage> code)
      : driver(device), image(std::move(code)), gridLimit(driver.gridLimit(image->threads)),
        hasQueues(std::ranges::count(image->plan.steps, PlanStep::Op::Queue, &PlanStep::op) != 0) {}
  ~State();

  Status load();
  Status allocateLog();
  Status checkGrid(Grid grid) const;
  LaunchSite siteOf(void *stream);
  Status enqueue(void *stream, const EvaluatedPlan &plan, std::span<const uint64_t> arguments,
                 void *log) const;
  Status runWithLog(void *stream, const EvaluatedPlan &plan, std::span<const uint64_t> arguments,
                    const PrintHandler &onPrint);

  GpuDriver &driver;
  std::shared_ptr<const KernelImage> image;
  Grid gridLimit;
  bool hasQueues;
  StreamQueues queues;
  void *module = nullptr;
  void *function = nullptr;
  uint32_t dynamicSharedBytes = 0;

  std::mutex logMutex;
  char *hostLog = nullptr;
  char *deviceLog = nullptr;
};

LoadedKernel::State::~State() {
  GpuDriver::RelaxedCapture relaxed(driver);
  if (module)
    driver.unloadModule(module);
  if (hostLog)
    (void)driver.call(driver.api.freeHost, hostLog);
}

Status LoadedKernel::State::load() {
  GpuDriver::RelaxedCapture relaxed(driver);
  Result<void *> loaded = driver.loadModule(*image);
  if (!loaded)
    return loaded.error();
  module = *loaded;
  if (Status status = driver.call(driver.api.findFunction, &function, module, image->name.c_str());
      !status)
    return status;
  Result<uint32_t> shared = driver.reserveShared(function, *image);
  if (!shared)
    return shared.error();
  dynamicSharedBytes = *shared;
  return image->messages.empty() ? Status() : allocateLog();
}

Status LoadedKernel::State::allocateLog() {
  Result<void *> host =
      driver.create(driver.api.allocateHost, kLogMemoryBytes, vendor::kHostMapped);
  if (!host)
    return host.error();
  hostLog = static_cast<char *>(*host);
  resetDeviceLog(hostLog, 0);
  Result<void *> mapped = driver.create(driver.api.mapHost, hostLog, 0U);
  if (!mapped)
    return mapped.error();
  deviceLog = static_cast<char *>(*mapped);
  return {};
}

Status LoadedKernel::State::checkGrid(Grid grid) const {
  for (size_t axis = 0; axis < 3; ++axis)
    if (grid[axis] < 0 || grid[axis] > gridLimit[axis])
      return Error("the grid's size along axis " + std::to_string(axis) + " is " +
                   std::to_string(grid[axis]) + ", and the device's limit is " +
                   std::to_string(gridLimit[axis]));
  return {};
}

LaunchSite LoadedKernel::State::siteOf(void *stream) {
  std::optional<uint64_t> id = hasQueues ? driver.identify(stream) : std::nullopt;
  return {driver.properties.computeUnits, id ? queues.queueOf(*id) : -1};
}

Status LoadedKernel::State::enqueue(void *stream, const EvaluatedPlan &plan,
                                    std::span<const uint64_t> arguments, void *log) const {
  GpuDriver::Scope scope(driver);
  if (!scope.status())
    return scope.status();

  // The driver reads from each address as many bytes as the parameter has: the word's low ones.
  static_assert(std::endian::native == std::endian::little);
  void *parameters[kMaxKernelArguments + 1 + kMaxTensorMaps];
  void **next = parameters;
  for (const uint64_t &word : arguments)
    *next++ = const_cast<uint64_t *>(&word);
  int32_t extras[kMaxKernelArguments];
  for (size_t i = 0; i < image->plan.extraArguments.size(); ++i) {
    extras[i] = plan.extraArgument(i);
    *next++ = &extras[i];
  }
  if (log)
    *next++ = static_cast<void *>(&log);
  vendor::cuda::TensorMap maps[kMaxTensorMaps];
  for (size_t i = 0; i < image->plan.tensorMaps.size(); ++i) {
    if (Status status = driver.encode(plan.tensorMap(i), maps[i]); !status)
      return status;
    *next++ = &maps[i];
  }

  Grid grid = plan.grid();
  return driver.api.call(driver.api.launch, function, static_cast<unsigned>(grid.x),
                         static_cast<unsigned>(grid.y), static_cast<unsigned>(grid.z),
                         image->threads, 1U, 1U, dynamicSharedBytes, stream,
                         next == parameters ? nullptr : parameters, nullptr);
}

Status LoadedKernel::State::runWithLog(void *stream, const EvaluatedPlan &plan,
                                       std::span<const uint64_t> arguments,
                                       const PrintHandler &onPrint) {
  int capture = vendor::kNotCapturing;
  Status status = driver.call(driver.api.captureStatus, stream, &capture);
  if (status && capture != vendor::kNotCapturing)
    status = enqueue(stream, plan, arguments, deviceLog);
  if (!status || capture != vendor::kNotCapturing)
    return status ? status : failedTo("launch", *image, status.error());

  std::unique_lock lock(logMutex);
  resetDeviceLog(hostLog + kLogOffset, kDeviceLogCapacity);
  status = enqueue(stream, plan, arguments, deviceLog + kLogOffset);
  if (!status)
    return failedTo("launch", *image, status.error());
  status = driver.synchronizeStream(stream);
  // A failed assertion may trap, and then the log says more than the driver does.
  std::string printed;
  Status asserted = reportDeviceLog(image->messages, hostLog + kLogOffset, kDeviceLogCapacity,
                                    [&](std::string_view text) { printed = text; });
  lock.unlock();
  if (onPrint && !printed.empty())
    onPrint(printed);
  return !asserted || status ? asserted : failedTo("run", *image, status.error());
}

LoadedKernel::LoadedKernel(std::unique_ptr<State> state) : state(std::move(state)) {}

LoadedKernel::~LoadedKernel() = default;

Result<std::unique_ptr<LoadedKernel>> LoadedKernel::load(Device device,
                                                         std::shared_ptr<const KernelImage> image) {
  if (Status status = verify(*image); !status)
    return status.error();
  if (Status status = checkFits(*image, device.properties()); !status)
    return failedTo("load", *image, status.error());
  auto state = std::make_unique<State>(static_cast<GpuDriver &>(device.driver()), std::move(image));
  if (Status status = state->load(); !status)
    return failedTo("load", *state->image, status.error());
  return std::unique_ptr<LoadedKernel>(new LoadedKernel(std::move(state)));
}

Result<LaunchOutcome> LoadedKernel::launch(const Stream &stream, Grid grid,
                                           std::span<const uint64_t> arguments,
                                           const PrintHandler &onPrint) const {
  const KernelImage &image = *state->image;
  if (arguments.size() != image.arguments.size() || stream.device() != device())
    return failedTo(
        "launch", image,
        Error("it was loaded for other arguments or for another device", Error::Kind::Internal));
  if (Status status = verify(grid); !status)
    return failedTo("launch", image, status.error());
  if (grid.empty())
    return LaunchOutcome();

  EvaluatedPlan plan(image, arguments, grid, state->siteOf(stream.native()));
  if (const PlanGuard *guard = plan.failedGuard())
    return LaunchOutcome{guard};
  if (plan.grid().empty())
    return LaunchOutcome();
  if (Status status = state->checkGrid(plan.grid()); !status)
    return failedTo("launch", image, status.error());

  if (!image.messages.empty()) {
    if (Status status = state->runWithLog(stream.native(), plan, arguments, onPrint); !status)
      return status.error();
  } else if (Status status = state->enqueue(stream.native(), plan, arguments, nullptr); !status) {
    return failedTo("launch", image, status.error());
  }
  return LaunchOutcome();
}

const KernelImage &LoadedKernel::image() const { return *state->image; }

Device LoadedKernel::device() const { return Device(state->driver); }

void *LoadedKernel::native() const { return state->function; }

LoadedKernel::Resources LoadedKernel::resources() const {
  auto attribute = [&](int number) {
    int value = 0;
    GpuDriver &driver = state->driver;
    return driver.call(driver.api.functionAttribute, &value, number, state->function)
               ? static_cast<unsigned>(value)
               : 0;
  };
  return {attribute(vendor::kFunctionRegisters), attribute(vendor::kFunctionLocalBytes)};
}

} // namespace nereid
