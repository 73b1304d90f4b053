#include "compiler/transforms/Pipeline.h"

#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/ShortLoops.h"

using namespace mlir;

namespace nereid {
namespace {

/// Beside the operands of products, a ring of tiles this small never decides what fits.
constexpr unsigned kSmallRingBytes = 4096;

/// Tries the deepest schedule first, and gives up one stage at a time until it fits. Before it
/// gives up pipelining, it starts again with rings only for the operands of products.
LogicalResult scheduleWithinSharedMemory(tile::KernelOp kernel, KernelContext &context) {
  OwningOpRef<tile::KernelOp> original = kernel.clone();
  const KernelContext start = context;
  unsigned asked = 1;
  if (context.options.optimize)
    for (scf::ForOp loop : loopsOf(kernel))
      asked = std::max(asked, context.stagesOf(loop));

  SmallVector<std::pair<unsigned, unsigned>> attempts;
  for (unsigned sideRingBytes : {start.sideRingBytes, kSmallRingBytes})
    for (unsigned stages = asked; stages > 1; --stages)
      attempts.emplace_back(stages, sideRingBytes);
  attempts.append(2, {1, 0});

  for (auto [number, attempt] : llvm::enumerate(attempts)) {
    if (number > 0) {
      context = start;
      OwningOpRef<tile::KernelOp> fresh = original->clone();
      kernel.getBodyRegion().takeBody(fresh->getBodyRegion());
    }
    std::tie(context.stageLimit, context.sideRingBytes) = attempt;
    context.savesShared = number + 1 == attempts.size();
    if (context.stageLimit < asked)
      context.remark(Remark::Kind::Warning, kernel,
                     Twine(asked) + " stages do not fit shared memory; using " +
                         Twine(context.stageLimit));
    specializeWaves(kernel, context);
    pipelineLoads(kernel, context);
    if (context.savesShared)
      shortenBuffers(kernel, context);
    scheduleProducts(kernel, context);
    allocateShared(kernel, context);
    if (context.resources.sharedBytes <= context.target().sharedBytes)
      return success();
  }
  reportSharedOverflow(kernel, context);
  return failure();
}

} // namespace

void optimizeTiles(tile::KernelOp kernel, KernelContext &context) {
  simplify(kernel, context);
  if (!context.options.optimize) {
    foldSoftmaxScale(kernel, context); // Only its guard against fusion.
    return;
  }
  carryOffsets(kernel, context);
  unrollShortLoops(kernel, context);
  narrowIndices(kernel, context);
  foldSoftmaxScale(kernel, context);
  skipWholeMasks(kernel, context);
  recoverViews(kernel, context);
}

LogicalResult placeOnWaves(tile::KernelOp kernel, KernelContext &context) {
  stopAtAssertions(kernel, context);
  assignLayouts(kernel, context);
  sinkSums(kernel, context);
  if (failed(scheduleWithinSharedMemory(kernel, context)))
    return failure();
  placeBarriers(kernel, context);
  if (context.options.optimize) {
    branchRareSelects(kernel, context);
    orderPrograms(kernel, context);
  }
  budgetRegisters(kernel, context);
  passGridSizes(kernel, context);
  return success();
}

} // namespace nereid
