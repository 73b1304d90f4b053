// Authors often widen 16-bit tiles to float32 before a dot, which then runs as tf32: at half the
// rate, on operands of twice the size. Such a dot takes the 16-bit tiles instead, if
//
// 1. the source allows tf32, and so leaves the rounding of the sum to a matrix instruction;
// 2. each operand is exact in one 16-bit type: it is widened from that, or a constant that fits, or
//    a truth value, through selects and changes of shape. Every product then stays the same; and
// 3. the chip's instructions keep subnormal operands.
#include "compiler/transforms/Passes.h"

#include <mlir/IR/Matchers.h>

using namespace mlir;

namespace nereid {
namespace {

constexpr unsigned kMostDepth = 8;

/// The operands whose elements an op only passes on. Empty for any other op.
MutableArrayRef<OpOperand> passedOn(Operation *op) {
  if (isa<arith::SelectOp>(op))
    return op->getOpOperands().drop_front();
  if (isa<tile::SplatOp, tile::BroadcastOp, tile::ReshapeOp, tile::PermuteOp>(op))
    return op->getOpOperands();
  return {};
}

bool isExactIn(Value value, FloatType type, unsigned depth = 0) {
  Operation *op = value.getDefiningOp();
  if (!op || depth == kMostDepth)
    return false;
  if (APFloat number(0.0); matchPattern(value, m_ConstantFloat(&number))) {
    bool losesInfo = false;
    number.convert(type.getFloatSemantics(), APFloat::rmNearestTiesToEven, &losesInfo);
    return !losesInfo;
  }
  if (isa<tile::FpCastOp>(op))
    return getElementTypeOrSelf(op->getOperand(0)) == type;
  if (isa<arith::UIToFPOp>(op))
    return getElementTypeOrSelf(op->getOperand(0)).isInteger(1);
  return !passedOn(op).empty() && llvm::all_of(passedOn(op), [&](OpOperand &operand) {
    return isExactIn(operand.get(), type, depth + 1);
  });
}

Value narrowed(OpBuilder &builder, Value value, FloatType type) {
  Operation *op = value.getDefiningOp();
  Type narrow = tile::withElement(value.getType(), type);
  if (isa<tile::FpCastOp>(op))
    return op->getOperand(0);
  if (passedOn(op).empty())
    return tile::FpCastOp::create(builder, op->getLoc(), narrow, value);
  Operation *copy = op->clone();
  for (OpOperand &operand : passedOn(copy))
    operand.set(narrowed(builder, operand.get(), type));
  copy->getResult(0).setType(narrow);
  return builder.insert(copy)->getResult(0);
}

} // namespace

bool narrowProducts(tile::KernelOp kernel, KernelContext &context) {
  bool changed = false;
  if (context.target().has(FlushingProducts))
    return changed;
  for (tile::DotOp dot : collectOps<tile::DotOp>(kernel)) {
    OpBuilder builder(dot);
    for (FloatType type : {builder.getBF16Type(), builder.getF16Type()}) {
      if (dot.getPrecision() != tile::Precision::Tf32 || !isExactIn(dot.getLhs(), type) ||
          !isExactIn(dot.getRhs(), type))
        continue;
      for (OpOperand &operand : dot->getOpOperands().take_front(2))
        operand.set(narrowed(builder, operand.get(), type));
      dot.setPrecision(tile::Precision::Ieee);
      context.applied(dot, "both operands are exact in 16 bits, and are multiplied so");
      changed = true;
    }
  }
  return changed;
}

} // namespace nereid
