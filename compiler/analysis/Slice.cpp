#include "compiler/analysis/Slice.h"

using namespace mlir;

namespace nereid {
namespace {

/// The values that decide how often the regions of a loop or branch run; nothing for any other op.
std::optional<SmallVector<Value>> controlsOf(Operation *op) {
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return SmallVector<Value>{loop.getConditionOp().getCondition()};
  if (isa<scf::ForOp, scf::IfOp>(op))
    return SmallVector<Value>(op->getOperands().take_front(isa<scf::IfOp>(op) ? 1 : 3));
  return std::nullopt;
}

/// What a copy of a loop or branch must keep if it keeps one of its results or arguments. That is
/// more than flows into it: a result and its argument stay or go together.
SmallVector<Value> tiedTo(Value value, Operation *owner) {
  auto argument = dyn_cast<BlockArgument>(value);
  unsigned index = argument ? argument.getArgNumber() : cast<OpResult>(value).getResultNumber();
  if (auto branch = dyn_cast<scf::IfOp>(owner))
    return {branch.thenYield().getOperand(index), branch.elseYield().getOperand(index)};
  if (auto loop = dyn_cast<scf::WhileOp>(owner)) {
    if (argument && argument.getOwner() == loop.getBeforeBody())
      return {loop.getInits()[index], loop.getYieldOp().getOperand(index)};
    return {loop.getResult(index), loop.getConditionOp().getArgs()[index]};
  }
  auto loop = cast<scf::ForOp>(owner);
  if (value == loop.getInductionVar())
    return {};
  index -= argument ? 1 : 0;
  return {loop.getResult(index), loop.getRegionIterArg(index), loop.getInitArgs()[index],
          loop.getYieldedValues()[index]};
}

} // namespace

bool Slice::addInputsOf(Operation *op) {
  DenseSet<Operation *> newOps;
  DenseSet<Value> newValues;
  SmallVector<Value> work(op->getOperands());
  auto addControl = [&](Operation *control) {
    for (; control != scope; control = control->getParentOp()) {
      std::optional<SmallVector<Value>> controls = controlsOf(control);
      if (!controls)
        return false;
      newOps.insert(control);
      llvm::append_range(work, *controls);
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
    Operation *owner =
        value.getDefiningOp() ? value.getDefiningOp() : value.getParentBlock()->getParentOp();
    if (isa<tile::KernelOp>(owner))
      continue;
    bool isControl = owner->getNumRegions() > 0;
    if (!addControl(isControl ? owner : owner->getParentOp()) || (!isControl && !accepts(owner)))
      return false;
    if (isControl) {
      llvm::append_range(work, tiedTo(value, owner));
    } else {
      newOps.insert(owner);
      llvm::append_range(work, owner->getOperands());
    }
  }
  ops.insert_range(newOps);
  values.insert_range(newValues);
  return true;
}

void Slice::clone(Block &block, OpBuilder &builder, IRMapping &mapping,
                  function_ref<void(Operation *)> visit) const {
  for (Operation &op : block) {
    if (!contains(&op))
      visit(&op);
    else if (op.getNumRegions() == 0)
      builder.clone(op, mapping);
    else
      cloneControl(&op, builder, mapping, visit);
  }
}

void Slice::cloneControl(Operation *op, OpBuilder &builder, IRMapping &mapping,
                         function_ref<void(Operation *)> visit) const {
  auto loop = dyn_cast<scf::WhileOp>(op);
  ValueRange results = op->getResults();
  ValueRange carried = loop ? ValueRange(loop.getBeforeArguments()) : results;
  // Operands and arguments that belong to no value of `owners`, as a counter does, come first.
  auto keep = [&](ValueRange all, ValueRange owners) {
    SmallVector<Value> kept(all.drop_back(owners.size()));
    for (auto [value, owner] : llvm::zip(all.take_back(owners.size()), owners))
      if (contains(owner))
        kept.push_back(value);
    return kept;
  };
  auto mapped = [&](ValueRange from) {
    return llvm::map_to_vector(from, [&](Value value) { return mapping.lookupOrDefault(value); });
  };
  bool isBranch = isa<scf::IfOp>(op);
  SmallVector<Value> kept = keep(results, results);
  Operation *copy = builder.insert(Operation::create(
      op->getLoc(), op->getName(), ValueRange(kept).getTypes(),
      mapped(keep(op->getOperands(), isBranch ? ValueRange() : carried)), op->getAttrDictionary(),
      op->getPropertiesStorage(), {}, op->getNumRegions()));
  mapping.map(kept, copy->getResults());

  OpBuilder::InsertionGuard guard(builder);
  for (auto [from, to] : llvm::zip(op->getRegions(), copy->getRegions())) {
    if (from.empty())
      continue;
    bool isHead = loop && from.getRegionNumber() == 0;
    Block *block = builder.createBlock(&to);
    for (Value argument : keep(from.getArguments(), isBranch ? ValueRange()
                                                    : isHead ? carried
                                                             : results))
      mapping.map(argument, block->addArgument(argument.getType(), argument.getLoc()));
    clone(from.front(), builder, mapping, visit);
    Operation *end = from.front().getTerminator();
    builder.clone(*end)->setOperands(mapped(keep(end->getOperands(), isHead ? results : carried)));
  }
}

} // namespace nereid
