// The ways in which kernels hide part of a tile of floats.
#pragma once

#include "dialects/tile/Tile.h"

namespace nereid {

/// `where(mask, shown, fill)`, its opposite, or `shown + where(mask, 0, fill)`.
struct Masking {
  mlir::OpOperand *shown;
  mlir::arith::SelectOp select;
  bool showsWhere = true;

  static std::optional<Masking> of(mlir::Operation *op);

  mlir::Operation *op() const { return shown->getOwner(); }
  bool adds() const { return op() != select; }
  mlir::Value fill() const { return select->getOperand(showsWhere ? 2 : 1); }
  /// Applies the same mask to another tile. A scalar `fill` replaces the mask's own.
  mlir::Value apply(mlir::OpBuilder &builder, mlir::Value tile, mlir::Value fill = {}) const;
};

/// `scf.if condition { usual } else { otherwise() }`.
mlir::Value branchRound(mlir::OpBuilder &builder, mlir::Value condition, mlir::Value usual,
                        llvm::function_ref<mlir::Value()> otherwise);

} // namespace nereid
