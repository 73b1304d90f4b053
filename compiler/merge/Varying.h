// Which values differ between the programs that share a block, its *members*.
#pragma once

#include "dialects/tile/Tile.h"

namespace nereid::merging {

/// On a `tile.reduce`: it also combines the members, so all get one result.
inline constexpr llvm::StringLiteral kAcrossAttr = "merge.across";

class Varying {
public:
  /// Follows `seeds` through a kernel. An op for which `stops` holds passes nothing on.
  Varying(tile::KernelOp kernel, llvm::ArrayRef<mlir::Value> seeds,
          llvm::function_ref<bool(mlir::Operation *, const Varying &)> stops = nullptr);

  bool contains(mlir::Value value) const { return values.contains(value); }
  /// Whether an op or its regions use a varying value.
  bool reaches(mlir::Operation *op) const;
  /// Whether an op is a loop's load that all members make for a product, but under masks of their
  /// own.
  bool isDisputed(mlir::Operation *op) const;

private:
  llvm::DenseSet<mlir::Value> values;
};

/// What an op turns into a product's operand without touching its zeros, or null.
mlir::Value passedThrough(mlir::Operation *op);

} // namespace nereid::merging
