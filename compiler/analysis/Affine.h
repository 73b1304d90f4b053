// Describes index tiles by scalars, which it adds to the kernel. Those that stay unused are dead.
#pragma once

#include "compiler/analysis/Strides.h"

namespace nereid {

/// A tile is free if it is a short, pure function of indices and scalars.
class FreeTiles {
public:
  bool contains(mlir::Value value) { return heightOf(value) < kMaxHeight; }

private:
  static constexpr unsigned kMaxHeight = 48;
  unsigned heightOf(mlir::Value value, unsigned depth = 0);

  llvm::DenseMap<mlir::Value, unsigned> heights;
};

/// For a reshape that only adds or drops sides of length one, a permutation or a broadcast: the
/// source dimension of each result dimension, or -1. Nothing for any other op.
std::optional<llvm::SmallVector<int>> sourceDimensions(mlir::Operation *op);

/// `index` counts up by one along a dimension, and the positions where it reaches `bound` hold
/// some other value, as in `index % bound` and `where(index < bound, index, 0)`.
struct Wrap {
  unsigned dimension;
  mlir::Value first; ///< Of the index.
  mlir::Value bound;
  bool isRemainder;
};

/// Apart from the wraps, element `i` is the first element plus `sum(strides[d] * i[d])`.
struct Affine {
  llvm::SmallVector<mlir::Value> strides; ///< `i64`, in elements for a pointer; null for 0.
  llvm::SmallVector<Wrap, 1> wraps;
};

/// The comparison `first + i[dimension] < bound`, or with `inclusive`, `<=`. A lower limit is the
/// opposite of that.
struct Limit {
  unsigned dimension;
  mlir::Value first;
  mlir::Value bound;
  bool inclusive = false;
  mlir::Value index; ///< The tile that is compared. The limit holds only if that does not wrap.
  bool isLower = false;
};

class AffineAnalysis {
public:
  /// A scalar equal to the first element of a free tile, defined right after it.
  mlir::Value first(mlir::Value tile);
  std::optional<Affine> of(mlir::Value tile);
  /// The limit that a comparison sets, if it is one.
  std::optional<Limit> limitOf(mlir::Value mask);
  /// The masks whose conjunction this is, each of the mask's own shape.
  llvm::SmallVector<mlir::Value> conjuncts(mlir::Value mask);
  /// An `i1` that implies that every element of a free mask is `truth`, or null if none is found.
  /// Index arithmetic is checked not to wrap within the tile.
  mlir::Value allEqual(mlir::Value mask, bool truth, mlir::OpBuilder &builder);
  /// The tiles at which wrapping would make a free index differ from its affine form: the index
  /// itself and what it widens, apart from those that are too small or too well aligned to wrap.
  llvm::SmallVector<mlir::Value> mayWrap(mlir::Value index);

  FreeTiles free;
  StrideAnalysis strides{/*trustsRunHints=*/false};

private:
  std::optional<Affine> compute(mlir::Value tile);
  std::optional<Affine> fromSteps(mlir::Value tile);
  std::optional<Affine> wrapped(mlir::Value index, mlir::Value bound, bool isRemainder);
  std::optional<std::pair<mlir::Value, mlir::Value>> extremes(mlir::Value tile,
                                                              mlir::OpBuilder &builder);

  llvm::DenseMap<mlir::Value, mlir::Value> firsts;
  llvm::DenseMap<mlir::Value, std::optional<Affine>> forms;
};

/// Builders of scalar integer arithmetic that fold as they go.
mlir::Value constantInt(mlir::OpBuilder &builder, mlir::Location where, mlir::Type type,
                        int64_t value);
mlir::Value toI64(mlir::OpBuilder &builder, mlir::Value value);
std::optional<int64_t> constantValue(mlir::Value value);

} // namespace nereid
