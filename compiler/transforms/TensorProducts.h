// Which dots can sum in tensor memory.
#pragma once

#include "compiler/common/CompileOptions.h"
#include "compiler/layout/TensorMemory.h"

namespace nereid {

/// Why a chip with `TensorMemory` cannot use it for a dot in a block of these waves; null if it
/// can. The rules that it shares with `wgmma` are left to `fitsWarpGroup`.
const char *tensorObstacle(tile::DotOp dot, const CompileOptions &options);

/// Whether a computed left operand may go to tensor memory. It is written for each product, so it
/// must be computed as often.
bool mayHoldInTensorMemory(tile::DotOp dot, const Target &target);

} // namespace nereid
