#include "compiler/analysis/References.h"

#include "compiler/analysis/Floats.h"

#include <cmath>
#include <numbers>

using namespace mlir;

namespace nereid {
namespace {

/// Constants such as log 2 are rounded to float32, so they cancel no better than this.
constexpr double kTolerance = 2e-7;

/// A reference that is `d` doublings higher makes a value `value * 2^(-d * degree) + d * shift`.
struct Effect {
  int degree = 0;
  double shift = 0;
  bool isTotal = false; ///< A sum of the weights alone. Where it is 0, the reference never lagged.

  bool isNone() const { return *this == Effect(); }
  bool operator==(const Effect &other) const {
    return degree == other.degree && std::abs(shift - other.shift) <= kTolerance;
  }
};

class Follower {
public:
  explicit Follower(ArrayRef<OnlineSoftmax> all) : all(all) {}

  bool cancels(OnlineSoftmax first) {
    start(first);
    for (Operation *op = first.loop->getNextNode(); op; op = op->getNextNode()) {
      if (isAffectedInside(op))
        return false;
      if (!isAffected(op) || continues(op))
        continue;
      std::optional<Effect> effect = effectOf(op);
      if (!effect)
        return false;
      effects[op->getResult(0)] = *effect;
    }
    return true;
  }

private:
  bool isAffected(Operation *op) const {
    return llvm::any_of(op->getOperands(), [&](Value it) { return !effects.lookup(it).isNone(); });
  }

  bool isAffectedInside(Operation *op) const {
    bool found = false;
    op->walk([&](Operation *inner) { found |= inner != op && isAffected(inner); });
    return found;
  }

  static Effect wanted(OnlineSoftmax &softmax, unsigned number) {
    if (number == softmax.number)
      return {.shift = softmax.weights.doubling()};
    if (!softmax.rescalings.contains(number))
      return {};
    return {.degree = 1,
            .isTotal = softmax.loop.getResult(number).getType() == softmax.maximum.getType() &&
                       isNonNegative(softmax.loop.getResult(number))};
  }

  void start(OnlineSoftmax &softmax) {
    for (OpResult result : softmax.loop.getResults())
      effects[result] = wanted(softmax, result.getResultNumber());
  }

  /// A later loop lags by another amount, which would not cancel with anything from before it.
  bool isOutlived(Operation *loop) const {
    return llvm::any_of(llvm::make_range(std::next(loop->getIterator()), loop->getBlock()->end()),
                        [&](Operation &op) { return isAffected(&op) || isAffectedInside(&op); });
  }

  bool continues(Operation *op) {
    for (OnlineSoftmax next : all) {
      if (next.loop == op && next.onlyMeasures() && !isOutlived(op) &&
          llvm::all_of(llvm::enumerate(next.loop.getInitArgs()), [&](auto each) {
            return effects.lookup(each.value()) == wanted(next, each.index());
          })) {
        start(next);
        return true;
      }
    }
    return false;
  }

  std::optional<Effect> effectOf(Operation *op) const {
    if (op->getNumOperands() == 0)
      return std::nullopt;
    Effect lhs = effects.lookup(op->getOperand(0));
    if (keepsRows(op))
      return lhs;
    if (isMath(op, {"log", "log2"}) && lhs.shift == 0)
      return Effect{.shift = -lhs.degree * (isMath(op, {"log"}) ? std::numbers::ln2 : 1)};
    if (auto select = dyn_cast<arith::SelectOp>(op))
      return chosen(select);
    if (op->getNumOperands() != 2)
      return std::nullopt;
    Effect rhs = effects.lookup(op->getOperand(1));
    std::optional<double> number = constantFloat(op->getOperand(1));
    bool areScaled = lhs.shift == 0 && rhs.shift == 0, areShifted = !lhs.degree && !rhs.degree;
    if (isa<arith::CmpFOp>(op) && number && (areScaled ? *number == 0 : std::isinf(*number)))
      return Effect();
    if (isa<arith::AddFOp, arith::SubFOp>(op) && areShifted)
      return Effect{.shift = lhs.shift + (isa<arith::AddFOp>(op) ? rhs.shift : -rhs.shift)};
    if (!isa<arith::MulFOp, arith::DivFOp>(op))
      return std::nullopt;
    bool divides = isa<arith::DivFOp>(op);
    if (areShifted && number)
      return Effect{.shift = divides ? lhs.shift / *number : lhs.shift * *number};
    // Any other factor on a sum could overflow it, where the source's would not.
    int degree = lhs.degree + (divides ? -rhs.degree : rhs.degree);
    if (areScaled && (degree == 0 || (divides && constantFloat(op->getOperand(0)) == 1)))
      return Effect{.degree = degree};
    return std::nullopt;
  }

  /// Both sides must agree, except in the rows that saw nothing.
  std::optional<Effect> chosen(arith::SelectOp select) const {
    using enum arith::CmpFPredicate;
    Effect ifTrue = effects.lookup(select.getTrueValue());
    Effect ifFalse = effects.lookup(select.getFalseValue());
    if (ifTrue == ifFalse)
      return Effect{ifTrue.degree, ifTrue.shift};
    Operation *source = select.getCondition().getDefiningOp();
    while (source && keepsRows(source))
      source = source->getOperand(0).getDefiningOp();
    auto test = dyn_cast_or_null<arith::CmpFOp>(source);
    if (!test || !effects.lookup(test.getLhs()).isTotal || constantFloat(test.getRhs()) != 0 ||
        !llvm::is_contained({OEQ, OGT, ONE, UNE}, test.getPredicate()))
      return std::nullopt;
    Effect usual = test.getPredicate() == OEQ ? ifFalse : ifTrue;
    return Effect{usual.degree, usual.shift};
  }

  ArrayRef<OnlineSoftmax> all;
  DenseMap<Value, Effect> effects;
};

} // namespace

bool takesAnyReference(OnlineSoftmax softmax, ArrayRef<OnlineSoftmax> all) {
  Operation *maximum = softmax.maximum.getDefiningOp();
  return softmax.onlyMeasures() &&
         ((maximum && maximum->hasAttr(tile::kReferenceAttr)) || Follower(all).cancels(softmax));
}

} // namespace nereid
