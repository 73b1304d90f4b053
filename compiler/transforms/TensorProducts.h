// Which dots can sum in tensor memory.
#pragma once

#include "compiler/common/CompileOptions.h"
#include "compiler/layout/TensorMemory.h"

namespace nereid {

/// Why a chip with `TensorMemory` cannot use it for a dot in a block of these waves; null if it
/// can. The rules that it shares with `wgmma` are left to `fitsWarpGroup`.
const char *tensorObstacle(tile::DotOp dot, const CompileOptions &options);

/// Whether an operand is E2M1 and the other is not. It then takes a byte of shared memory for each
/// element all the same: eight packed bytes, and eight that are not read.
bool isSpreadOut(const Product &product, Role role);
/// The panels of such an operand.
SharedOffsets spreadOffsets(uint32_t depthMask, uint32_t otherMask);

/// Whether a computed left operand may go to tensor memory. It is written for each product, so it
/// must be computed as often.
bool mayHoldInTensorMemory(tile::DotOp dot, const Target &target);

} // namespace nereid
