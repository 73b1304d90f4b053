// What can be proved about floats from how they are computed. Every proof lets NaN pass.
#pragma once

#include "dialects/wave/Wave.h"

namespace nereid {

/// The value of a float constant, or of a splat of one, placed or not.
std::optional<double> constantFloat(mlir::Value value);
/// Whether an op is a `tile.math` of one of these functions.
bool isMath(mlir::Operation *op, std::initializer_list<llvm::StringRef> functions);

bool isNonNegative(mlir::Value value);
/// `high` is a maximum that includes `low`, or replaces such a maximum where it is minus infinity.
bool isAtLeast(mlir::Value high, mlir::Value low, unsigned depth = 0);
/// Whether every element is from 0 to 1, as `exp(old - maximum(old, x))` is.
bool isFraction(mlir::Value value, unsigned depth = 0);

} // namespace nereid
