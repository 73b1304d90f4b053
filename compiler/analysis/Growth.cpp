#include "compiler/analysis/Growth.h"

#include "compiler/analysis/Affine.h"

using namespace mlir;

namespace nereid {

static std::optional<int64_t> growthOf(Value value, scf::ForOp loop, unsigned depth) {
  if (loop.isDefinedOutsideOfLoop(value))
    return 0;
  Operation *op = value.getDefiningOp();
  std::optional<int64_t> growth;
  if (value == loop.getInductionVar()) {
    growth = constantValue(loop.getStep());
  } else if (isa_and_nonnull<arith::AddIOp, arith::MulIOp>(op) && depth < 4) {
    std::optional<int64_t> lhs = growthOf(op->getOperand(0), loop, depth + 1);
    std::optional<int64_t> rhs = isa<arith::AddIOp>(op)
                                     ? growthOf(op->getOperand(1), loop, depth + 1)
                                     : constantValue(op->getOperand(1));
    if (lhs && rhs && llvm::isInt<32>(*rhs))
      growth = isa<arith::AddIOp>(op) ? *lhs + *rhs : *lhs * *rhs;
  }
  return growth && llvm::isUInt<31>(*growth) ? growth : std::nullopt;
}

std::optional<int64_t> growthOf(Value value, scf::ForOp loop) { return growthOf(value, loop, 0); }

Value initialValue(OpBuilder &builder, Value value, scf::ForOp loop) {
  if (value == loop.getInductionVar() || loop.isDefinedOutsideOfLoop(value))
    return value == loop.getInductionVar() ? loop.getLowerBound() : value;
  Operation *op = value.getDefiningOp();
  SmallVector<Value> operands = llvm::map_to_vector(
      op->getOperands(), [&](Value v) { return initialValue(builder, v, loop); });
  Operation *copy = builder.clone(*op);
  copy->setOperands(operands);
  return copy->getResult(0);
}

} // namespace nereid
