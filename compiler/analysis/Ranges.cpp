#include "compiler/analysis/Ranges.h"

#include "compiler/analysis/Affine.h"

#include <llvm/Support/SaveAndRestore.h>
#include <mlir/IR/Matchers.h>

using namespace mlir;

namespace nereid {
namespace {

constexpr unsigned kMaxDepth = 24;

unsigned widthOf(Value value) {
  auto type = dyn_cast<IntegerType>(getElementTypeOrSelf(value));
  return type ? type.getWidth() : 0;
}

} // namespace

bool RangeAnalysis::requireNonNegative(ArrayRef<Value> values, Location where) {
  SmallVector<Step> conditions;
  for (Value value : values) {
    Range range = fitted(value);
    if (!range.low)
      return false;
    llvm::append_range(conditions, range.conditions);
    conditions.push_back(atMost(plan.constant(0), *range.low));
  }
  return plan.require(conditions, where, "an index is neither negative nor too large");
}

bool RangeAnalysis::requireExact(ArrayRef<Value> values, Location where) {
  SmallVector<Step> conditions;
  for (Value value : values) {
    Range range = fitted(value);
    if (!range.low || !range.high)
      return false;
    llvm::append_range(conditions, range.conditions);
  }
  return plan.require(conditions, where, "the index of a mask does not wrap round");
}

bool RangeAnalysis::requireUsual(Value divisor, int64_t usual, Location where) {
  Range range = fitted(divisor);
  if (!range.low)
    return false;
  range.conditions.push_back(atMost(plan.constant(usual), *range.low));
  return plan.require(range.conditions, where, "a divisor is " + std::to_string(usual));
}

std::optional<RangeAnalysis::Step> RangeAnalysis::apply(Op op, std::optional<Step> lhs,
                                                        std::optional<Step> rhs) {
  if (!lhs || !rhs)
    return std::nullopt;
  return plan.apply(op, *lhs, *rhs);
}

RangeAnalysis::Range RangeAnalysis::of(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  if (depth == kMaxDepth || widthOf(value) < 32)
    return {};
  llvm::SaveAndRestore deeper(depth, depth + 1);
  Range range = compute(value);
  llvm::sort(range.conditions);
  range.conditions.erase(llvm::unique(range.conditions), range.conditions.end());
  if (!range.low && !range.high)
    range.conditions.clear();
  return known[value] = range;
}

RangeAnalysis::Range RangeAnalysis::fitted(Value value) {
  Range range = of(value);
  Operation *op = value.getDefiningOp();
  while (isa_and_nonnull<tile::SplatOp, tile::BroadcastOp, tile::ReshapeOp, tile::PermuteOp,
                         tile::HintOp>(op))
    op = op->getOperand(0).getDefiningOp();
  if (!isa_and_nonnull<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::TruncIOp>(op))
    return range;
  if (!range.low || !range.high)
    return {};
  // The plan's arithmetic saturates, so the ends of int64 may stand for more.
  int64_t limit = llvm::maxIntN(widthOf(value)) - (widthOf(value) == 64 ? 1 : 0);
  range.conditions.push_back(atMost(plan.constant(-limit), *range.low));
  range.conditions.push_back(atMost(*range.high, plan.constant(limit)));
  return range;
}

RangeAnalysis::Range RangeAnalysis::compute(Value value) {
  Step zero = plan.constant(0), one = plan.constant(1);
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    auto loop = dyn_cast<scf::ForOp>(argument.getOwner()->getParentOp());
    if (!loop || value != loop.getInductionVar()) {
      std::optional<Step> exact = plan.hostValue(value);
      return {exact, exact};
    }
    Range range = fitted(loop.getLowerBound());
    Range end = fitted(loop.getUpperBound());
    if (end.high)
      llvm::append_range(range.conditions, end.conditions);
    Step last =
        plan.apply(Op::Sub, end.high.value_or(plan.constant(llvm::maxIntN(widthOf(value)))), one);
    Step multiple = plan.constant(strides.of(value).divisor);
    range.high = plan.apply(Op::Mul, plan.apply(Op::Div, last, multiple), multiple);
    return range;
  }
  if (APInt number; matchPattern(value, m_ConstantInt(&number)))
    return {plan.constant(number.getSExtValue()), plan.constant(number.getSExtValue())};

