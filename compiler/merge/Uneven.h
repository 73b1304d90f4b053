// Loops in which the members differ: in how often they run, or in the mask of a shared load.
#pragma once

#include "compiler/merge/Group.h"

namespace nereid::merging {

/// Gives a loop that it cannot make the same for all members, or null. The steps in which all agree
/// get a loop of their own, and their number is a multiple of `multiple`.
mlir::Operation *evenOutLoops(tile::KernelOp kernel, const Group &group, unsigned multiple,
                              const Target &target);

} // namespace nereid::merging
