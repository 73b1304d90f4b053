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
/// The same elements under another shape, in the same layout if they have one.
mlir::Value reshapeTo(mlir::OpBuilder &builder, mlir::Value value, llvm::ArrayRef<int64_t> shape);

/// The type that is left when each thread has summed its own elements along an axis.
mlir::RankedTensorType partsAlong(mlir::Type placed, unsigned axis);

/// Replaces a loop by one that also carries `inits`. They are yielded unchanged at first.
/// The ops and the arguments of its body stay valid.
mlir::scf::ForOp addCarried(mlir::scf::ForOp loop, mlir::ValueRange inits);

/// Masks a load off unless the scalar `valid` holds.
void maskOff(tile::LoadOp load, mlir::Value valid);

/// Moves an op, with the pure ops that it needs, up to just before another of its block. It does
/// nothing if the op needs anything else from there on, or an op that has been given shared memory.
bool hoistBefore(mlir::Operation *op, mlir::Operation *point);

/// The loops of a scope, inner ones first.
llvm::SmallVector<mlir::scf::ForOp> loopsOf(mlir::Operation *scope);

/// How often a loop runs, if that is a constant from 1 to `most`.
std::optional<unsigned> fewIterations(mlir::scf::ForOp loop, unsigned most);

} // namespace nereid
