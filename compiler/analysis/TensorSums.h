// What ops do to tensor memory.
#pragma once

#include "dialects/wave/Wave.h"

namespace nereid {

/// A product whose sum a token stands for, or else the `wave.ready` that made it. All that a token
/// can come from have their sum in the same columns.
mlir::Operation *sourceOfSum(mlir::Value token);

/// Whether the waves write anything from their registers, for a `wave.mma` or a `wave.ready`.
bool writesCells(mlir::Operation *op);

} // namespace nereid
