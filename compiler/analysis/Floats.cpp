#include "compiler/analysis/Floats.h"

#include <llvm/ADT/SetVector.h>
#include <mlir/IR/Matchers.h>

using namespace mlir;

namespace nereid {
namespace {

constexpr unsigned kMaxDepth = 8;

Value pastRelabelling(Value value) {
  while (isa_and_nonnull<wave::ConvertOp, tile::SplatOp, tile::BroadcastOp, tile::ReshapeOp>(
      value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

Value pastConversions(Value value) {
  while (auto convert = value.getDefiningOp<wave::ConvertOp>())
    value = convert.getSource();
  return value;
}

/// The values among which a select, a branch or a loop chooses.
SmallVector<Value, 2> choicesOf(Value value) {
  if (auto select = value.getDefiningOp<arith::SelectOp>())
    return {select.getTrueValue(), select.getFalseValue()};
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    auto loop = dyn_cast<scf::ForOp>(argument.getOwner()->getParentOp());
    return loop ? SmallVector<Value, 2>{loop.getTiedLoopResult(argument)} : SmallVector<Value, 2>();
  }
  unsigned number = cast<OpResult>(value).getResultNumber();
  if (auto loop = value.getDefiningOp<scf::ForOp>())
    return {loop.getInitArgs()[number], loop.getYieldedValues()[number]};
  if (auto branch = value.getDefiningOp<scf::IfOp>())
    return {branch.thenYield().getOperand(number), branch.elseYield().getOperand(number)};
  return {};
}

bool isSum(Operation *op) {
  auto reduce = dyn_cast_or_null<tile::ReduceOp>(op);
  return reduce && llvm::all_of(reduce.getBody()->without_terminator(), [&](Operation &inner) {
           return isa<arith::AddFOp>(inner) &&
                  llvm::equal(inner.getOperands(), reduce.getBody()->getArguments());
         });
}

} // namespace

std::optional<double> constantFloat(Value value) {
  while (isa_and_nonnull<tile::SplatOp, wave::ConvertOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  APFloat number(0.0);
  if (!matchPattern(value, m_ConstantFloat(&number)))
    return std::nullopt;
  return number.convertToDouble();
}

bool isMath(Operation *op, std::initializer_list<StringRef> functions) {
  auto math = dyn_cast_or_null<tile::MathOp>(op);
  return math && llvm::is_contained(functions, math.getFunction());
}

/// A carried value is followed round its loop, which is a proof by induction.
bool isNonNegative(Value value) {
  llvm::SmallSetVector<Value, 16> needed;
  needed.insert(value);
  for (size_t next = 0; next < needed.size(); ++next) {
    value = pastRelabelling(needed[next]);
    Operation *op = value.getDefiningOp();
    if (constantFloat(value) >= 0 || isMath(op, {"exp", "exp2", "abs", "sqrt"}) ||
        (isa_and_nonnull<arith::MulFOp>(op) && op->getOperand(0) == op->getOperand(1)))
      continue;
    SmallVector<Value, 2> sources = choicesOf(value);
    if (isa_and_nonnull<arith::AddFOp, arith::MulFOp, tile::FpCastOp, wave::PartialSumOp>(op) ||
        isSum(op))
      sources = op->getOperands();
    if (sources.empty())
      return false;
    needed.insert_range(sources);
  }
  return true;
}

bool isAtLeast(Value high, Value low, unsigned depth) {
  high = pastConversions(high);
  Operation *op = high.getDefiningOp();
  if (high == pastConversions(low) || !op || depth == kMaxDepth)
    return high == pastConversions(low);
  auto holds = [&](Value source) { return isAtLeast(source, low, depth + 1); };
  if (isa<arith::MaxNumFOp, arith::MaximumFOp>(op))
    return llvm::any_of(op->getOperands(), holds);
  auto test = isa<arith::SelectOp>(op) ? op->getOperand(0).getDefiningOp<arith::CmpFOp>() : nullptr;
  if (!test || constantFloat(test.getRhs()) != -std::numeric_limits<double>::infinity())
    return false;
  using enum arith::CmpFPredicate;
  bool keepsWhere = llvm::is_contained({OGT, ONE, UNE}, test.getPredicate());
  return (keepsWhere || test.getPredicate() == OEQ) && holds(test.getLhs()) &&
         holds(op->getOperand(keepsWhere ? 1 : 2));
}

bool isFraction(Value value, unsigned depth) {
  value = pastRelabelling(value);
  if (std::optional<double> number = constantFloat(value))
    return *number >= 0 && *number <= 1;
  if (isMath(value.getDefiningOp(), {"exp", "exp2"})) {
    Value exponent = value.getDefiningOp()->getOperand(0);
    if (auto scaled = exponent.getDefiningOp<arith::MulFOp>();
        scaled && isNonNegative(scaled.getRhs()))
      exponent = scaled.getLhs();
    auto difference = exponent.getDefiningOp<arith::SubFOp>();
    return difference && isAtLeast(difference.getRhs(), difference.getLhs());
  }
  SmallVector<Value, 2> sources = choicesOf(value);
  return !sources.empty() && depth < kMaxDepth &&
         llvm::all_of(sources, [&](Value source) { return isFraction(source, depth + 1); });
}

} // namespace nereid
