// Recognises a loop that may update rows in place through two arguments.
#pragma once

#include "dialects/wave/Wave.h"

namespace nereid {

/// An `i1`, built before the loop, or null if the accesses do not qualify. Where it is true, the
/// load and the store meet only within one thread and one iteration, and the load comes first.
///
/// 1. Both are rows of unit stride, in one layout that gives each element to one thread.
/// 2. The load is used before the store, so it is complete however early it starts.
/// 3. Their starts are linear in the counter. On the device they are equal in the first two
///    iterations, and so in all, and a step is no shorter than either row.
mlir::Value updatesInPlace(mlir::scf::ForOp loop, tile::LoadOp load, tile::StoreOp store,
                           mlir::ImplicitLocOpBuilder &builder);

} // namespace nereid
