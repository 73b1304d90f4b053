#include "compiler/jit/Executable.h"

#include "compiler/jit/Background.h"
#include "compiler/jit/Unit.h"
#include "runtime/Compatibility.h"
#include "runtime/DeviceLog.h"
#include "runtime/HostDevice.h"
#include "runtime/LaunchPlan.h"

namespace nereid::jit {
namespace {

using frontend::Severity;

class GpuExecutable final : public Executable {
public:
  GpuExecutable(const Unit &unit, std::shared_ptr<const Code> code,
                std::unique_ptr<LoadedKernel> kernel, FailedAssertion onFailure)
      : Executable(std::move(code), onFailure), onPrint(unit.options.onPrint),
        kernel(std::move(kernel)) {}

  Result<LaunchOutcome> launch(const Stream &stream, Grid grid, std::span<const uint64_t> arguments,
                               AllocationSource) const override {
    return kernel->launch(stream, grid, arguments, onPrint);
  }
  LoadedKernel::Resources resources() const override { return kernel->resources(); }
  Status takeFailure() const override { return kernel->takeFailure(); }

private:
  const PrintHandler &onPrint;
  std::unique_ptr<LoadedKernel> kernel;
};

/// One simulated launch. It owns all that it uses, because a graph may replay it.
struct Simulation {
  simulator::Program program;
  std::shared_ptr<const Code> code;
  std::shared_ptr<const frontend::SourceModule> source;
  PrintHandler onPrint;
  FailedAssertion onFailure;
  std::array<uint32_t, 3> grid;
  std::vector<uint64_t> words; ///< The arguments, then the plan's extra ones.
  std::vector<simulator::TensorMap> maps;
  std::vector<simulator::Allocation> allocations;

  Status operator()() const {
    const std::vector<DeviceMessage> &messages = code->image->messages;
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
        program.launch({grid, parameters, memory, code->image->cooperative});
    if (logAddress)
      if (Status status = reportDeviceLog(messages, logAddress, kDeviceLogCapacity, onPrint);
          !status)
        return status;
    if (!fault)
      return {};
    if (fault->file.empty())
      return Error(fault->text(), Error::Kind::Device);
    // The lines after the first are notes, which follow the source line.
    size_t notes = std::min(fault->message.find('\n'), fault->message.size());
    return Error(source->render(fault->file, fault->line, fault->column, Severity::Error,
                                fault->message.substr(0, notes)) +
                     fault->message.substr(notes),
                 Error::Kind::Device);
  }
};

class SimulatedExecutable final : public Executable {
public:
  SimulatedExecutable(const Unit &unit, std::shared_ptr<const Code> code,
                      simulator::Program program, FailedAssertion onFailure)
      : Executable(std::move(code), onFailure), unit(unit), program(std::move(program)) {}

  Result<LaunchOutcome> launch(const Stream &stream, Grid grid, std::span<const uint64_t> arguments,
                               AllocationSource allocations) const override {
    if (Status status = verify(grid); !status)
      return status.error();
    if (grid.empty())
      return LaunchOutcome{};
    const KernelImage &image = *code->image;
    // The simulator runs one launch of a kernel with counters at a time.
    EvaluatedPlan plan(image, arguments, grid, {simulator::kMultiprocessors, /*queue=*/0});
    if (const PlanGuard *guard = plan.failedGuard())
      return LaunchOutcome{guard};
    if (Status status = checkFits(plan.grid()); !status)
      return Error("cannot launch kernel '" + image.name + "': " + status.error().message(),
                   status.error().kind());

    Simulation simulation{program, code, unit.source, unit.options.onPrint, onFailure};
    for (size_t axis = 0; axis < simulation.grid.size(); ++axis)
      simulation.grid[axis] = static_cast<uint32_t>(plan.grid()[axis]);
    simulation.words.assign(arguments.begin(), arguments.end());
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
    simulation.allocations = allocations();
    if (Status status = runOnHost(stream, std::move(simulation)); !status)
      return status.error();
    return LaunchOutcome{};
  }

private:
  Status checkFits(Grid grid) const {
    const KernelImage &image = *code->image;
    if (image.cooperative &&
        combine(PlanStep::Op::Mul, grid.x * grid.y, grid.z) > simulator::kMaxResidentPrograms)
      return Error("all programs of a cooperative grid must fit the device at once, and the "
                   "simulator holds " +
                       std::to_string(simulator::kMaxResidentPrograms),
                   Error::Kind::Resources);
    return checkGrid(*code->request.options.target, image.threads, grid);
  }

  const Unit &unit;
  simulator::Program program;
};

} // namespace

Result<std::unique_ptr<Executable>> Executable::load(const Unit &unit, Device device,
                                                     std::shared_ptr<const Code> code,
                                                     FailedAssertion onFailure) {
  std::unique_ptr<Executable> executable;
  if (device.isSimulated()) {
    if (Status status = verify(*code->image); !status)
      return status.error();
    Result<simulator::Program> program =
        simulator::Program::create(code->bitcode, *code->image, *code->request.options.target);
    if (!program)
      return program.error();
    executable = std::make_unique<SimulatedExecutable>(unit, std::move(code), std::move(*program),
                                                       onFailure);
  } else {
    // The driver may take long to assemble PTX.
    Result<std::unique_ptr<LoadedKernel>> kernel =
        interruptibly([device, image = code->image, onFailure] {
          return LoadedKernel::load(device, image, onFailure);
        });
    if (!kernel)
      return kernel.error();
    executable =
        std::make_unique<GpuExecutable>(unit, std::move(code), std::move(*kernel), onFailure);
  }
  return executable;
}

} // namespace nereid::jit
