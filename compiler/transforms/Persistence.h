// Lets one block of threads run several programs, one after another, so that the loads of one
// overlap the stores of the last. Programs must not wait for one another.
#pragma once

#include "compiler/transforms/Context.h"

namespace nereid {

/// Wraps the kernel's body in a loop over program numbers, with the number of blocks as its step.
/// `program_id` and `num_programs` keep their meaning. Where programs differ in length, the longest
/// start first.
void makePersistent(tile::KernelOp kernel, KernelContext &context);

/// Where programs differ in length, taking turns would leave some blocks idle. So each producer
/// draws its next program from a queue, and tells its consumers.
void drawPrograms(wave::RolesOp roles, KernelContext &context);

/// Starts no more blocks than fit the device at once. A launch that needs a queue and has none
/// gives each program a block of its own, for the hardware to balance.
void sizePersistentGrid(KernelContext &context, unsigned blocksPerUnit);

} // namespace nereid
