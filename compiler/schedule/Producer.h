// The producer: a role that only loads, and meets the computing waves in channels.
#pragma once

#include "compiler/schedule/Schedule.h"

namespace nereid::scheduling {

/// Chooses the loads that it takes, and the stores that go by the copy engine. Gives nothing, and
/// says why, if no loop would gain.
std::optional<Producer> planProducer(tile::KernelOp kernel, const KernelContext &context,
                                     const Choice &choice, Remarks &remarks);

/// Moves the kernel's body into one role and gives the producer's loads to another. The kernel
/// becomes persistent, with `blocks` on each multiprocessor.
void splitRoles(tile::KernelOp kernel, KernelContext &context, const Producer &producer,
                unsigned blocks);

/// Makes another role publish a meeting, where it repeats the consumers' `get`.
void arriveAt(mlir::OpBuilder &builder, wave::GetOp meeting);

/// The `wave.get` that gave a buffer's slot, or null.
wave::GetOp getOf(mlir::Value buffer);

} // namespace nereid::scheduling
