// Turns the code of one member into that of a whole group.
#pragma once

#include "compiler/merge/Group.h"

namespace nereid::merging {

/// Gives an op that has no form for a group, or null. The kernel is then not valid.
mlir::Operation *stackMembers(tile::KernelOp kernel, const Group &group);

} // namespace nereid::merging
