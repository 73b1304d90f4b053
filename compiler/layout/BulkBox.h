// The boxes in which the copy engine moves a tile.
//
// A tensor map describes only the strides, so that no extent or origin has to be known at launch:
//
//   dimension 0, 1   the box itself, with extents equal to its sides. Starting a copy at
//                    coordinate c > 0 pushes its last c columns or rows out of bounds, and at c < 0
//                    its first. That is how a view's counts and starts become zero fill or
//                    clipping.
//   dimension 2, 3   strides of 16 and 2^34 bytes. Together they reach any 16-byte offset from the
//                    pointer argument, modulo 2^64, and so carry the view's base.
#pragma once

#include "compiler/layout/SharedLayout.h"

namespace nereid {

/// One copy's share of a tile that lies in shared memory as swizzled panels.
struct BulkBox {
  static constexpr unsigned kLowBits = 4;   ///< Dimension 2 counts 2^4 bytes.
  static constexpr unsigned kHighBits = 34; ///< Dimension 3 counts 2^34 bytes.
  static constexpr unsigned kMaxRows = 256;

  unsigned inner = 0; ///< The view's contiguous dimension.
  unsigned columns = 0;
  unsigned rows = 0;

  /// The box that fills a buffer's panels, if it has the hardware's swizzle.
  static std::optional<BulkBox> of(wave::BufferType buffer, unsigned inner);
  /// The dimension of a two-dimensional view whose stride is 1.
  static std::optional<unsigned> innerDimension(tile::ViewOp view);
};

} // namespace nereid
