// `total = total * decay + sum(tile)`, and its form in which the sum is finished after the loop.
#pragma once

#include "dialects/wave/Wave.h"

namespace nereid {

struct RunningSum {
  struct Link {
    mlir::Operation *op;
    mlir::Value other;
  };

  /// `partsOf` gives the tile that a sum would leave unfinished, or null if it is to stay.
  static std::optional<RunningSum>
  match(mlir::scf::ForOp loop, unsigned index,
        llvm::function_ref<mlir::RankedTensorType(tile::ReduceOp)> partsOf);
  /// Carries the parts in place of the total. `partial` builds those of one step.
  mlir::scf::ForOp
  sink(mlir::scf::ForOp loop, unsigned index,
       llvm::function_ref<mlir::Value(mlir::OpBuilder &, tile::ReduceOp)> partial) const;

  llvm::SmallVector<Link> links;
  mlir::RankedTensorType parts; ///< Like the summed tile, but shorter along the axis.
  unsigned axis = 0;
  tile::ReduceOp last; ///< A copy of it finishes the sum.
};

} // namespace nereid
