// A bundle's kernel on a simulated device. The runtime has no simulator; the compiler's library
// gives one to each simulated device that it hands out.
#pragma once

#include "runtime/LoadedKernel.h"

namespace nereid {

class SimulatedKernel {
public:
  virtual ~SimulatedKernel() = default;

  /// As `LoadedKernel::launch`. The kernel may touch the `Memory` that its arguments point into.
  virtual Result<LaunchOutcome> launch(const Stream &stream, Grid grid,
                                       std::span<const uint64_t> arguments,
                                       const PrintHandler &onPrint) const = 0;
};

/// `ir` is the LLVM bitcode from which the image's code was made.
using Simulator = Result<std::unique_ptr<SimulatedKernel>> (*)(
    std::shared_ptr<const KernelImage> image, std::string_view ir);

} // namespace nereid
