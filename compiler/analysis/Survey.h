// A *survey* is a loop that asks each of a few positions a question, and collects the answers as
// the bits of a word. Its steps are independent, so a wave's lanes can take one each.
#pragma once

#include "dialects/tile/Tile.h"

namespace nereid {

/// On an `scf.for`: spreading it over lanes pays. Whether that is legal is still checked.
inline constexpr llvm::StringLiteral kSurveyAttr = "merge.survey";

/// Whether a loop is so marked, only reads and computes scalars, and only ORs into its one `i32`.
bool isSurvey(mlir::scf::ForOp loop);

} // namespace nereid
