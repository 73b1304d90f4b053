#include "compiler/schedule/Epilogues.h"

#include "compiler/analysis/Memory.h"
#include "compiler/analysis/Registers.h"
#include "compiler/transforms/Rewriting.h"

using namespace mlir;

namespace nereid::scheduling {
namespace {

/// For all the loads that pass one loop. That many hardly ever cost a block.
constexpr unsigned kMostWords = 4;
/// What must be left for a producer and for early loads.
constexpr unsigned kMargin = 40;

bool ordersMemory(Operation *op) {
  MemorySummary memory = MemorySummary::of(op);
  return !memory.writers.empty() || memory.waits || memory.stops ||
         containsOp<tile::AwaitLaunchOp>(op);
}

} // namespace

void hoistEpilogueLoads(tile::KernelOp kernel, KernelContext &context) {
  std::optional<RegisterPressure> pressure;
  for (scf::ForOp loop : loopsOf(kernel)) {
    if (!containsOp<wave::MmaOp>(loop) || ordersMemory(loop))
      continue;
    if (!pressure)
      pressure.emplace(kernel, context.target());
    if (pressure->within(loop) + kMargin > context.registerLimit())
      continue;
    SmallVector<tile::LoadOp> loads;
    for (Operation *op = loop->getNextNode();
         op && !ordersMemory(op) && !isa<LoopLikeOpInterface>(op); op = op->getNextNode())
      if (auto load = dyn_cast<tile::LoadOp>(op); load && !stagingWrite(load))
        loads.push_back(load);
    unsigned room = kMostWords;
    for (tile::LoadOp load : loads) {
      if (wordsInFlight(load) > room || !hoistBefore(load, loop))
        continue;
      room -= wordsInFlight(load);
      context.applied(load, "loaded before the loop");
    }
  }
}

} // namespace nereid::scheduling
