#include "compiler/analysis/TensorSums.h"

#include "compiler/analysis/Flow.h"
#include "compiler/analysis/Memory.h"

#include <llvm/ADT/SetVector.h>

using namespace mlir;

namespace nereid {

Operation *sourceOfSum(Value token) {
  Operation *ready = nullptr;
  llvm::SmallSetVector<Value, 8> reached;
  reached.insert(token);
  for (size_t next = 0; next < reached.size(); ++next) {
    Operation *op = reached[next].getDefiningOp();
    if (isa_and_nonnull<wave::MmaOp>(op))
      return op;
    ready = isa_and_nonnull<wave::ReadyOp>(op) ? op : ready;
    for (OpOperand *from : flowsInto(reached[next]))
      reached.insert(from->get());
  }
  return ready;
}

bool writesCells(Operation *op) {
  return llvm::any_of(op->getOpOperands(), [](OpOperand &operand) {
    return tile::isTile(operand.get()) &&
           !(operand.getOperandNumber() == 2 && isZeroFill(operand.get()));
  });
}

} // namespace nereid
