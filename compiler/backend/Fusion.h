// Decides which multiplications and additions become one instruction.
#pragma once

#include <llvm/IR/Function.h>

#include <set>

namespace nereid::backend {

/// Turns the pairs that are marked `contract` into `llvm.fma` if `fuses`, and removes every such
/// mark. Neither LLVM nor ptxas then fuses anything, so the simulator rounds as the chip does.
///
/// A product is fused only if all its uses are sums. Otherwise it would have two values: in
/// `x = s * c; exp(x - max(x))` their difference can overflow the exponential.
void fuseMultiplyAdds(llvm::Function &function, bool fuses);

/// The places in the source that then have a multiplication or a fused one: file, line, column, and
/// which of the two.
using Multiplications = std::set<std::tuple<std::string, unsigned, unsigned, bool>>;
Multiplications multiplicationsOf(const llvm::Module &module);

} // namespace nereid::backend
