// Runs of gathered rows that lie at one stride from each other, as those of a page do. The copy
// engine can take each run as a box.
//
// In `table[n // 16] * page_stride + n % 16 * row_stride`, with `n` counting up from a multiple of
// 16, the first term is constant over 16 rows and the second rises by `row_stride` with each.
#pragma once

#include "compiler/layout/Layout.h"

namespace nereid::scheduling {

struct Pages {
  /// Smaller boxes cost the copy engine more than a gather costs threads.
  static constexpr unsigned kLeastRows = 16;

  unsigned rows = 0;
  /// The stride of those rows is their product, in elements. The scalar may be null.
  int64_t factor = 0;
  mlir::Value scalar;

  /// The longest runs of an indexed view in which
  /// 1. the offsets are constant, or the view has no stride and one of their terms rises evenly;
  /// 2. the view cannot start, since a box is clipped at only one end; and
  /// 3. one thread can compute all offsets, from loads, arithmetic and changes of shape.
  static std::optional<Pages> of(tile::ViewOp view);
};

/// Repeats the ops behind a producer's offsets, in layouts that give a thread whole runs of rows.
class WholeOffsets {
public:
  /// A copy of a view. Each of `waves` holds one share of its rows, the first wave the first.
  mlir::Value viewOf(tile::ViewOp view, ThreadShape threads, unsigned waves);

private:
  mlir::Value repeat(mlir::Value value, const Layout &layout);

  /// So that two views can share a load of their indices.
  llvm::DenseMap<std::pair<mlir::Value, mlir::Type>, mlir::Value> copies;
};

} // namespace nereid::scheduling
