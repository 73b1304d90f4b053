// The passes before the scheduler, in the order of the pipeline. Each file states its legality
// rules. A pass that gives a `bool` says whether it changed anything.
#pragma once

#include "compiler/transforms/Context.h"

namespace nereid {

// On the tile dialect.

/// Folds, sinks splats and broadcasts below arithmetic, and shares and hoists what repeats.
void simplify(tile::KernelOp kernel, KernelContext &context);
/// Decodes the operands of scaled dots to 16 bits, where no instruction takes them as they are.
bool decodeScaledProducts(tile::KernelOp kernel, KernelContext &context);
/// Turns a `while` that counts into a `for`, and second counters into functions of the first.
bool normalizeLoops(tile::KernelOp kernel, KernelContext &context);
/// Carries a scalar through a loop in place of a tile that moves as a whole.
bool carryOffsets(tile::KernelOp kernel, KernelContext &context);
/// Writes out loops of a few iterations that only load and compute.
bool unrollShortLoops(tile::KernelOp kernel, KernelContext &context);
/// Makes division of indices unsigned, and loads only once what repeats along a dimension.
bool narrowIndices(tile::KernelOp kernel, KernelContext &context);
/// Measures an online softmax's scores against a value that follows their maximum only in leaps.
bool lagMaxima(tile::KernelOp kernel, KernelContext &context);
/// Moves a softmax's scale behind its maximum, so that it fuses with the subtraction.
bool foldSoftmaxScale(tile::KernelOp kernel, KernelContext &context);
/// Multiplies a product's two scales together before they meet the tile.
bool foldProductScales(tile::KernelOp kernel, KernelContext &context);
/// Multiplies tf32 operands in 16 bits where they are exact in those.
bool narrowProducts(tile::KernelOp kernel, KernelContext &context);
/// Branches round a mask in the iterations where it hides nothing.
bool skipWholeMasks(tile::KernelOp kernel, KernelContext &context);
/// Turns pointer tiles and their masks into `tile.view`.
bool recoverViews(tile::KernelOp kernel, KernelContext &context);
/// Makes comparisons of positions scalar, or 32 bits wide.
bool narrowComparisons(tile::KernelOp kernel, KernelContext &context);
/// Carries a quotient of the counter through a loop, in place of dividing in each step.
bool carryQuotients(tile::KernelOp kernel, KernelContext &context);
/// Loads before a loop the scalars that each of its iterations loads.
bool hoistLoads(tile::KernelOp kernel, KernelContext &context);
/// Tells each dot how much of its K and of its columns is only padding.
void trimPadding(tile::KernelOp kernel, KernelContext &context);

/// Ends a program at an assertion that fails.
void stopAtAssertions(tile::KernelOp kernel, KernelContext &context);

// From the tile dialect to the wave dialect.

/// Settles the number of waves, and gives each tile that is not free a layout, and each dot an
/// instruction.
void assignLayouts(tile::KernelOp kernel, KernelContext &context);

// On the wave dialect.

/// Lets each thread keep its own part of a running sum until the loop ends.
void sinkSums(tile::KernelOp kernel, KernelContext &context);
/// Tries each step of a lagging softmax without its maximum first.
void speculateSoftmax(tile::KernelOp kernel, KernelContext &context);
/// Starts loads together where only arithmetic, branches and reductions lie between them.
void clusterLoads(tile::KernelOp kernel, KernelContext &context);
/// Repeats a loop that stores, for the programs that find its arguments apart.
void checkOverlaps(tile::KernelOp kernel, KernelContext &context);
/// Computes a side of a select only in the waves that take it.
void branchSelects(tile::KernelOp kernel, KernelContext &context);
/// Renumbers programs so that neighbours share a die's cache.
void orderPrograms(tile::KernelOp kernel, KernelContext &context);

} // namespace nereid
