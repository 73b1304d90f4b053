// The metadata of an AMD code object: "Code Object V3 and Above Metadata" in LLVM's AMDGPU guide.
#pragma once

#include "tests/standin/StandIn.h"

#include <optional>

namespace standin {

struct CodeObject {
  int version = 0;
  std::string target; ///< Such as `gfx942` or `gfx942:xnack-`.
  std::vector<Kernel> kernels;
};

/// Gives none unless `image` is a linked code object whose kernels all have descriptors and need
/// no service from the host.
std::optional<CodeObject> readCodeObject(const void *image);

} // namespace standin
