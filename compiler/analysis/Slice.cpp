#include "compiler/analysis/Slice.h"

using namespace mlir;

namespace nereid {

bool Slice::addInputsOf(Operation *op) {
  DenseSet<Operation *> newOps;
  DenseSet<Value> newValues;
  SmallVector<Value> work(op->getOperands());
  auto addControl = [&](Operation *control) {
    for (; control != scope; control = control->getParentOp()) {
      if (!isa<scf::ForOp, scf::IfOp>(control))
        return false;
      newOps.insert(control);
      llvm::append_range(work, control->getOperands().take_front(isa<scf::IfOp>(control) ? 1 : 3));
    }
    return true;
  };
  if (!addControl(op->getParentOp()))
    return false;

  while (!work.empty()) {
    Value value = work.pop_back_val();
    if (!scope->isAncestor(value.getParentBlock()->getParentOp()) || values.contains(value) ||
        !newValues.insert(value).second)
      continue;
    auto argument = dyn_cast<BlockArgument>(value);
    Operation *owner = argument ? argument.getOwner()->getParentOp() : value.getDefiningOp();
    if (isa<tile::KernelOp>(owner))
      continue;
    if (!addControl(owner->getNumRegions() > 0 ? owner : owner->getParentOp()))
      return false;

    if (auto loop = dyn_cast<scf::ForOp>(owner)) {
      if (value == loop.getInductionVar())
        continue;
      unsigned index =
          argument ? argument.getArgNumber() - 1 : cast<OpResult>(value).getResultNumber();
      work.append({loop.getRegionIterArg(index), loop.getInitArgs()[index],
                   loop.getYieldedValues()[index]});
    } else if (auto branch = dyn_cast<scf::IfOp>(owner)) {
      unsigned index = cast<OpResult>(value).getResultNumber();
      work.append({branch.thenYield().getOperand(index), branch.elseYield().getOperand(index)});
    } else if (accepts(owner)) {
      newOps.insert(owner);
      llvm::append_range(work, owner->getOperands());
    } else {
      return false;
    }
  }
  ops.insert_range(newOps);
  values.insert_range(newValues);
  return true;
}

void Slice::clone(Block &block, OpBuilder &builder, IRMapping &mapping,
                  function_ref<void(Operation *)> visit) const {
  for (Operation &op : block) {
    if (!contains(&op)) {
      visit(&op);
      continue;
    }
    if (op.getNumRegions() == 0) {
      builder.clone(op, mapping);
      continue;
    }
    auto loop = dyn_cast<scf::ForOp>(op);
    SmallVector<unsigned> kept;
    for (OpResult result : op.getResults())
      if (contains(loop ? Value(loop.getRegionIterArg(result.getResultNumber())) : result))
        kept.push_back(result.getResultNumber());
    auto select = [&](ValueRange all) {
      return llvm::map_to_vector(kept, [&](unsigned i) { return mapping.lookupOrDefault(all[i]); });
    };
    auto fill = [&](Block &from, Block &to) {
      OpBuilder::InsertionGuard guard(builder);
      to.clear();
      builder.setInsertionPointToEnd(&to);
      clone(from, builder, mapping, visit);
      scf::YieldOp::create(builder, op.getLoc(), select(from.getTerminator()->getOperands()));
    };
    auto operand = [&](unsigned i) { return mapping.lookupOrDefault(op.getOperand(i)); };

    Operation *copy = nullptr;
    if (loop) {
      auto newLoop = scf::ForOp::create(builder, op.getLoc(), operand(0), operand(1), operand(2),
                                        select(loop.getInitArgs()));
      mapping.map(loop.getInductionVar(), newLoop.getInductionVar());
      for (auto [i, argument] : llvm::zip(kept, newLoop.getRegionIterArgs()))
        mapping.map(loop.getRegionIterArg(i), argument);
      fill(*loop.getBody(), *newLoop.getBody());
      copy = newLoop;
    } else {
      auto types = llvm::map_to_vector(kept, [&](unsigned i) { return op.getResult(i).getType(); });
      copy = scf::IfOp::create(builder, op.getLoc(), types, operand(0), !op.getRegion(1).empty());
      for (auto [from, to] : llvm::zip(op.getRegions(), copy->getRegions()))
        if (!from.empty())
          fill(from.front(), to.front());
    }
    for (auto [i, result] : llvm::zip(kept, copy->getResults()))
      mapping.map(op.getResult(i), result);
  }
}

} // namespace nereid