  Operation *op = value.getDefiningOp();
  if (auto id = dyn_cast<tile::ProgramIdOp>(op))
    return {zero, plan.apply(Op::Sub, plan.programs(id.getAxis()), one)};
  if (auto size = dyn_cast<tile::NumProgramsOp>(op))
    return {plan.leaf(Op::Grid, size.getAxis()), plan.leaf(Op::Grid, size.getAxis())};
  if (auto iota = dyn_cast<tile::IotaOp>(op))
    return {zero, plan.constant(iota.getType().getNumElements() - 1)};
  if (isa<tile::SplatOp, tile::BroadcastOp, tile::ReshapeOp, tile::PermuteOp, tile::HintOp,
          arith::TruncIOp>(op))
    return of(op->getOperand(0));
  if (isa<arith::ExtSIOp>(op))
    return fitted(op->getOperand(0));
  if (isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::DivSIOp, arith::DivUIOp,
          arith::RemSIOp, arith::RemUIOp, arith::MinSIOp, arith::MaxSIOp, arith::SelectOp>(op))
    return ofBinary(op);
  return {};
}

RangeAnalysis::Range RangeAnalysis::ofBinary(Operation *op) {
  // Wrapping in the middle of a sum or product is harmless if the end result fits.
  bool isRing = isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op);
  ValueRange operands = op->getOperands().take_back(2);
  Range lhs = isRing ? of(operands[0]) : fitted(operands[0]);
  Range rhs = isRing ? of(operands[1]) : fitted(operands[1]);
  Range range{{}, {}, lhs.conditions};
  llvm::append_range(range.conditions, rhs.conditions);
  auto result = [&](std::optional<Step> low, std::optional<Step> high) {
    return Range{low, high, range.conditions};
  };
  auto either = [&](Op kind, std::optional<Step> a, std::optional<Step> b) {
    return a && b ? apply(kind, a, b) : a ? a : b;
  };
  if (isa<arith::MinSIOp>(op))
    return result(apply(Op::Min, lhs.low, rhs.low), either(Op::Min, lhs.high, rhs.high));
  if (isa<arith::MaxSIOp>(op))
    return result(either(Op::Max, lhs.low, rhs.low), apply(Op::Max, lhs.high, rhs.high));
  if (isa<arith::SelectOp>(op))
    return result(apply(Op::Min, lhs.low, rhs.low), apply(Op::Max, lhs.high, rhs.high));
  // Whatever the dividend is, it fits its type.
  if (std::optional<int64_t> divisor = constantValue(operands[1]);
      isa<arith::DivSIOp>(op) && divisor > 0 && !(lhs.low && lhs.high)) {
    unsigned width = widthOf(operands[0]);
    return result(apply(Op::Div, lhs.low.value_or(plan.constant(llvm::minIntN(width))), rhs.low),
                  apply(Op::Div, lhs.high.value_or(plan.constant(llvm::maxIntN(width))), rhs.low));
  }
  if (!lhs.low || !rhs.low || !lhs.high || !rhs.high)
    return {};
  if (isa<arith::AddIOp>(op))
    return result(apply(Op::Add, lhs.low, rhs.low), apply(Op::Add, lhs.high, rhs.high));
  if (isa<arith::SubIOp>(op))
    return result(apply(Op::Sub, lhs.low, rhs.high), apply(Op::Sub, lhs.high, rhs.low));

  // The rest is monotonic only where nothing is negative, which is what indices are.
  Step zero = plan.constant(0);
  range.conditions.push_back(atMost(zero, *lhs.low));
  if (isa<arith::MulIOp>(op)) {
    range.conditions.push_back(atMost(zero, *rhs.low));
    return result(apply(Op::Mul, lhs.low, rhs.low), apply(Op::Mul, lhs.high, rhs.high));
  }
  range.conditions.push_back(atMost(plan.constant(1), *rhs.low));
  if (isa<arith::DivSIOp, arith::DivUIOp>(op))
    return result(apply(Op::Div, lhs.low, rhs.high), apply(Op::Div, lhs.high, rhs.low));
  return result(zero, apply(Op::Min, lhs.high, apply(Op::Sub, rhs.high, plan.constant(1))));
}

} // namespace nereid
