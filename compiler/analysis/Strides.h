// Alignment, contiguity and constancy of integers, pointers and masks.
#pragma once

#include "compiler/layout/Layout.h"

namespace nereid {

/// On a load or a store: its view's count may end within a vector.
inline constexpr llvm::StringLiteral kRaggedAttr = "access.ragged";

/// Describes a value as `base + sum(steps[b])` over the set bits `b` of the element's index that
/// have a step. `base` depends only on the bits that have none, and is a multiple of `divisor`.
/// Pointers count bytes. A mask is constant along the bits whose step is 0.
///
/// `16 * n + arange(0, 4)` has steps 1 and 2 and the divisor 16.
struct Strides {
  static constexpr int64_t kMaxDivisor = int64_t{1} << 30;

  llvm::SmallVector<std::optional<int64_t>, 16> steps;
  int64_t divisor = 1;             ///< A power of two.
  std::optional<int64_t> constant; ///< `base` itself; only if every bit has a step.

  /// A power of two that divides every element whose index has none of these bits.
  int64_t divisorWithout(uint32_t mask = 0) const;
  uint32_t constantMask() const;
  bool isUniform() const { return constantMask() == (1U << steps.size()) - 1; }
  /// Makes the step of a bit part of the base.
  void forget(unsigned bit);

  bool operator==(const Strides &) const = default;
};

/// Answers on demand, so values that a pass has just made can be asked about too. It must not
/// outlive the erasure of a value that it has seen.
class StrideAnalysis {
public:
  /// Published kernels often promise runs longer than hold, since only their first 16 bytes ever
  /// mattered. So an analysis of whole tiles must not trust such hints.
  explicit StrideAnalysis(bool trustsRunHints = true) : trustsRunHints(trustsRunHints) {}

  Strides of(mlir::Value value);
  /// For a load, a store or an atomic. Unless it heeds them, a view's counts may cut a vector.
  Contiguity contiguityOf(mlir::Operation *access, bool heedsCounts = true);

private:
  Strides compute(mlir::Value value);
  Strides ofOperation(mlir::Operation *op);
  Strides ofCarried(mlir::Value carried, mlir::Value first, mlir::Value next);
  Strides ofView(tile::ViewOp view);

  llvm::DenseMap<mlir::Value, Strides> known;
  /// The keys of `known` in order, so that what rests on a failed assumption can be withdrawn.
  llvm::SmallVector<mlir::Value> history;
  unsigned depth = 0;
  bool trustsRunHints;
};

} // namespace nereid
