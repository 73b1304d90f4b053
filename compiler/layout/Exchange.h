// How values cross between threads, and how much shared memory each op needs for that.
#pragma once

#include "compiler/layout/SharedLayout.h"

namespace nereid {

/// A change of layout.
struct Exchange {
  /// If false, shuffles and selects do it within each wave.
  bool throughShared = false;
  /// A large tile goes in rounds, one for each value of these bits, which are register bits on
  /// both sides.
  uint32_t roundMask = 0;
  unsigned bytes = 0;

  static Exchange plan(const Layout &from, const Layout &to, unsigned elementBytes);
};

/// The shared memory that an op needs only while it runs: a conversion, a reduction or scan across
/// waves, a gather, or an atomic whose result several threads hold.
unsigned scratchBytes(mlir::Operation *op);

/// For a reduction or scan: the index bits that are already combined when waves exchange totals.
uint32_t combinedBeforeExchange(mlir::Operation *op);

} // namespace nereid
