// Loads that the computing waves start early themselves.
#pragma once

#include "compiler/schedule/Schedule.h"

namespace nereid::scheduling {

/// Chooses the loads of a loop that are copied through a ring. Those that are `copied` already are
/// left alone, and the new ones join them.
void planRing(Stages &stages, const KernelContext &context, const Choice &choice,
              llvm::DenseSet<mlir::Operation *> &copied, Remarks &remarks);

/// Chooses those that are loaded early into registers, of which `room` are free. Gives how many
/// they take.
unsigned planEarlyLoads(Stages &stages, const KernelContext &context, unsigned room,
                        const llvm::DenseSet<mlir::Operation *> &copied, Remarks &remarks);

/// Materialises both.
void expandStages(const Stages &stages, KernelContext &context);

} // namespace nereid::scheduling
