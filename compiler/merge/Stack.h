// Turns the code of one member into that of a whole group.
#pragma once

#include "compiler/merge/Group.h"

namespace nereid::merging {

/// Gives an op that has no form for a group, or null. The kernel is then not valid.
mlir::Operation *stackMembers(tile::KernelOp kernel, const Group &group);

/// Computes one tile for all members, side by side along a dimension. Gives null if it cannot; what
/// it has built is then dead.
mlir::Value stackValue(tile::KernelOp kernel, const Group &group, mlir::Value value,
                       unsigned dimension);

} // namespace nereid::merging
