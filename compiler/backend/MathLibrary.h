// The embedded part of libclc.
#pragma once

#include "runtime/Target.h"

#include <llvm/IR/Module.h>

namespace nereid::backend {

/// Replaces each call of a library function by its body. Reads no bitcode if there is none.
Status inlineMathLibrary(llvm::Module &module, const Target &target);

} // namespace nereid::backend
