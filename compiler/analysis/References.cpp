#include "compiler/analysis/References.h"

#include "compiler/analysis/Floats.h"

#include <cmath>
#include <numbers>

using namespace mlir;

namespace nereid {
namespace {

/// Constants such as log 2 are rounded to float32, so they cancel no better than this.
constexpr double kTolerance = 2e-7;

double plus(double lhs, double rhs) {
  return std::isfinite(lhs) && std::abs(lhs + rhs) <= kTolerance * std::abs(lhs) ? 0 : lhs + rhs;
}

/// A reference that is `d` doublings higher makes a value `value * 2^(-d * degree) + d * shift`.
struct Effect {
  int degree = 0;
  double shift = 0;
  bool isSum = false;   ///< One of the loop's sums, which a NaN among the weights spoils.
  bool isTotal = false; ///< A sum of the weights alone. Where it is 0, the reference never lagged.
  bool failsAtNaN = false; ///< All this need not hold in a spoilt row.

  bool isNone() const { return *this == Effect(); }
  bool operator==(const Effect &other) const {
    return degree == other.degree && plus(shift, -other.shift) == 0 &&
           failsAtNaN == other.failsAtNaN;
  }
};

/// Whether a step does more to a carried value than rescale it.
bool addsWeights(Value yielded) {
  Operation *op = yielded.getDefiningOp();
  return isa<tile::ReduceOp, tile::DotOp>(op) ||
         (!isa<arith::MulFOp>(op) && llvm::any_of(op->getOperands(), addsWeights));
}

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
    bool isSum = addsWeights(softmax.loop.getYieldedValues()[number]);
    return {.degree = 1,
            .isSum = isSum,
            .isTotal = isSum &&
                       softmax.loop.getResult(number).getType() == softmax.maximum.getType() &&
                       isNonNegative(softmax.loop.getResult(number))};
  }

  void start(OnlineSoftmax &softmax) {
    effects.clear();
    castType = softmax.castType;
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
      // The type of the weights decides to which side of the maximum a reference may lie.
      if (next.loop == op && next.castType == castType && next.onlyMeasures() && !isOutlived(op) &&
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
    if (keepsRows(op))
      return effects.lookup(op->getOperand(0));
    if (auto select = dyn_cast<arith::SelectOp>(op))
      return chosen(select);
    auto anyHas = [&](bool Effect::*flag) {
      return llvm::any_of(op->getOperands(), [&](Value it) { return effects.lookup(it).*flag; });
    };
    std::optional<Effect> effect = computed(op);
    if (effect)
      effect->failsAtNaN = anyHas(&Effect::failsAtNaN) && !anyHas(&Effect::isSum);
    return effect;
  }

  std::optional<Effect> computed(Operation *op) const {
    Effect lhs = effects.lookup(op->getOperand(0));
    if (isMath(op, {"log", "log2"}) && lhs.shift == 0)
      return Effect{.shift = -lhs.degree * (isMath(op, {"log"}) ? std::numbers::ln2 : 1)};
    if (op->getNumOperands() != 2)
      return std::nullopt;
    Effect rhs = effects.lookup(op->getOperand(1));
    std::optional<double> number = constantFloat(op->getOperand(1));
    bool areScaled = lhs.shift == 0 && rhs.shift == 0, areShifted = !lhs.degree && !rhs.degree;
    if (isa<arith::CmpFOp>(op) && number && (areScaled ? *number == 0 : std::isinf(*number)))
      return Effect();
    if (isa<arith::AddFOp, arith::SubFOp>(op) && areShifted)
      return Effect{.shift = plus(lhs.shift, isa<arith::AddFOp>(op) ? rhs.shift : -rhs.shift)};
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
    Operation *source = select.getCondition().getDefiningOp();
    while (source && keepsRows(source))
      source = source->getOperand(0).getDefiningOp();
    auto test = dyn_cast_or_null<arith::CmpFOp>(source);
    if (!test || !effects.lookup(test.getLhs()).isTotal || constantFloat(test.getRhs()) != 0 ||
        !llvm::is_contained({OEQ, OGT, ONE, UNE}, test.getPredicate())) {
      if (ifTrue != ifFalse || !effects.lookup(select.getCondition()).isNone())
        return std::nullopt;
      return Effect{
          .degree = ifTrue.degree, .shift = ifTrue.shift, .failsAtNaN = ifTrue.failsAtNaN};
    }
    Effect usual = test.getPredicate() == OEQ ? ifFalse : ifTrue;
    Effect effect{.degree = usual.degree, .shift = usual.shift};
    // A spoilt row fails `total > 0` too, and there the reference did lag.
    effect.failsAtNaN = (test.getPredicate() == UNE ? ifTrue : ifFalse) != effect;
    return effect;
  }

  ArrayRef<OnlineSoftmax> all;
  DenseMap<Value, Effect> effects;
  Type castType;
};

} // namespace

bool takesAnyReference(OnlineSoftmax softmax, ArrayRef<OnlineSoftmax> all) {
  Operation *maximum = softmax.maximum.getDefiningOp();
  return softmax.onlyMeasures() &&
         ((maximum && maximum->hasAttr(tile::kReferenceAttr)) || Follower(all).cancels(softmax));
}

} // namespace nereid
