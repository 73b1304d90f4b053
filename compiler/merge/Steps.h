// Takes several short steps of a loop at once.
#pragma once

#include "dialects/tile/Tile.h"
#include "runtime/Target.h"

namespace nereid::merging {

/// How many steps at once would pay in some loop of this kernel. It is 1 if none would.
unsigned stepsAtOnce(tile::KernelOp kernel, const Target &target);

/// Gives whether any loop took them.
bool takeSteps(tile::KernelOp kernel, unsigned count, const Target &target);

/// Whether a loop's counter has a small constant step, as what follows needs.
bool hasEvenSteps(mlir::scf::ForOp loop);

/// How many whole steps fit from one scalar up to another, as an unsigned `i64`.
mlir::Value countSteps(mlir::ImplicitLocOpBuilder &at, mlir::Value from, mlir::Value to,
                       int64_t step);

/// Leaves the first steps of a loop to a copy in front of it, which it gives. They are `steps`,
/// rounded down to a multiple, and at least that many whole ones must lie before `end`. The rest
/// is taken to be short, and is not pipelined.
mlir::scf::ForOp splitOffSteps(mlir::scf::ForOp loop, mlir::Value steps, mlir::Value end,
                               unsigned multiple, mlir::IRMapping &toCopy);

} // namespace nereid::merging
