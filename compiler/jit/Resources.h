// Reads a kernel's demands from its code, and works out how many programs a unit holds at once.
#pragma once

#include "runtime/KernelImage.h"
#include "runtime/Target.h"

#include <nereid/compiled_kernel.h>

namespace nereid::jit {

/// `assemblerLog` is empty where the code needs no assembler, or none is installed.
KernelResources measureResources(const KernelImage &image, const Target &target,
                                 std::string_view assembly, std::string_view assemblerLog);

} // namespace nereid::jit
