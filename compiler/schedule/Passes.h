// The scheduler, and the mechanical passes that follow it.
#pragma once

#include "compiler/transforms/Context.h"

namespace nereid {

/// Decides how each load travels, which roles there are, and what a block takes, and then rewrites
/// the kernel to that. It fails, with an error, only if no schedule fits shared memory.
mlir::LogicalResult schedule(tile::KernelOp kernel, KernelContext &context);
/// Gives each sum, operand and scale in tensor memory its columns.
void allocateTensorMemory(tile::KernelOp kernel, KernelContext &context);
/// Gives each buffer its offset.
void allocateShared(tile::KernelOp kernel, KernelContext &context);
/// Makes the products of warp groups asynchronous, and derives waits, releases and proxy fences.
void placeWaits(tile::KernelOp kernel, KernelContext &context);
/// Orders the accesses of different threads to shared and to global memory.
void placeBarriers(tile::KernelOp kernel, KernelContext &context);
/// Keeps two warp groups out of step, so that one multiplies while the other does vector work.
void placeTurns(tile::KernelOp kernel, KernelContext &context);
/// Turns `num_programs` into an argument that the launch plan supplies.
void passGridSizes(tile::KernelOp kernel, KernelContext &context);

} // namespace nereid
