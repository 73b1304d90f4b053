#include "runtime/LoadedKernel.h"

#include "runtime/Compatibility.h"
#include "runtime/driver/ResidentCode.h"

#include <nereid/interruption.h>

#include <algorithm>

namespace nereid {
namespace {

Status checkFits(const KernelImage &image, const DeviceProperties &device) {
  if (device.platform == Platform::Simulator)
    return Error("a simulated device runs no machine code");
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

/// The address of each parameter of one launch, and the values that are not the caller's.
struct Parameters {
  /// Fails if the driver refuses a tensor map.
  bool fill(const GpuDriver &driver, const KernelImage &image, const EvaluatedPlan &plan,
            std::span<const uint64_t> arguments) {
    // The driver reads from each address as many bytes as the parameter has: the word's low ones.
    static_assert(std::endian::native == std::endian::little);
    for (const uint64_t &word : arguments)
      addresses[count++] = const_cast<uint64_t *>(&word);
    for (size_t i = 0; i < image.plan.extraArguments.size(); ++i) {
      extras[i] = plan.extraArgument(i);
      addresses[count++] = &extras[i];
    }
    if (!image.messages.empty())
      addresses[count++] = static_cast<void *>(&log);
    for (size_t i = 0; i < image.plan.tensorMaps.size(); ++i) {
      if (!driver.encode(plan.tensorMap(i), maps[i]))
        return false;
      addresses[count++] = &maps[i];
    }
    return true;
  }

  vendor::cuda::TensorMap maps[kMaxTensorMaps];
  void *addresses[kMaxKernelArguments + 1 + kMaxTensorMaps];
  int32_t extras[kMaxKernelArguments];
  size_t count = 0;
  void *log = nullptr;
};

struct Launch {
  void *queue;
  bool isCaptured;
  Grid grid;
  std::span<const uint64_t> arguments;
  const PrintHandler &onPrint;
};

} // namespace

const PlanGuard &refusedTensorMap() {
  static const auto *guard = new PlanGuard{0, "the driver accepts its tensor maps"};
  return *guard;
}

struct LoadedKernel::State {
  State(GpuDriver &device, const Target &chip, std::shared_ptr<const KernelImage> code,
        FailedAssertion onFailure)
      : driver(device), target(chip), image(std::move(code)), onFailure(onFailure) {
    for (const PlanStep &step : image->plan.steps)
      if (step.op == PlanStep::Op::Queue)
        graphQueues = step.lhs;
  }

  /// Loads the code if the device's present context does not have it.
  Result<ResidentCode *> resident();
  int queueFor(ResidentCode &code, void *stream, bool isCaptured) const;
  /// With `withMerged`, the merged kernel is launched first, once this one is known to run.
  Result<LaunchOutcome> launch(const Launch &launch, bool withMerged);
  /// The same for the most merged code whose guards hold.
  Result<LaunchOutcome> launchBest(const Launch &launch);

  GpuDriver &driver;
  const Target &target;
  std::shared_ptr<const KernelImage> image;
  FailedAssertion onFailure;
  std::unique_ptr<LoadedKernel> merged;
  std::optional<int64_t> graphQueues; ///< Nothing if the kernel draws from no queue.

