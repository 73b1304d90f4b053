// NVIDIA's assembler, for ahead-of-time builds, reports and tuning. A launch never needs it.
#pragma once

#include "runtime/KernelImage.h"

namespace nereid::jit {

/// `$NEREID_PTXAS`, or else the first on the path, in `$CUDA_HOME` or in the usual place. There is
/// none if that variable is set and empty.
std::optional<std::string> findPtxas();

struct Assembled {
  std::string cubin;
  std::string log; ///< What `ptxas -v` printed.
};

Result<Assembled> runPtxas(const KernelImage &image);

/// Gives the image and its merged kernel their cubins, or with `wanted` false takes those away.
Status setCubins(KernelImage &image, bool wanted = true);

} // namespace nereid::jit
