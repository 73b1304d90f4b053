// Lets one block of threads run several programs, one after another.
#pragma once

#include "compiler/transforms/Context.h"

namespace nereid {

/// Wraps the kernel's body in a loop over program numbers, with the number of blocks as its step.
/// `program_id` and `num_programs` keep their meaning. Programs must not wait for one another.
///
/// Programs of equal length stay resident, so that one's loads overlap the last one's stores.
/// Where lengths differ, each gets its own block, for the hardware to balance, and the longest
/// start first.
void makePersistent(tile::KernelOp kernel, KernelContext &context);

} // namespace nereid
