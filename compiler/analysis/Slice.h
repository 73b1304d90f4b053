// The part of a scope's computation that some values depend on, and copies of it.
#pragma once

#include "dialects/wave/Wave.h"

#include <mlir/IR/IRMapping.h>

namespace nereid {

/// Follows definitions backwards through loops and branches, as far as the scope reaches.
class Slice {
public:
  /// `accepts` says whether an op without regions may join.
  Slice(mlir::Operation *scope, std::function<bool(mlir::Operation *)> accepts)
      : scope(scope), accepts(std::move(accepts)) {}

  /// Adds what the operands of `op` depend on, and the control flow around it. If some of that is
  /// not accepted, it changes nothing and returns false.
  bool addInputsOf(mlir::Operation *op);

  bool contains(mlir::Operation *op) const { return ops.contains(op); }
  bool contains(mlir::Value value) const { return values.contains(value); }

  /// Copies the slice's ops of one block, without its terminator. Loops and branches keep only the
  /// results that the slice needs. `visit` sees every other op, and may emit something for it.
  void clone(mlir::Block &block, mlir::OpBuilder &builder, mlir::IRMapping &mapping,
             llvm::function_ref<void(mlir::Operation *)> visit) const;

private:
  void cloneControl(mlir::Operation *op, mlir::OpBuilder &builder, mlir::IRMapping &mapping,
                    llvm::function_ref<void(mlir::Operation *)> visit) const;

  mlir::Operation *scope;
  std::function<bool(mlir::Operation *)> accepts;
  llvm::DenseSet<mlir::Operation *> ops;
  llvm::DenseSet<mlir::Value> values;
};

} // namespace nereid
