// Takes a tile apart by the bits of an index. Within a thread's registers that costs nothing.
#pragma once

#include "dialects/tile/Tile.h"

namespace nereid::merging {

/// Gives one bit of an axis a dimension of its own, just after that axis.
mlir::Value isolate(mlir::OpBuilder &builder, mlir::Value tile, unsigned axis, int32_t bit);

/// Appends the parts of a tile for each value of some bits of an axis, in order.
void splitInto(llvm::SmallVectorImpl<mlir::Value> &parts, mlir::ImplicitLocOpBuilder &at,
               mlir::Value tile, unsigned axis, uint32_t mask);

} // namespace nereid::merging
