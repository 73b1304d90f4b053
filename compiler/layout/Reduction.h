// The order in which a reduction combines the bits of its axis: in the thread, then between lanes,
// then between waves. `axis` is the mask of the bits that are still to be combined.
#pragma once

#include "compiler/layout/Layout.h"

namespace nereid {

/// The bits that a thread combines next, one element after another; none once it holds no more.
uint32_t nextInRegisters(const Layout &layout, uint32_t axis);

/// The layout in which each thread holds what the other waves along the axis had.
Layout gatheredInRegisters(const Layout &layout, uint32_t axis);
/// The same, but that of many waves' results some go to lanes that held copies.
Layout gatheredToReduce(const Layout &layout, uint32_t axis);

/// All steps, or only those within a thread. Each is a mask of the axis as it is by then: a row of
/// 32 whose bit 0 is in registers, and the next in lanes, gives 1, 1, 1, 1, 1.
llvm::SmallVector<uint32_t> reductionSteps(Layout layout, uint32_t axis, bool onlyInThread);

} // namespace nereid
