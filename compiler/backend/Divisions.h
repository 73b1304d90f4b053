// Integer divisions that a loop repeats for nothing.
#pragma once

#include <llvm/IR/Function.h>

namespace nereid::backend {

/// The emitter computes indices where they are used, and leaves hoisting to the back ends. They
/// will not hoist a division, which could trap on a CPU. No GPU's can, so this does.
void hoistDivisions(llvm::Function &function);

} // namespace nereid::backend
