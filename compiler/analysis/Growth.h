// Scalars that grow evenly with a loop's counter.
#pragma once

#include "dialects/tile/Tile.h"

namespace nereid {

/// By how much a value grows in each iteration, if that is a small constant and not negative.
std::optional<int64_t> growthOf(mlir::Value value, mlir::scf::ForOp loop);

/// Computes what such a value is in the first iteration.
mlir::Value initialValue(mlir::OpBuilder &builder, mlir::Value value, mlir::scf::ForOp loop);

} // namespace nereid
