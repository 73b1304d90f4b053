// Decides which multiplications and additions become one instruction.
#pragma once

#include <llvm/IR/Function.h>

namespace nereid::backend {

/// Turns the pairs that are marked `contract` into `llvm.fma` if `fuses`, and removes every such
/// mark. Neither LLVM nor ptxas then fuses anything, so the simulator rounds as the chip does.
///
/// A product is fused only if all its uses are sums. Otherwise it would have two values: in
/// `x = s * c; exp(x - max(x))` their difference can overflow the exponential.
void fuseMultiplyAdds(llvm::Function &function, bool fuses);

} // namespace nereid::backend
