// A select that is marked `tile.rare` is its usual value in a wave where no element is rare. So the
// wave votes, and computes the other value behind a branch. An element gets the same bits on either
// side, whatever its neighbours hold.
//
// Waves may go different ways, so only ops that no other thread takes part in move into the branch.
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"

using namespace mlir;

namespace nereid {

void branchRareSelects(tile::KernelOp kernel, KernelContext &context) {
  for (arith::SelectOp select : collectOps<arith::SelectOp>(kernel)) {
    if (!select->hasAttr(tile::kRareAttr) || !wave::layoutAttrOf(select.getCondition().getType()))
      continue;
    ImplicitLocOpBuilder builder(select.getLoc(), select.getOperation());
    auto vote = wave::VoteOp::create(builder, builder.getI1Type(), select.getCondition());
    auto branch = scf::IfOp::create(builder, select.getType(), vote, /*withElseRegion=*/true);
    select.replaceAllUsesWith(branch.getResult(0));
    builder.setInsertionPointToEnd(branch.elseBlock());
    scf::YieldOp::create(builder, select.getFalseValue());
    builder.setInsertionPointToEnd(branch.thenBlock());
    scf::YieldOp::create(builder, select.getTrueValue());
    select.erase();

    auto isInside = [&](Operation *user) { return branch->isProperAncestor(user); };
    for (Operation *op = vote->getPrevNode(); op;) {
      Operation *moved = std::exchange(op, op->getPrevNode());
      if ((moved->hasTrait<OpTrait::Elementwise>() || isa<tile::BroadcastOp>(moved)) &&
          !moved->use_empty() && llvm::all_of(moved->getUsers(), isInside))
        moved->moveBefore(&branch.thenBlock()->front());
    }
  }
}

} // namespace nereid
