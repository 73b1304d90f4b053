// Bounds on the addresses that a whole loop touches, as scalars that are computed before it.
#pragma once

#include "dialects/wave/Wave.h"

namespace nereid {

/// Two `i64` values. Both ends belong to it.
struct Interval {
  mlir::Value low, high;
  unsigned bits = 64; ///< Enough for either, with its sign.

  bool isPoint() const { return low == high; }
};

/// Interval arithmetic that runs on the device. It adds its ops where the builder stands, which
/// must be before the loop; those that stay unused are dead. Masks are ignored.
class Footprints {
public:
  Footprints(mlir::scf::ForOp loop, mlir::ImplicitLocOpBuilder &builder);

  /// The bytes that an access touches in all iterations, if the loop has any.
  std::optional<Interval> of(mlir::Operation *access);
  Interval hull(Interval lhs, Interval rhs);

  /// The number of the last iteration, counting from 0.
  mlir::Value lastIteration;
  /// The intervals hold only if all of these do.
  llvm::SmallVector<mlir::Value> conditions;

private:
  std::optional<Interval> of(mlir::Value value);
  std::optional<Interval> compute(mlir::Value value);
  std::optional<Interval> ofView(tile::ViewOp view);
  std::optional<Interval> ofBinary(mlir::Operation *op);
  std::optional<Interval> ofCarried(mlir::BlockArgument carried);
  /// What a sum, a difference or a move of a pointer adds to the operand at `side`.
  std::optional<Interval> increment(mlir::Operation *op, unsigned side);
  /// The same as `of`, on condition that the value has not wrapped, and is at least `least`.
  std::optional<Interval> exact(mlir::Value value, int64_t least = INT64_MIN);
  std::optional<Interval> fitting(std::optional<Interval> range, bool isWide, int64_t least);

  void require(mlir::Value smaller, mlir::Value larger);
  Interval between(int64_t low, int64_t high);
  /// Makes it a condition that both ends fit some bits, so that what is made of them cannot wrap.
  Interval confine(Interval range, unsigned bits);
  Interval add(Interval lhs, Interval rhs);
  Interval multiply(Interval lhs, Interval rhs);

  mlir::scf::ForOp loop;
  mlir::ImplicitLocOpBuilder &builder;
  llvm::DenseMap<mlir::Value, std::optional<Interval>> known;
  unsigned depth = 0;
};

} // namespace nereid
