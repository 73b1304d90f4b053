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

/// On a kernel: like its `divisors`, but only likely, so that relying on one takes a launch guard.
inline constexpr llvm::StringLiteral kLikelyDivisorsAttr = "tile.likely_divisors";
/// On a kernel: the numbers of the arguments whose memory it reaches through no other argument.
inline constexpr llvm::StringLiteral kExclusiveAttr = "tile.exclusive";

/// On an `scf.for`: the source's `num_stages` for this loop, an integer.
inline constexpr llvm::StringLiteral kStagesAttr = "tile.stages";
/// On an `scf.for` that the source wrote as a `while`: no load may pass one of its stores.
inline constexpr llvm::StringLiteral kOrderedAttr = "tile.ordered";
/// On an `scf.if`: a set of kernel arguments, as the bits of an integer. In one run of the first
/// arm, no write through one of them meets an access through another. Both arms do the same.
inline constexpr llvm::StringLiteral kApartAttr = "tile.apart";

/// On an `arith.select`: the condition is seldom true, and where it is false both values are equal.
/// On an `arith.mulf`: the second operand is seldom anything but 1.
/// On an `scf.for`: it seldom runs, so it is not worth pipelining.
inline constexpr llvm::StringLiteral kRareAttr = "tile.rare";
/// On an `arith.mulf`: the result is rounded, so it is never fused with an addition. On a
/// `tile.reduce`: likewise, so it is never spread over a loop.
inline constexpr llvm::StringLiteral kRoundedAttr = "tile.rounded";

/// On a softmax's running maximum: any value near it would serve as well, by the source's promise.
inline constexpr llvm::StringLiteral kReferenceAttr = "tile.reference";
/// On an `arith.cmpf`: it says whether a softmax's reference moves, which seldom happens.
inline constexpr llvm::StringLiteral kLagAttr = "tile.lag";
/// On that softmax's weights: the most that one can be in a row whose reference stays.
inline constexpr llvm::StringLiteral kLargestAttr = "tile.largest";

/// On a `tile.dot`: the instruction and the `depthBits` that fix how its sum is to round.
inline constexpr llvm::StringLiteral kInstructionAttr = "tile.instruction";
inline constexpr llvm::StringLiteral kDepthBitsAttr = "tile.depth_bits";

inline bool isTile(mlir::Value value) { return mlir::isa<mlir::RankedTensorType>(value.getType()); }

/// The sides of a tile; none for a scalar.
llvm::ArrayRef<int64_t> shapeOf(mlir::Type type);

/// The scalar of a splat, or null.
mlir::Value splatSource(mlir::Value value);

/// The one op of a reduction's or scan's combiner, if it only combines the two arguments.
mlir::Operation *simpleCombiner(mlir::Operation *op);

/// The size of one element in memory: 8 for a pointer, 1 for a bool.
unsigned elementBytes(mlir::Type type);

/// `type` with another element type; a scalar stays a scalar.
mlir::Type withElement(mlir::Type type, mlir::Type element);

} // namespace nereid::tile

namespace nereid {

using tile::simpleCombiner;
using tile::splatSource;

template <class... Ops>
bool containsOp(mlir::Operation *scope) {
  return scope
      ->walk([](mlir::Operation *op) {
        return llvm::isa<Ops...>(op) ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
      })
      .wasInterrupted();
}

/// In post-order, so inner loops come first.
template <class Op>
llvm::SmallVector<Op> collectOps(mlir::Operation *scope) {
  llvm::SmallVector<Op> ops;
  scope->walk([&](Op op) { ops.push_back(op); });
  return ops;
}

} // namespace nereid
