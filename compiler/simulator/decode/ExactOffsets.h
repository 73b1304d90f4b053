// Finds 32-bit offsets that overflow, by computing each address a second time in 64 bits.
#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>
#include <llvm/IR/Function.h>

namespace nereid::simulator {

struct ExactOffsets {
  /// What a value would be had no 32-bit addition or multiplication on the way to it wrapped. Only
  /// values that lead to a global address have a twin, and only if it can differ.
  llvm::DenseMap<const llvm::Value *, llvm::Value *> twins;
  /// The twins of that 32-bit arithmetic.
  llvm::DenseSet<const llvm::Value *> widened;
};

/// Adds the twins to the kernel. A mask, a remainder or a right shift ends the search, so a hash
/// may wrap on purpose.
ExactOffsets addExactOffsets(llvm::Function &kernel);

} // namespace nereid::simulator
