// The operands of products wait in shared memory from their definition to their last use. These
// move some of that time into registers.
#pragma once

#include "compiler/transforms/Context.h"

namespace nereid::scheduling {

/// Reads an operand that a loop does not change once before it, if there are registers to spare.
void holdInvariantOperands(tile::KernelOp kernel, KernelContext &context);

/// The last resort, when no schedule fits. Each tile is written only just before it is first read.
/// While that is not enough, one more of the crowded tiles is read back as soon as it is written,
/// the cheapest first. Says whether the kernel then fits.
bool shortenBuffers(tile::KernelOp kernel, KernelContext &context);

} // namespace nereid::scheduling
