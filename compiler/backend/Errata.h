// Keeps code away from what a vendor's tools are known to get wrong.
#pragma once

#include "runtime/Target.h"

#include <llvm/IR/Module.h>

namespace nereid::backend {

/// Runs after optimisation, which would undo it.
void avoidErrata(llvm::Module &module, const Target &target);

} // namespace nereid::backend
