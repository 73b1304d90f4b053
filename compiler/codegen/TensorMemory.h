// Products that sum in tensor memory, and the columns that a block holds there.
//
// A token stands for cells, and takes no registers. The products of a role are numbered as it runs,
// and product `n` arrives on barrier `n % 2` of the role when it completes. They complete in order,
// so a wait that leaves `p` pending is a wait for the product `p` before the last.
#pragma once

#include "compiler/codegen/TensorUnit.h"

namespace nereid::codegen {

class TensorEmitter {
public:
  /// All threads run this at the kernel's start. It takes the kernel's `wave.columns`.
  explicit TensorEmitter(Emitter &emitter);

  /// Emits what an op does to tensor memory, and says whether that is all of it.
  bool emit(mlir::Operation *op);
  /// The computing waves end the program. None of their products may be in flight.
  void close();
  /// The issuer ends, once nothing that it started can still arrive in shared memory.
  void drain();

private:
  void emitProduct(wave::MmaOp op);
  void emitIssue(wave::IssueOp op);
  void emitAwait(wave::AwaitOp op);
  void emitReady(wave::ReadyOp op);

  llvm::Value *at(unsigned column);
  Scalars read(llvm::Value *address, mlir::Type tile, unsigned columns);
  /// Gives the number of the next product, and counts it.
  llvm::Value *count();
  llvm::Value *barrierOf(llvm::Value *number);
  /// Returns at once for a number just below 0.
  void waitFor(llvm::Value *number, unsigned earlier);

  Emitter &emitter;
  Builder &builder;
  TensorUnit &unit;
  unsigned columns;
  llvm::Value *control, *base = nullptr, *counter = nullptr;
};

} // namespace nereid::codegen
