// `num_warps` was tuned for another compiler, or not at all, so it is a hint.
#pragma once

#include "compiler/transforms/Context.h"

namespace nereid {

/// Whether the kernel may have another number of waves than its launch asks for.
bool areWavesOpen(tile::KernelOp kernel, const KernelContext &context);

/// Changes the number of waves where the tiles alone show that it is wrong:
/// 1. More than four are halved while each thread would hold fewer than eight elements of the
///    largest tile. Such threads mostly repeat one another's address arithmetic.
/// 2. Fewer than four become a warp group if that can take a product, and none is in a loop. There
///    a chain of small products is quicker on the instructions of single waves.
void fitWavesToTiles(tile::KernelOp kernel, KernelContext &context);

} // namespace nereid
