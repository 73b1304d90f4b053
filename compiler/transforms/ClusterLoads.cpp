// The back ends start a load early only within straight code. A branch, a barrier or the slow path
// of a division between two loads therefore costs a second trip to memory. So a load moves up to
// the one before it, if
//
// 1. nothing in between writes global memory, waits, asserts or loops;
// 2. the loads that are then in flight together take few registers; or they lie between products
//    outside of loops, and the kernel needs hardly more than it did; and
// 3. it is not the scheduler's to move: in a loop with products or stages, or an operand of a
//    product in a kernel that has such a loop.
//
// A small load also leaves a branch that does nothing else to memory, and takes the condition as a
// mask.
#include "compiler/analysis/Affine.h"
#include "compiler/analysis/Memory.h"
#include "compiler/analysis/Occupancy.h"
#include "compiler/analysis/Registers.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"

using namespace mlir;

namespace nereid {
namespace {

constexpr unsigned kClusterWords = 20, kBranchWords = 2;
/// How often the registers are counted again, each time over the whole kernel.
constexpr unsigned kMostTrials = 24;

bool isScheduled(Operation *op) {
  return isa<LoopLikeOpInterface>(op) &&
         (op->hasAttr(tile::kStagesAttr) || containsOp<wave::MmaOp>(op));
}

/// Whether a load may pass an op.
bool onlyReads(Operation *op) {
  return llvm::all_of(collectOps<Operation *>(op), [](Operation *inner) {
    if (auto load = dyn_cast<tile::LoadOp>(inner))
      return !load.getIsVolatile();
    return isa<scf::IfOp, wave::AllocOp, wave::WriteOp, wave::MmaOp>(inner) ||
           (isMemoryEffectFree(inner) && !isa<LoopLikeOpInterface>(inner));
  });
}

/// Takes the first load out of an arm, if it needs only arithmetic from there.
tile::LoadOp leaveBranch(scf::IfOp branch, Region &arm, unsigned room) {
  auto loads = arm.getOps<tile::LoadOp>();
  if (loads.empty() || stagingWrite(*loads.begin()) ||
      wordsInFlight(*loads.begin()) > std::min(room, kBranchWords))
    return nullptr;
  tile::LoadOp load = *loads.begin();
  Operation *first = &arm.front().front();
  if (first != load && !hoistBefore(load, first))
    return nullptr;
  auto &ops = arm.front().getOperations();
  // The condition may be what keeps a divisor from zero.
  if (!std::all_of(ops.begin(), load->getIterator(), [](Operation &op) { return isPure(&op); }))
    return nullptr;
  branch->getBlock()->getOperations().splice(branch->getIterator(), ops, ops.begin(),
                                             std::next(load->getIterator()));
  ImplicitLocOpBuilder builder(load.getLoc(), load.getOperation());
  Value isTaken = branch.getCondition();
  if (&arm == &branch.getElseRegion())
    isTaken = arith::XOrIOp::create(builder, isTaken,
                                    constantInt(builder, load.getLoc(), isTaken.getType(), 1));
  maskOff(load, isTaken);
  return load;
}

class Clusters {
public:
  Clusters(tile::KernelOp kernel, const KernelContext &context)
      : kernel(kernel), context(context),
        isStraight(containsOp<wave::MmaOp>(kernel) &&
                   llvm::none_of(collectOps<Operation *>(kernel), isScheduled)) {}

  void visit(Operation *scope) {
    if (isScheduled(scope))
      return;
    for (Region &region : scope->getRegions()) {
      for (Block &block : region) {
        for (Operation &op : block)
          visit(&op);
        cluster(block);
      }
    }
  }

private:
  unsigned registers() const { return RegisterPressure(kernel, context.target()).within(kernel); }

  /// Moves a load to just after another. `words` is what its cluster would then have in flight.
  bool follow(tile::LoadOp load, tile::LoadOp last, unsigned words) {
    Operation *place = last->getNextNode(), *home = load->getNextNode();
    if (words <= kClusterWords && !stagingWrite(load))
      return place == load || hoistBefore(load, place);
    if (!isStraight || load->getParentOfType<LoopLikeOpInterface>() || ++trials > kMostTrials)
      return false;
    if (ceiling == 0)
      ceiling = std::min(registers() * 9 / 8 + kRegisterGranule, context.registerLimit() * 7 / 8);
    if (place != load && !hoistBefore(load, place))
      return false;
    if (registers() <= ceiling)
      return true;
    load->moveBefore(home);
    return false;
  }

  void cluster(Block &block) {
    tile::LoadOp last;
    unsigned words = 0;
    auto join = [&](tile::LoadOp load) {
      words += wordsInFlight(load);
      if (!last || !follow(load, last, words))
        words = wordsInFlight(load);
      last = stagingWrite(load) && !isStraight ? nullptr : load;
    };
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
      if (!onlyReads(op)) {
        last = nullptr;
      } else if (auto load = dyn_cast<tile::LoadOp>(op)) {
        join(load);
      } else if (auto branch = dyn_cast<scf::IfOp>(op); branch && last) {
        for (Region &arm : branch->getRegions())
          if (tile::LoadOp inner =
                  leaveBranch(branch, arm, kClusterWords - std::min(words, kClusterWords)))
            join(inner);
      }
    }
  }

  tile::KernelOp kernel;
  const KernelContext &context;
  bool isStraight; ///< There are products, and no loop is the scheduler's.
  unsigned ceiling = 0, trials = 0;
};

} // namespace

void clusterLoads(tile::KernelOp kernel, KernelContext &context) {
  Clusters(kernel, context).visit(kernel);
}

} // namespace nereid
