#include "compiler/analysis/Flow.h"

using namespace mlir;

namespace nereid {

SmallVector<OpOperand *> flowsInto(Value value) {
  Operation *op = value.getDefiningOp();
  RegionBranchInverseSuccessorMapping mapping;
  if (auto branch =
          dyn_cast<RegionBranchOpInterface>(op ? op : value.getParentBlock()->getParentOp()))
    branch.getSuccessorInputOperandMapping(mapping);
  return mapping.lookup(value);
}

SmallVector<Value> flowsFrom(OpOperand &operand) {
  Operation *op = operand.getOwner();
  RegionBranchSuccessorMapping mapping;
  if (auto branch = dyn_cast<RegionBranchOpInterface>(
          op->hasTrait<OpTrait::IsTerminator>() ? op->getParentOp() : op))
    branch.getSuccessorOperandInputMapping(mapping);
  return mapping.lookup(&operand);
}

} // namespace nereid
