// A kernel's launches on a simulated device: its guards, its plan, its run and its messages.
#pragma once

#include "compiler/frontend/SourceModule.h"
#include "compiler/simulator/Simulator.h"
#include "runtime/SimulatedKernel.h"

#include <nereid/call.h>

namespace nereid::jit {

/// Lists the host memory that a simulated launch may touch. A GPU launch never asks.
using AllocationSource = FunctionRef<std::vector<simulator::Allocation>()>;

struct SimulatedImage {
  /// A fault shows its line of `source`, unless that is null.
  static Result<SimulatedImage> load(std::shared_ptr<const KernelImage> image, std::string_view ir,
                                     std::shared_ptr<const frontend::SourceModule> source,
                                     FailedAssertion onFailure);

  /// As `LoadedKernel::launch`.
  Result<LaunchOutcome> launch(const Stream &stream, Grid grid, std::span<const uint64_t> arguments,
                               AllocationSource allocations, const PrintHandler &onPrint) const;

  std::shared_ptr<const KernelImage> image;
  const Target *target;
  simulator::Program program;
  std::shared_ptr<const frontend::SourceModule> source;
  FailedAssertion onFailure;
  std::shared_ptr<const SimulatedImage> merged;
};

/// The `Simulator` of every simulated device.
Result<std::unique_ptr<SimulatedKernel>> simulateBundled(std::shared_ptr<const KernelImage> image,
                                                         std::string_view ir);

} // namespace nereid::jit
