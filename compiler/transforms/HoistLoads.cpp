// A scalar that every iteration loads, such as a head's scale, is loaded once before the loop. It
// then takes no slot of a ring, and what is computed from it leaves the loop too.
//
// 1. The load is directly in a `for`, and its address and mask are the same in each iteration.
// 2. The loop writes nothing that it could read, and neither waits nor asserts.
// 3. The load is masked off where the loop has no iterations.
#include "compiler/analysis/Memory.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"

#include <mlir/Transforms/LoopInvariantCodeMotionUtils.h>

using namespace mlir;

namespace nereid {
namespace {

bool isInvariant(tile::LoadOp load, scf::ForOp loop) {
  return !tile::isTile(load) && llvm::all_of(load->getOperands(), [&](Value operand) {
    return loop.isDefinedOutsideOfLoop(operand);
  });
}

bool mayLeave(tile::LoadOp load, scf::ForOp loop) {
  MemorySummary memory = MemorySummary::of(loop);
  return !memory.waits && !memory.signals && !memory.stops &&
         llvm::all_of(memory.writers, [&](Operation *it) { return arePromisedApart(load, it); });
}

} // namespace

bool hoistLoads(tile::KernelOp kernel, KernelContext &context) {
  bool changed = false;
  for (scf::ForOp loop : loopsOf(kernel)) {
    for (tile::LoadOp load : llvm::to_vector(loop.getOps<tile::LoadOp>())) {
      if (!isInvariant(load, loop))
        continue;
      if (!mayLeave(load, loop)) {
        context.missed(load, "loaded in every iteration: the loop writes memory, waits or asserts");
        continue;
      }
      context.applied(load, "loaded once, before the loop");
      load->moveBefore(loop);
      OpBuilder builder(load);
      auto less = loop.getUnsignedCmp() ? arith::CmpIPredicate::ult : arith::CmpIPredicate::slt;
      maskOff(load, arith::CmpIOp::create(builder, load.getLoc(), less, loop.getLowerBound(),
                                          loop.getUpperBound()));
      moveLoopInvariantCode(loop);
      changed = true;
    }
  }
  return changed;
}

} // namespace nereid
