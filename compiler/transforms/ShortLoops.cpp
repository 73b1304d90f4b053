// A loop of a few iterations spends most of its time waiting for one load after another. Written
// out, all its loads are in flight at once, and masks that compare with the counter fold.
//
// 1. The number of iterations is a small constant, and the source has not asked for stages.
// 2. The body loads tiles, and is otherwise straight arithmetic without products.
// 3. The copies together stay short, since they cost compile time and registers.
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"

using namespace mlir;

namespace nereid {
namespace {

constexpr unsigned kMaxIterations = 32;
/// For each thread, in all the copies.
constexpr unsigned kMaxOperations = 1024;
constexpr unsigned kMaxLoaded = 64;

bool isWorthUnrolling(scf::ForOp loop, unsigned iterations, const KernelContext &context) {
  unsigned operations = 0, loaded = 0;
  bool loadsTile = false;
  for (Operation &op : loop.getBody()->without_terminator()) {
    auto load = dyn_cast<tile::LoadOp>(op);
    if (op.getNumRegions() > 0 || op.getNumResults() != 1 || isa<tile::DotOp>(op) ||
        (load ? load.getIsVolatile() : !isMemoryEffectFree(&op)))
      return false;
    unsigned elements =
        llvm::divideCeil(1U << indexBits(op.getResult(0).getType()), context.computeThreads());
    operations += elements;
    loaded += load ? elements : 0;
    loadsTile |= load && tile::isTile(load);
  }
  return loadsTile && operations <= kMaxOperations / iterations &&
         loaded <= kMaxLoaded / iterations;
}

void unroll(scf::ForOp loop, unsigned iterations) {
  IRRewriter rewriter(loop);
  SmallVector<Value> carried(loop.getInitArgs());
  Value counter = loop.getLowerBound();
  for (unsigned iteration = 0; iteration < iterations; ++iteration) {
    IRMapping mapping;
    mapping.map(loop.getInductionVar(), counter);
    mapping.map(loop.getRegionIterArgs(), carried);
    for (Operation &op : loop.getBody()->without_terminator())
      rewriter.clone(op, mapping);
    carried = llvm::map_to_vector(loop.getYieldedValues(),
                                  [&](Value value) { return mapping.lookupOrDefault(value); });
    counter = rewriter.createOrFold<arith::AddIOp>(loop.getLoc(), counter, loop.getStep());
  }
  rewriter.replaceOp(loop, carried);
}

} // namespace

bool unrollShortLoops(tile::KernelOp kernel, KernelContext &context) {
  bool changed = false;
  for (scf::ForOp loop : loopsOf(kernel)) {
    std::optional<unsigned> iterations = fewIterations(loop, kMaxIterations);
    if (!iterations || loop->hasAttr(tile::kStagesAttr) ||
        !isWorthUnrolling(loop, *iterations, context))
      continue;
    context.applied(loop, "the loop's " + Twine(*iterations) + " iterations are written out");
    unroll(loop, *iterations);
    changed = true;
  }
  return changed;
}

} // namespace nereid
