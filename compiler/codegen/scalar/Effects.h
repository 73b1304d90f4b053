// Atomics and the device log, for one thread. All of these may make basic blocks.
#pragma once

#include "compiler/codegen/ScalarIsa.h"

namespace nereid::codegen {

/// How many neighbouring elements one atomic instruction can update.
unsigned atomicWidth(const Target &target, tile::AtomicOp op);

/// Updates `values.size()` neighbouring, aligned elements if `predicate` holds (null for always),
/// and gives their old values, or zeros.
Scalars emitAtomic(ScalarIsa &isa, tile::AtomicOp op, llvm::Value *pointer,
                   llvm::ArrayRef<llvm::Value *> values, llvm::Value *predicate);

llvm::Value *emitCompareSwap(ScalarIsa &isa, tile::CompareSwapOp op, llvm::Value *pointer,
                             llvm::Value *expected, llvm::Value *value, llvm::Value *predicate);

/// One record of the log that `runtime/KernelImage.h` describes.
struct LogEntry {
  unsigned message = 0;
  bool isAssertion = false;
  std::array<llvm::Value *, 3> program{};
  llvm::Value *element = nullptr;
  llvm::Value *value = nullptr; ///< Any element, or null.
};

void emitLog(Builder &builder, llvm::Value *log, const LogEntry &entry, llvm::Value *predicate);

} // namespace nereid::codegen
