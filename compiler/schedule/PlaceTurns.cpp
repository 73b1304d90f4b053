// Two warp groups that start their products together share the matrix unit, finish together, and
// then both leave it idle for their vector work. Nothing ever parts them. So in a loop that
// multiplies, computes and multiplies again, they take turns: a group holds the turn from the
// products after its vector work up to those before the next.
//
//     group 0   qk  softmax     pv qk  softmax     pv qk
//     group 1      qk  softmax        pv qk  softmax
//
// 1. A block has two groups that compute and a producer, and has the multiprocessor to itself.
// 2. The loop has no barrier, at which a group would wait for one that waits for its turn. Nor has
//    it a ring of one slot, since group 0 runs up to an iteration ahead.
// 3. An iteration's products are long enough to repay the two exchanges.
// 4. There are just two. With more, a group's vector work already runs beside one of its own.
#include "compiler/analysis/Affine.h"
#include "compiler/layout/Product.h"
#include "compiler/schedule/Passes.h"
#include "compiler/transforms/Rewriting.h"

using namespace mlir;

namespace nereid {
namespace {

constexpr uint64_t kLeastCycles = 1024;

bool mayWaitForOtherGroup(Operation *op) {
  auto get = dyn_cast<wave::GetOp>(op);
  return get ? get.getChannel().getDefiningOp<wave::ChannelOp>().getSlots() < 2
             : isa<wave::BarrierOp, tile::BarrierOp, wave::StopOp, tile::InlineAsmOp>(op) ||
                   op->hasAttr(wave::kOffsetAttr);
}

/// The products on either side of a loop's vector work.
struct Phases {
  wave::MmaOp lastBefore, firstAfter;
  uint64_t work = 0; ///< In the units of `Target::matrixRate`.

  explicit Phases(scf::ForOp loop) {
    bool hasWaited = false;
    for (Operation &op : *loop.getBody()) {
      hasWaited |= lastBefore && isa<wave::AwaitOp>(op);
      auto product = dyn_cast<wave::MmaOp>(op);
      if (!product || !product.getWarpGroup())
        continue;
      if (!firstAfter)
        (hasWaited ? firstAfter : lastBefore) = product;
      RankedTensorType lhs = wave::tileOf(product.getLhs().getType());
      work += (lhs.getShape().back() * tile::elementBytes(lhs))
              << indexBits(wave::tileOf(product.getType()));
    }
  }
};

/// Group 0 starts with the turn, and each takes it once in an iteration.
void takeTurns(scf::ForOp loop, const Phases &phases) {
  using enum arith::CmpIPredicate;
  ImplicitLocOpBuilder at(loop.getLoc(), loop.getOperation());
  Value always = constantInt(at, at.getLoc(), at.getI1Type(), 1);
  Value never = constantInt(at, at.getLoc(), at.getI1Type(), 0);
  Value runs = arith::CmpIOp::create(at, loop.getUnsignedCmp() ? ult : slt, loop.getLowerBound(),
                                     loop.getUpperBound());
  at.setInsertionPointAfter(phases.lastBefore);
  wave::GiveTurnOp::create(
      at, arith::CmpIOp::create(at, ne, loop.getInductionVar(), loop.getLowerBound()), always);
  at.setInsertionPoint(phases.firstAfter);
  wave::TakeTurnOp::create(at);
  at.setInsertionPointAfter(loop);
  wave::GiveTurnOp::create(at, runs, never);
}

} // namespace

void placeTurns(tile::KernelOp kernel, KernelContext &context) {
  const Target &target = context.target();
  if (!target.has(WarpGroups) || wave::resourcesOf(kernel).getBlocks() > 1)
    return;
  for (wave::RolesOp roles : collectOps<wave::RolesOp>(kernel)) {
    if (roles.getWaves()[0] != 2 * WarpGroup::kWaves)
      continue;
    for (scf::ForOp loop : loopsOf(roles)) {
      Phases phases(loop);
      if (!phases.firstAfter || collectOps<wave::MmaOp>(loop).size() > 2 ||
          phases.work < kLeastCycles * target.matrixRate ||
          collectOps<LoopLikeOpInterface>(loop).size() > 1)
        continue;
      if (llvm::any_of(collectOps<Operation *>(loop), mayWaitForOtherGroup)) {
        context.missed(loop, "the warp groups take no turns: they wait for each other in the loop");
        continue;
      }
      takeTurns(loop, phases);
      context.applied(loop, "two warp groups take turns at the matrix unit");
    }
  }
}

} // namespace nereid
