// Which float divisions may not take the chip's quicker, approximate way.
#pragma once

#include "dialects/tile/Tile.h"

namespace nereid {

/// On an `arith.divf`: the answer, where it must round as another division does.
inline constexpr llvm::StringLiteral kExactAttr = "merge.exact";

/// Whether the quotient, or a float that plain arithmetic makes of it, is rounded to a whole
/// number.
bool dividesExactly(mlir::Operation *division);

} // namespace nereid
