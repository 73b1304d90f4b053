// The order of the passes.
#pragma once

#include "compiler/transforms/Context.h"

namespace nereid {

/// Rewrites within the tile dialect.
void optimizeTiles(tile::KernelOp kernel, KernelContext &context);

/// Lowers to the wave dialect, ready to emit. It fails, with an error on the kernel, only if the
/// tiles cannot fit the target's shared memory.
mlir::LogicalResult placeOnWaves(tile::KernelOp kernel, KernelContext &context);

} // namespace nereid
