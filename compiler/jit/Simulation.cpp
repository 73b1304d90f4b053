#include "compiler/jit/Simulation.h"

#include "compiler/pipeline/Compile.h"
#include "runtime/Compatibility.h"
#include "runtime/DeviceLog.h"
#include "runtime/HostDevice.h"
#include "runtime/LaunchPlan.h"

#include <llvm/ADT/STLExtras.h>

namespace nereid::jit {
namespace {

/// One simulated launch. It owns all that it uses, because a graph may replay it.
struct Simulation {
  simulator::Program program;
  std::shared_ptr<const KernelImage> image;
  std::shared_ptr<const frontend::SourceModule> source;
  PrintHandler onPrint;
  FailedAssertion onFailure;
  std::array<uint32_t, 3> grid;
  std::vector<uint64_t> words; ///< The arguments, then the plan's extra ones.
  std::vector<simulator::TensorMap> maps;
  std::vector<simulator::Allocation> allocations;

  Status operator()() const {
    const std::vector<DeviceMessage> &messages = image->messages;
    std::vector<const void *> parameters;
    std::vector<simulator::Allocation> memory = allocations;
    for (const uint64_t &word : words)
      parameters.push_back(&word);
    std::vector<uint64_t> log;
    void *logAddress = nullptr;
    if (!messages.empty()) {
      log.resize(deviceLogBytes(kDeviceLogCapacity) / sizeof(uint64_t));
      logAddress = log.data();
      resetDeviceLog(logAddress, kDeviceLogCapacity, onFailure);
      parameters.push_back(static_cast<const void *>(&logAddress));
      memory.push_back({logAddress, deviceLogBytes(kDeviceLogCapacity), "the device log"});
    }
    for (const simulator::TensorMap &map : maps)
      parameters.push_back(&map);

    std::optional<simulator::Fault> fault =
        program.launch({grid, parameters, memory, image->cooperative});
    if (logAddress)
      if (Status status = reportDeviceLog(messages, logAddress, kDeviceLogCapacity, onPrint);
          !status)
        return status;
    if (!fault)
      return {};
    if (fault->file.empty() || !source)
      return Error(fault->text(), Error::Kind::Device);
    // The lines after the first are notes, which follow the source line.
    size_t notes = std::min(fault->message.find('\n'), fault->message.size());
    return Error(source->render(fault->file, fault->line, fault->column, frontend::Severity::Error,
                                fault->message.substr(0, notes)) +
                     fault->message.substr(notes),
                 Error::Kind::Device);
  }
};

Status checkFits(const KernelImage &image, const Target &target, Grid grid) {
  if (image.cooperative &&
      combine(PlanStep::Op::Mul, grid.x * grid.y, grid.z) > simulator::kMaxResidentPrograms)
    return Error("all programs of a cooperative grid must fit the device at once, and the "
                 "simulator holds " +
                     std::to_string(simulator::kMaxResidentPrograms),
                 Error::Kind::Resources);
  return checkGrid(target, image.threads, grid);
}

struct Launch {
  const Stream &stream;
  Grid grid;
  std::span<const uint64_t> arguments;
  AllocationSource allocations;
  const PrintHandler &onPrint;
};

Result<LaunchOutcome> startBest(const SimulatedImage &code, const Launch &launch);

/// With `withMerged`, the merged kernel runs first, once this one is known to run.
Result<LaunchOutcome> start(const SimulatedImage &code, const Launch &launch, bool withMerged) {
  const KernelImage &image = *code.image;
  // The simulator runs one launch of a kernel with counters at a time.
  EvaluatedPlan plan(image, launch.arguments, launch.grid,
                     {simulator::kMultiprocessors, /*queue=*/0, withMerged});
  if (const PlanGuard *guard = plan.failedGuard())
    return LaunchOutcome{guard};
  if (Status status = checkFits(image, *code.target, plan.grid()); !status)
    return Error("cannot launch kernel '" + image.name + "': " + status.error().message(),
                 status.error().kind());

  Simulation simulation{code.program, code.image, code.source, launch.onPrint, code.onFailure};
  for (size_t axis = 0; axis < simulation.grid.size(); ++axis)
    simulation.grid[axis] = static_cast<uint32_t>(plan.grid()[axis]);
  simulation.words.assign(launch.arguments.begin(), launch.arguments.end());
  for (size_t i = 0; i < image.plan.extraArguments.size(); ++i)
    simulation.words.push_back(static_cast<uint32_t>(plan.extraArgument(i)));
  for (size_t i = 0; i < image.plan.tensorMaps.size(); ++i) {
    TensorMapDescription map = plan.tensorMap(i);
    Result<simulator::TensorMap> encoded = simulator::encodeTensorMap(
        std::bit_cast<const void *>(map.base), map.elementBytes, {map.extents.data(), map.rank},
        {map.strides.data(), map.rank - 1}, {map.box.data(), map.rank}, map.swizzleBytes,
        map.format);
    if (!encoded)
      return LaunchOutcome{&refusedTensorMap()};
    simulation.maps.push_back(*encoded);
  }
  if (withMerged)
    if (Result<LaunchOutcome> outcome = startBest(*code.merged, launch);
        !outcome || outcome->failedGuard)
      return outcome;
  simulation.allocations = launch.allocations();
  if (Status status = runOnHost(launch.stream, std::move(simulation)); !status)
    return status.error();
  return LaunchOutcome{};
}

/// The same for the most merged code whose guards hold.
Result<LaunchOutcome> startBest(const SimulatedImage &code, const Launch &launch) {
  if (code.merged &&
      !EvaluatedPlan(*code.image, launch.arguments, launch.grid, {simulator::kMultiprocessors})
           .failedGuard()) {
    Result<LaunchOutcome> outcome = code.image->plan.takesLeftovers()
                                        ? start(code, launch, /*withMerged=*/true)
                                        : startBest(*code.merged, launch);
    if (!outcome || !outcome->failedGuard)
      return outcome;
  }
  return start(code, launch, /*withMerged=*/false);
}

class BundledKernel final : public SimulatedKernel {
public:
  explicit BundledKernel(SimulatedImage code) : code(std::move(code)) {}

