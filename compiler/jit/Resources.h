// Reads a kernel's demands from its code, and works out how many programs a unit holds at once.
#pragma once

#include "runtime/KernelImage.h"
#include "runtime/Target.h"

#include <nereid/compiled_kernel.h>

namespace nereid::jit {

/// `ptxasLog` is empty on AMD, whose assembly has the figures, and where there is no ptxas.
KernelResources measureResources(const KernelImage &image, const Target &target,
                                 std::string_view assembly, std::string_view ptxasLog);

} // namespace nereid::jit
