// Pointers of which one dimension is named by loaded indices, as gathered rows and pages are.
#pragma once

#include "compiler/analysis/Affine.h"

namespace nereid {

/// A pointer tile as a sum: an affine part, and terms that vary along only one dimension.
struct Gather {
  mlir::Value affine;  ///< Free pointers of the whole shape.
  mlir::Value offsets; ///< `i64`, one for each position of `dimension`.
  unsigned dimension;

  /// Adds both to the kernel, if there is such a split. It takes 32-bit sums not to overflow, as
  /// `tile.addptr` does.
  static std::optional<Gather> split(mlir::Value pointers, AffineAnalysis &analysis);
};

} // namespace nereid
