// Code that is ready to run on one device, real or simulated.
#pragma once

#include "compiler/jit/Code.h"
#include "compiler/simulator/Simulator.h"
#include "runtime/LoadedKernel.h"

namespace nereid::jit {

class Unit;

/// Lists the host memory that a simulated launch may touch. A GPU launch never asks.
using AllocationSource = FunctionRef<std::vector<simulator::Allocation>()>;

class Executable {
public:
  /// For a simulated device, `code` must have kept its bitcode.
  static Result<std::unique_ptr<Executable>> load(const Unit &unit, Device device,
                                                  std::shared_ptr<const Code> code);
  virtual ~Executable() = default;

  /// As `LoadedKernel::launch`.
  virtual Result<LaunchOutcome> launch(const Stream &stream, Grid grid,
                                       std::span<const uint64_t> arguments,
                                       AllocationSource allocations) const = 0;

  const std::shared_ptr<const Code> code;

protected:
  explicit Executable(std::shared_ptr<const Code> code) : code(std::move(code)) {}
};

} // namespace nereid::jit
