// A select computes both of its sides. Two kinds need not:
//
// 1. One that is marked `tile.rare` is its usual value in a wave where no element is rare. So the
//    wave votes, and computes the other value behind a branch. An element gets the same bits on
//    either side, whatever its neighbours hold.
// 2. One whose condition is a scalar becomes a branch, if a side has divisions or math functions of
//    its own. That is not done among products, which a branch would keep from overlapping.
//
// Likewise a wave skips a product marked `tile.rare` where all of its factors are 1.
//
// Waves may go different ways, so only ops that no other thread takes part in move into a branch.
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"

#include <llvm/ADT/SetVector.h>

using namespace mlir;

namespace nereid {
namespace {

using Ops = llvm::SetVector<Operation *>;

/// The ops before a use that serve nothing else, the last first.
Ops onlyServing(OpOperand &use) {
  Ops ops;
  auto isInside = [&](OpOperand &other) {
    return &other == &use || ops.contains(other.getOwner());
  };
  for (Operation *op = use.getOwner()->getPrevNode(); op; op = op->getPrevNode())
    if ((op->hasTrait<OpTrait::Elementwise>() || isa<tile::BroadcastOp, tile::ReshapeOp>(op)) &&
        isMemoryEffectFree(op) && !op->use_empty() && llvm::all_of(op->getUses(), isInside))
      ops.insert(op);
  return ops;
}

void branch(arith::SelectOp select, Value condition, const Ops &ifTrue, const Ops &ifFalse) {
  ImplicitLocOpBuilder builder(select.getLoc(), select.getOperation());
  auto choice = scf::IfOp::create(builder, select.getType(), condition, /*withElseRegion=*/true);
  for (auto [arm, ops] : {std::pair(choice.thenBlock(), &ifTrue), {choice.elseBlock(), &ifFalse}}) {
    builder.setInsertionPointToEnd(arm);
    scf::YieldOp::create(builder, select->getOperand(ops == &ifTrue ? 1 : 2));
    for (Operation *op : *ops)
      op->moveBefore(&arm->front());
  }
  select.replaceAllUsesWith(choice.getResult(0));
  select.erase();
}

void skipIfOnes(arith::MulFOp product) {
  auto factors = product.getRhs().getDefiningOp<tile::BroadcastOp>();
  if (!factors || !wave::layoutAttrOf(factors.getSource().getType()))
    return;
  // As late as can be, so that the branch does not part what comes before it.
  if (product->hasOneUse() && product->user_begin()->getBlock() == product->getBlock())
    product->moveBefore(*product->user_begin());
  ImplicitLocOpBuilder builder(product.getLoc(), product.getOperation());
  Value rows = factors.getSource();
  Value one = arith::ConstantOp::create(builder, builder.getOneAttr(getElementTypeOrSelf(rows)));
  Value differs = arith::CmpFOp::create(builder, arith::CmpFPredicate::UNE, rows,
                                        splatAs(builder, one, rows.getType()));
  Value any = wave::VoteOp::create(builder, builder.getI1Type(), differs);
  builder.setInsertionPointAfter(product);
  auto select = arith::SelectOp::create(builder, any, product, product.getLhs());
  product.getResult().replaceAllUsesExcept(select, select);
  branch(select, any, onlyServing(select.getTrueValueMutable()), Ops());
}

Value scalarBehind(Value condition) {
  if (auto convert = condition.getDefiningOp<wave::ConvertOp>())
    condition = convert.getSource();
  return tile::isTile(condition) ? splatSource(condition) : condition;
}

bool isCostly(Operation *op) {
  return isa<tile::MathOp, arith::DivFOp>(op) && wave::layoutAttrOf(op->getResult(0).getType());
}

} // namespace

void branchSelects(tile::KernelOp kernel, KernelContext &context) {
  for (arith::MulFOp product : collectOps<arith::MulFOp>(kernel))
    if (product->hasAttr(tile::kRareAttr))
      skipIfOnes(product);
  for (arith::SelectOp select : collectOps<arith::SelectOp>(kernel)) {
    if (!wave::layoutAttrOf(select.getType()))
      continue;
    Value condition = select.getCondition();
    if (select->hasAttr(tile::kRareAttr) && wave::layoutAttrOf(condition.getType())) {
      Ops rare = onlyServing(select.getTrueValueMutable());
      OpBuilder builder(select);
      branch(select, wave::VoteOp::create(builder, select.getLoc(), builder.getI1Type(), condition),
             rare, Ops());
    } else if (Value scalar = scalarBehind(condition);
               scalar && select->getBlock()->getOps<wave::MmaOp>().empty()) {
      Ops ifTrue = onlyServing(select.getTrueValueMutable());
      Ops ifFalse = onlyServing(select.getFalseValueMutable());
      if (llvm::none_of(ifTrue, isCostly) && llvm::none_of(ifFalse, isCostly))
        continue;
      context.applied(select, "only the side that is taken is computed");
      branch(select, scalar, ifTrue, ifFalse);
    }
  }
}

} // namespace nereid
