// Code that is ready to run on one device, real or simulated.
#pragma once

#include "compiler/jit/Code.h"
#include "compiler/jit/Simulation.h"

namespace nereid::jit {

class Unit;

class Executable {
public:
  /// For a simulated device, `code` must have kept its bitcode.
  static Result<std::unique_ptr<Executable>> load(const Unit &unit, Device device,
                                                  std::shared_ptr<const Code> code,
                                                  FailedAssertion onFailure);
  virtual ~Executable() = default;

  /// As `LoadedKernel::launch`.
  virtual Result<LaunchOutcome> launch(const Stream &stream, Grid grid,
                                       std::span<const uint64_t> arguments,
                                       AllocationSource allocations) const = 0;

  virtual LoadedKernel::Resources resources() const { return {}; }
  virtual Status takeFailure() const { return {}; }

  const std::shared_ptr<const Code> code;
  const FailedAssertion onFailure;

protected:
  Executable(std::shared_ptr<const Code> code, FailedAssertion onFailure)
      : code(std::move(code)), onFailure(onFailure) {}
};

} // namespace nereid::jit