  Result<LaunchOutcome> launch(const Stream &stream, Grid grid, std::span<const uint64_t> arguments,
                               const PrintHandler &onPrint) const override {
    auto allocations = [&] {
      std::vector<simulator::Allocation> all;
      for (auto [argument, word] : llvm::zip(code.image->arguments, arguments))
        if (std::span<std::byte> memory = findHostAllocation(std::bit_cast<const void *>(word));
            argument.isPointer && memory.data())
          all.push_back({memory.data(), memory.size(), argument.name});
      return all;
    };
    return code.launch(stream, grid, arguments, allocations, onPrint);
  }

private:
  SimulatedImage code;
};

} // namespace

Result<SimulatedImage> SimulatedImage::load(std::shared_ptr<const KernelImage> image,
                                            std::string_view ir,
                                            std::shared_ptr<const frontend::SourceModule> source,
                                            FailedAssertion onFailure) {
  if (Status status = verify(*image); !status)
    return status.error();
  Result<const Target *> target = findTarget(image->target);
  if (!target)
    return target.error();
  auto [own, other] = splitBitcode(*image, ir);
  Result<simulator::Program> program = simulator::Program::create(own, *image, **target);
  if (!program)
    return program.error();
  SimulatedImage loaded{image, *target, std::move(*program), source, onFailure};
  if (image->merged) {
    Result<SimulatedImage> merged = load(image->merged, other, std::move(source), onFailure);
    if (!merged)
      return merged;
    loaded.merged = std::make_shared<SimulatedImage>(std::move(*merged));
  }
  return loaded;
}

Result<LaunchOutcome> SimulatedImage::launch(const Stream &stream, Grid grid,
                                             std::span<const uint64_t> arguments,
                                             AllocationSource allocations,
                                             const PrintHandler &onPrint) const {
  if (Status status = verify(grid); !status)
    return status.error();
  if (grid.empty())
    return LaunchOutcome{};
  return startBest(*this, {stream, grid, arguments, allocations, onPrint});
}

Result<std::unique_ptr<SimulatedKernel>> simulateBundled(std::shared_ptr<const KernelImage> image,
                                                         std::string_view ir) {
  Result<SimulatedImage> code =
      SimulatedImage::load(std::move(image), ir, nullptr, FailedAssertion::Stops);
  if (!code)
    return code.error();
  return std::unique_ptr<SimulatedKernel>(std::make_unique<BundledKernel>(std::move(*code)));
}

} // namespace nereid::jit
