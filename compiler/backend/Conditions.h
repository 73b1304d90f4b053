// The order of conditions in the PTX, on which ptxas's use of predicate registers depends.
#pragma once

#include <llvm/IR/Function.h>

namespace nereid::backend {

/// The emitter works a tile at a time, so all of a tile's conditions come before the first select.
/// A thread has seven predicates, and ptxas would pack the rest into words and unpack them again.
/// This moves each condition down to the first select that needs it.
void sinkConditions(llvm::Function &function);

} // namespace nereid::backend