  std::atomic<ResidentCode *> latest = nullptr;
  Turn loading;
  /// One for each context so far, since a launch reads `latest` without a lock.
  std::vector<std::shared_ptr<ResidentCode>> all;
};

Result<ResidentCode *> LoadedKernel::State::resident() {
  if (ResidentCode *code = latest; code && code->isAlive())
    return code;
  Turn::Taken turn(loading);
  if (!turn.status())
    return turn.status().error();
  if (ResidentCode *code = latest; code && code->isAlive())
    return code;
  Result<std::shared_ptr<ResidentCode>> loaded = ResidentCode::load(driver, image, onFailure);
  if (!loaded)
    return loaded.error();
  ForkFence fence;
  std::lock_guard lock(fence);
  return latest = all.emplace_back(*loaded).get();
}

int LoadedKernel::State::queueFor(ResidentCode &code, void *stream, bool isCaptured) const {
  if (!graphQueues)
    return -1;
  if (isCaptured)
    return code.queues.forCapture(*graphQueues);
  std::optional<uint64_t> id = driver.identify(stream);
  return id ? code.queues.ofStream(*id) : -1;
}

LoadedKernel::LoadedKernel(std::unique_ptr<State> state) : state(std::move(state)) {}

LoadedKernel::~LoadedKernel() = default;

Result<std::unique_ptr<LoadedKernel>> LoadedKernel::load(Device device,
                                                         std::shared_ptr<const KernelImage> image,
                                                         FailedAssertion onFailure) {
  if (Status status = verify(*image); !status)
    return status.error();
  if (Status status = checkFits(*image, device.properties()); !status)
    return failedTo("load", *image, status.error());
  Result<const Target *> target = findTarget(device.properties().target);
  if (!target)
    return failedTo("load", *image, target.error());
  auto state = std::make_unique<State>(static_cast<GpuDriver &>(device.driver()), **target,
                                       std::move(image), onFailure);
  if (Result<ResidentCode *> code = state->resident(); !code)
    return code.error();
  if (state->image->merged) {
    Result<std::unique_ptr<LoadedKernel>> merged = load(device, state->image->merged);
    if (!merged)
      return merged.error();
    state->merged = std::move(*merged);
  }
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
  GpuDriver &driver = state->driver;
  if (Status status = Interruption::check(); !status)
    return status.error();
  if (Status status = driver.captures.takeFailure(); !status)
    return status.error();

  GpuDriver::Scope scope(driver);
  Result<void *> queue = scope.status() ? stream.queue() : scope.status().error();
  if (!queue)
    return failedTo("launch", image, queue.error());
  int capture = vendor::kNotCapturing;
  if (Status status =
          *queue ? driver.api.call(driver.api.captureStatus, *queue, &capture) : Status();
      !status)
    return failedTo("launch", image, status.error());

  Launch launch{*queue, capture != vendor::kNotCapturing, grid, arguments, onPrint};
  return state->launchBest(launch);
}

Result<LaunchOutcome> LoadedKernel::State::launchBest(const Launch &launch) {
  // Merged code rounds as this does, so it must not stand in for this code's fallback.
  if (merged &&
      !EvaluatedPlan(*image, launch.arguments, launch.grid, {driver.properties.computeUnits})
           .failedGuard()) {
    Result<LaunchOutcome> outcome = image->plan.takesLeftovers()
                                        ? this->launch(launch, /*withMerged=*/true)
                                        : merged->state->launchBest(launch);
    if (!outcome || !outcome->failedGuard)
      return outcome;
  }
  return this->launch(launch, /*withMerged=*/false);
}

Result<LaunchOutcome> LoadedKernel::State::launch(const Launch &launch, bool withMerged) {
  Result<ResidentCode *> code = resident();
  if (!code)
    return code.error();
  EvaluatedPlan plan(*image, launch.arguments, launch.grid,
                     {driver.properties.computeUnits,
                      queueFor(**code, launch.queue, launch.isCaptured), withMerged});
  if (const PlanGuard *guard = plan.failedGuard())
    return LaunchOutcome{guard};
  if (plan.grid().empty())
    return LaunchOutcome();
  if (Status status = checkGrid(target, image->threads, plan.grid()); !status)
    return failedTo("launch", *image, status.error());

  Parameters parameters;
  if (!parameters.fill(driver, *image, plan, launch.arguments))
    return LaunchOutcome{&refusedTensorMap()};
  if (withMerged)
    if (Result<LaunchOutcome> outcome = merged->state->launchBest(launch);
        !outcome || outcome->failedGuard)
      return outcome;
  void **addresses = parameters.count == 0 ? nullptr : parameters.addresses;
  bool overlaps = image->dependent && (withMerged || !image->plan.takesLeftovers());
  if (Status status = (*code)->run(
          {launch.queue, launch.isCaptured, plan.grid(), addresses, parameters.log, overlaps},
          launch.onPrint);
      !status)
    return status.error();
  return LaunchOutcome();
}

Status LoadedKernel::takeFailure() const { return state->latest.load()->takeFailure(); }

const KernelImage &LoadedKernel::image() const { return *state->image; }

Device LoadedKernel::device() const { return Device(state->driver); }

void *LoadedKernel::native() const {
  Result<ResidentCode *> code = state->resident();
  return code ? (*code)->function : nullptr;
}

LoadedKernel::Resources LoadedKernel::resources() const {
  auto attribute = [&](int number) {
    int value = 0;
    GpuDriver &driver = state->driver;
    return driver.call(driver.api.functionAttribute, &value, number, native())
               ? static_cast<unsigned>(value)
               : 0;
  };
  return {attribute(vendor::kFunctionRegisters), attribute(vendor::kFunctionLocalBytes)};
}

} // namespace nereid
