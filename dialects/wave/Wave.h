// The wave dialect: a kernel placed on hardware.
#pragma once

#include "dialects/tile/Tile.h"

#include <dialects/wave/Dialect.h.inc>
#define GET_ATTRDEF_CLASSES
#include <dialects/wave/Attrs.h.inc>
#define GET_TYPEDEF_CLASSES
#include <dialects/wave/Types.h.inc>
#define GET_OP_CLASSES
#include <dialects/wave/Ops.h.inc>

namespace nereid::wave {

/// On a global access: the index bits along which addresses are consecutive, the lowest first.
inline constexpr llvm::StringLiteral kContiguousAttr = "wave.contiguous";
/// On a global access: how many of those bits one aligned, uniformly masked instruction can span.
inline constexpr llvm::StringLiteral kVectorAttr = "wave.vector";
/// On a `tile.view`: every element is from 0 to 2^31 - 1 bytes past the base.
inline constexpr llvm::StringLiteral kCompactAttr = "wave.compact";
/// On a loop: each iteration is another program, so their global accesses are unordered.
inline constexpr llvm::StringLiteral kProgramsAttr = "wave.programs";
/// On an op that needs shared memory: where it starts, in bytes.
inline constexpr llvm::StringLiteral kOffsetAttr = "wave.offset";

/// The layout of a placed tile; null for a free one or a scalar.
LayoutAttr layoutAttrOf(mlir::Type type);

/// The tile that a register or shared type holds.
mlir::RankedTensorType tileOf(mlir::Type type);

/// The allocation that a shared tile lies in.
AllocOp allocationOf(mlir::Value shared);

} // namespace nereid::wave
