// Whether anything depends on some positions of a tile.
#pragma once

#include "dialects/tile/Tile.h"

namespace nereid {

/// Follows positions along one dimension forwards, through everything that keeps them apart from
/// the others. They are dead if they reach only stores and atomics that hide them.
struct DeadPositions {
  /// Whether a store or atomic leaves them out, given the dimension that they have there.
  llvm::function_ref<bool(mlir::Operation *access, unsigned dimension)> hides;
  /// Whether they are still the same positions in another iteration of a loop.
  llvm::function_ref<bool(mlir::LoopLikeOpInterface loop)> survive;

  bool holdFor(mlir::Value tile, unsigned dimension) const;
};

} // namespace nereid
