// The wave dialect: a kernel placed on hardware.
#pragma once

#include "dialects/tile/Tile.h"
#include "runtime/KernelImage.h"

#include <mlir/Interfaces/ViewLikeInterface.h>

namespace nereid::wave {
enum class MemorySpace : uint8_t { Shared, Tensor };
} // namespace nereid::wave

#include <dialects/wave/Dialect.h.inc>
#define GET_ATTRDEF_CLASSES
#include <dialects/wave/Attrs.h.inc>
#define GET_TYPEDEF_CLASSES
#include <dialects/wave/Types.h.inc>
#define GET_OP_CLASSES
#include <dialects/wave/Ops.h.inc>

namespace nereid::wave {

/// On a kernel: its `#wave.plan` and its `#wave.resources`.
inline constexpr llvm::StringLiteral kPlanAttr = "wave.plan";
inline constexpr llvm::StringLiteral kResourcesAttr = "wave.resources";
/// On a global access: the index bits along which addresses are consecutive, the lowest first.
inline constexpr llvm::StringLiteral kContiguousAttr = "wave.contiguous";
/// On a global access: how many of those bits one aligned, uniformly masked instruction can span.
inline constexpr llvm::StringLiteral kVectorAttr = "wave.vector";
/// On a `tile.view`: every element is from 0 to 2^31 - 1 bytes past the base.
inline constexpr llvm::StringLiteral kCompactAttr = "wave.compact";
/// On a `tile.view` with starts: no dimension has both a start and a count inside the tile.
inline constexpr llvm::StringLiteral kOneSidedAttr = "wave.one_sided";
/// On a loop: each iteration is another program, so their global accesses are unordered.
inline constexpr llvm::StringLiteral kProgramsAttr = "wave.programs";
/// On an op that needs shared memory: where it starts, in bytes.
inline constexpr llvm::StringLiteral kOffsetAttr = "wave.offset";
/// On an op that needs tensor memory: the first columns of its sum, of its left operand and of its
/// scales. On a kernel: how many columns a block takes.
inline constexpr llvm::StringLiteral kColumnsAttr = "wave.columns";

/// The layout of a placed tile; null for a free one or a scalar.
LayoutAttr layoutAttrOf(mlir::Type type);

/// The tile that a placed tile's type, a buffer or a token holds.
mlir::RankedTensorType tileOf(mlir::Type type);

/// The allocation that a buffer lies in.
AllocOp allocationOf(mlir::Value buffer);
/// The ops that use a buffer or the number of a slot, directly or through views.
llvm::SmallVector<mlir::Operation *> accessorsOf(mlir::Value value);

/// The plan of the kernel that is or holds an op; empty if it has none yet.
const LaunchPlan &planOf(mlir::Operation *op);
/// Null before the layouts are assigned.
ResourcesAttr resourcesOf(tile::KernelOp kernel);
/// The waves of all roles.
unsigned wavesOf(tile::KernelOp kernel);

} // namespace nereid::wave
