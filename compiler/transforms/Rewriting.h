// Small edits that several passes make.
#pragma once

#include "compiler/layout/Layout.h"

namespace nereid {

/// Erases ops that have no use and no effect.
void removeDeadOps(mlir::Operation *scope);
/// Shares equal ops, then removes the dead ones. Keeps layouts intact.
void shareAndClean(mlir::Operation *scope);

/// A tile of `type`, placed or not, whose elements all equal a scalar.
mlir::Value splatAs(mlir::OpBuilder &builder, mlir::Value scalar, mlir::Type type);
/// The scalar of a splat, or null.
mlir::Value splatSource(mlir::Value value);
/// The same elements under another shape, in the same layout if they have one.
mlir::Value reshapeTo(mlir::OpBuilder &builder, mlir::Value value, llvm::ArrayRef<int64_t> shape);

/// Replaces a loop by one that also carries `inits`. They are yielded unchanged at first.
/// The ops and the arguments of its body stay valid.
mlir::scf::ForOp addCarried(mlir::scf::ForOp loop, mlir::ValueRange inits);

/// The loops of a scope, inner ones first.
llvm::SmallVector<mlir::scf::ForOp> loopsOf(mlir::Operation *scope);

/// The one op of a reduction's or scan's combiner, if it only combines the two arguments.
mlir::Operation *simpleCombiner(mlir::Operation *op);

/// How many 32-bit registers of each thread a placed tile takes.
unsigned wordsPerThread(mlir::Type placed);
/// The most that the results and the register operands of one block's products take together.
unsigned productWords(mlir::Operation *scope);

template <class Op>
bool containsOp(mlir::Operation *scope) {
  return scope->walk([](Op) { return mlir::WalkResult::interrupt(); }).wasInterrupted();
}

template <class Op>
llvm::SmallVector<Op> collectOps(mlir::Operation *scope) {
  llvm::SmallVector<Op> ops;
  scope->walk([&](Op op) { ops.push_back(op); });
  return ops;
}

} // namespace nereid
