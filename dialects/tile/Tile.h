// The tile dialect: what a kernel means, with no layout and no chip.
#pragma once

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/TypeUtilities.h>

#include <dialects/tile/Dialect.h.inc>
#include <dialects/tile/Enums.h.inc>
#define GET_TYPEDEF_CLASSES
#include <dialects/tile/Types.h.inc>
#define GET_OP_CLASSES
#include <dialects/tile/Ops.h.inc>

namespace nereid::tile {

/// On an `scf.for`: the source's `num_stages` for this loop, an integer.
inline constexpr llvm::StringLiteral kStagesAttr = "tile.stages";

/// On an `arith.select`: the condition is seldom true, and where it is false both values are equal.
inline constexpr llvm::StringLiteral kRareAttr = "tile.rare";
/// On an `arith.mulf`: the result is rounded, so it is never fused with an addition.
inline constexpr llvm::StringLiteral kRoundedAttr = "tile.rounded";

inline bool isTile(mlir::Value value) { return mlir::isa<mlir::RankedTensorType>(value.getType()); }

/// The sides of a tile; none for a scalar.
llvm::ArrayRef<int64_t> shapeOf(mlir::Type type);

/// The size of one element in memory: 8 for a pointer, 1 for a bool.
unsigned elementBytes(mlir::Type type);

/// `type` with another element type; a scalar stays a scalar.
mlir::Type withElement(mlir::Type type, mlir::Type element);

} // namespace nereid::tile
