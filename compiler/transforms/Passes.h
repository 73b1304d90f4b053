// The passes, in the order of the pipeline. Each file states its legality rules.
#pragma once

#include "compiler/transforms/Context.h"

namespace nereid {

// On the tile dialect.

/// Folds, sinks splats and broadcasts below arithmetic, and shares and hoists what repeats.
void simplify(tile::KernelOp kernel, KernelContext &context);
/// Carries a scalar through a loop in place of a tile that moves as a whole.
void carryOffsets(tile::KernelOp kernel, KernelContext &context);
/// Makes division of indices unsigned, and loads only once what repeats along a dimension.
void narrowIndices(tile::KernelOp kernel, KernelContext &context);
/// Moves a softmax's scale behind its maximum, so that it fuses with the subtraction.
void foldSoftmaxScale(tile::KernelOp kernel, KernelContext &context);
/// Branches round a mask in the iterations where it hides nothing.
void skipWholeMasks(tile::KernelOp kernel, KernelContext &context);
/// Turns pointer tiles and their masks into `tile.view`.
void recoverViews(tile::KernelOp kernel, KernelContext &context);

/// Ends a program at an assertion that fails.
void stopAtAssertions(tile::KernelOp kernel, KernelContext &context);

// From the tile dialect to the wave dialect.

/// Gives each tile that is not free a layout, and each dot an instruction.
void assignLayouts(tile::KernelOp kernel, KernelContext &context);

// On the wave dialect.

/// Lets each thread keep its own part of a running sum until the loop ends.
void sinkSums(tile::KernelOp kernel, KernelContext &context);
/// Gives the loads of matrix operands to a producer that drives the copy engine.
void specializeWaves(tile::KernelOp kernel, KernelContext &context);
/// Starts the remaining loads of loops some iterations early.
void pipelineLoads(tile::KernelOp kernel, KernelContext &context);
/// Keeps operands in shared memory for less long, until the kernel fits.
void shortenBuffers(tile::KernelOp kernel, KernelContext &context);
/// Waits for each asynchronous product as late as it can, and releases the slots that it read.
void scheduleProducts(tile::KernelOp kernel, KernelContext &context);
/// Computes what a select seldom takes only in the waves that take it.
void branchRareSelects(tile::KernelOp kernel, KernelContext &context);
/// Gives each buffer its offset, and sets `Resources::sharedBytes`.
void allocateShared(tile::KernelOp kernel, KernelContext &context);
/// Orders the accesses of different threads to shared and to global memory.
void placeBarriers(tile::KernelOp kernel, KernelContext &context);
/// Renumbers programs so that neighbours share a die's cache.
void orderPrograms(tile::KernelOp kernel, KernelContext &context);
/// Divides the registers between the roles, and sizes a persistent grid.
void budgetRegisters(tile::KernelOp kernel, KernelContext &context);
/// Turns `num_programs` into an argument that the launch plan supplies.
void passGridSizes(tile::KernelOp kernel, KernelContext &context);

/// After `allocateShared`: the buffers that are in use together with one that does not fit.
llvm::SmallVector<wave::AllocOp> crowdedBuffers(tile::KernelOp kernel, const Target &target);
/// Reports on the kernel which tiles take more shared memory than the target has.
void reportSharedOverflow(tile::KernelOp kernel, const KernelContext &context);

} // namespace nereid
