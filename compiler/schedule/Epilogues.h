// What follows a loop of products.
#pragma once

#include "compiler/transforms/Context.h"

namespace nereid::scheduling {

/// Starts the small loads of an epilogue, such as scales and biases, before the loop. A load moves
/// if nothing on the way writes or waits, its address is already known there, and the loop has the
/// registers to spare.
void hoistEpilogueLoads(tile::KernelOp kernel, KernelContext &context);

} // namespace nereid::scheduling
