// A small, deep product would be one long chain of instructions. Its steps take turns among several
// sums instead, which are added at the end.
#pragma once

#include "compiler/layout/Product.h"

namespace nereid {

/// On a `tile.dot` or a `wave.mma`: the number of sums, where it must round as another product
/// does. A warp group's product is just one of them, and takes its `steps` at that stride.
inline constexpr llvm::StringLiteral kChainsAttr = "merge.chains";

unsigned chainsOf(wave::MmaOp op, const Target &target);

} // namespace nereid
