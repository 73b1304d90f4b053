// An online softmax measures its scores against their running maximum `m`, and so must rescale its
// sums in each step. Where a step has few keys or the head is wide, that is much of its work. But
// any value near the maximum serves as well. So the weights are measured against a *reference* `r`,
// which moves only when the maximum has outgrown it, and a wave in which no row's moves skips the
// rescaling. After the loop the sums are scaled to what the source would have. `m` stays exact.
//
// Take fp16 weights, and a row whose maximum goes 3, 5, 12, 13 in units of log 2. `r` goes 3, 3,
// 12, 12: the second step's weights reach 4, and only the third rescales. The sums end up halved.
//
// 1. The loop has `p = exp(x - m)` and `decay = exp(old m - m)`, where `m` is known to be no less
//    than the old one, or than `x`.
// 2. Each result of those is a carried float32 sum of the form `sum * decay + f(p)`, where `f` only
//    rounds to 16 bits, sums rows and multiplies by a matrix. Nothing else sees them.
// 3. Nothing may overflow that would not in the source. Values in fp16 are small, so there weights
//    may grow to 16. bfloat16 has the range of the sums, so there `r` goes above `m`, and weights
//    stay at most 1. It does so only if `m` is a score: under a floor all weights could vanish.
// 4. Each row has its own reference, so its bits do not depend on its neighbours.
#include "compiler/analysis/Floats.h"
#include "compiler/analysis/Memory.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>

#include <numbers>

using namespace mlir;

namespace nereid {
namespace {

/// How far the maximum may move from the reference, in units of log 2. The largest weight
/// is exact only if it moved the reference, so more would cost the rows that one key dominates.
constexpr double kLag = 4;
/// The branch and the last scaling pay only for sums of this many elements for each score, and for
/// more than a few steps.
constexpr int64_t kSumsPerScore = 8;
constexpr unsigned kFewSteps = 3;

bool keepsRows(Operation *op) {
  if (auto permute = dyn_cast<tile::PermuteOp>(op))
    return permute.getOrder()[0] == 0;
  if (!isa<tile::ReshapeOp, tile::BroadcastOp>(op))
    return false;
  ArrayRef<int64_t> from = tile::shapeOf(op->getOperand(0).getType());
  return !from.empty() && from[0] == tile::shapeOf(op->getResult(0).getType())[0];
}

/// What a tile repeats along its rows, or only reshapes.
Value pastRows(Value value) {
  while (value.getDefiningOp() && keepsRows(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// `exp(lhs - rhs)`, in either base.
struct Power {
  tile::MathOp op;
  arith::SubFOp difference;

  static SmallVector<Power, 2> allIn(scf::ForOp loop) {
    SmallVector<Power, 2> all;
    for (tile::MathOp op : loop.getOps<tile::MathOp>())
      if (auto difference = op->getOperand(0).getDefiningOp<arith::SubFOp>();
          difference && difference->hasOneUse() && isMath(op, {"exp", "exp2"}) &&
          tile::isTile(op) && getElementTypeOrSelf(op.getType()).isF32())
        all.push_back({op, difference});
    return all;
  }
};

class Softmax {
public:
  Softmax(scf::ForOp loop, unsigned number, Power decay, Power weights)
      : loop(loop), number(number), decay(decay), weights(weights),
        maximum(loop.getYieldedValues()[number]) {}

  static std::optional<Softmax> find(scf::ForOp loop, Power weights) {
    for (Power decay : Power::allIn(loop)) {
      auto old = dyn_cast<BlockArgument>(pastRows(decay.difference.getLhs()));
      if (old && loop.getTiedLoopResult(old) && old.getOwner() == loop.getBody() &&
          decay.op != weights.op && decay.op.getFunction() == weights.op.getFunction() &&
          pastRows(decay.difference.getRhs()) == pastRows(weights.difference.getRhs()) &&
          cast<RankedTensorType>(decay.op.getType()).getNumElements() ==
              tile::shapeOf(weights.op.getType())[0])
        return Softmax(loop, old.getArgNumber() - 1, decay, weights);
    }
    return std::nullopt;
  }

  /// Why the reference cannot lag, or nothing.
  StringRef obstacle() {
    if (!isAtLeast(maximum, loop.getRegionIterArg(number)) || !findGuard())
      return "the scores are not measured against a running maximum";
    if (!findRescaling() || !followWeights())
      return "the weights or the sums have other uses";
    if (isWhole || !castType || !(castType.isF16() || castType.isBF16()))
      return "the weights are not rounded to 16 bits";
    return findBound() ? StringRef() : "the maximum is not known to bound the scores";
  }

  void rewrite() {
    ImplicitLocOpBuilder at(weights.op.getLoc(), loop.getOperation());
    loop = addCarried(loop, loop.getInitArgs()[number]);
    Value old = loop.getRegionIterArgs().back();
    auto rows = [&](double value) {
      return splatAs(at, arith::ConstantOp::create(at, at.getF32FloatAttr(value)), old.getType());
    };
    double room = kLag * (weights.op.getFunction() == "exp" ? std::numbers::ln2 : 1);
    at.setInsertionPointAfterValue(guard ? guard : maximum);
    Value limit = rows(isAbove() ? 0 : room);
    if (scale && !isAbove())
      limit = arith::SelectOp::create(
          at, arith::CmpFOp::create(at, Predicate::OGT, splatAs(at, scale, old.getType()), rows(0)),
          limit, rows(0));
    Value moves =
        arith::CmpFOp::create(at, Predicate::UGT, arith::SubFOp::create(at, maximum, old), limit);
    Value target = maximum;
    if (isAbove()) {
      Value isScore = arith::CmpFOp::create(at, Predicate::OEQ, maximum,
                                            reshapeTo(at, stepPeak, tile::shapeOf(old.getType())));
      target = arith::SelectOp::create(at, isScore, arith::AddFOp::create(at, maximum, rows(room)),
                                       maximum);
    }
    Value raised = arith::MaximumFOp::create(at, old, target);
    Value reference = arith::SelectOp::create(at, moves, raised, old);
    Value factor = arith::SelectOp::create(
        at, moves, power(at, arith::SubFOp::create(at, old, guarded(at, raised))), rows(1));
    Value subtracted = spread(at, guarded(at, reference), weights.op.getType());
    weights.difference->setOperand(1, subtracted);
    for (auto [sum, product] : rescalings) {
      at.setInsertionPoint(product);
      Value before = loop.getRegionIterArg(sum);
      product->setOperands({before, spread(at, factor, before.getType())});
      if (indexBits(before.getType()) > indexBits(old.getType()))
        for (StringRef mark : {tile::kRareAttr, tile::kRoundedAttr})
          product->setAttr(mark, at.getUnitAttr());
    }
    Operation *yield = loop.getBody()->getTerminator();
    yield->setOperand(yield->getNumOperands() - 1, reference);

    at.setInsertionPointAfter(loop);
    Value last = loop.getResults().back(), peak = loop.getResult(number);
    factor = arith::SelectOp::create(at, arith::CmpFOp::create(at, Predicate::UEQ, last, peak),
                                     rows(1), power(at, arith::SubFOp::create(at, last, peak)));
    for (unsigned sum : llvm::make_first_range(rescalings)) {
      Value lagging = loop.getResult(sum);
      auto whole = arith::MulFOp::create(at, lagging, spread(at, factor, lagging.getType()));
      lagging.replaceAllUsesExcept(whole, whole);
    }
  }

private:
  using Predicate = arith::CmpFPredicate;

  bool isAbove() const { return castType.isBF16(); }

  /// The loop may subtract `where(m == -inf, constant, m)`, and still carry `m`.
  bool findGuard() {
    Value subtracted = pastRows(weights.difference.getRhs());
    if (subtracted == maximum)
      return true;
    guard = subtracted.getDefiningOp<arith::SelectOp>();
    auto test = guard ? guard.getCondition().getDefiningOp<arith::CmpFOp>() : nullptr;
    return test && test.getLhs() == maximum && isAtLeast(guard, maximum) &&
           llvm::all_of(guard->getOperands().drop_front(),
                        [&](Value side) { return side == maximum || constantFloat(side); });
  }

  Value guarded(OpBuilder &builder, Value value) {
    if (!guard)
      return value;
    IRMapping mapping;
    mapping.map(maximum, value);
    builder.clone(*guard.getCondition().getDefiningOp(), mapping);
    return builder.clone(*guard, mapping)->getResult(0);
  }

  bool findRescaling() {
    llvm::SetVector<Value> factors;
    factors.insert(decay.op);
    for (size_t next = 0; next < factors.size(); ++next) {
      for (OpOperand &use : factors[next].getUses()) {
        if (keepsRows(use.getOwner())) {
          factors.insert(use.getOwner()->getResult(0));
          continue;
        }
        auto product = dyn_cast<arith::MulFOp>(use.getOwner());
        auto sum = product
                       ? dyn_cast<BlockArgument>(product->getOperand(1 - use.getOperandNumber()))
                       : nullptr;
        if (!sum || sum.getOwner() != loop.getBody() || product->getBlock() != loop.getBody() ||
            !sum.hasOneUse())
          return false;
        rescalings[sum.getArgNumber() - 1] = product;
      }
    }
    return true;
  }

  /// Finds all that is in proportion to the weights, which must end in just the sums.
  bool followWeights() {
    DenseSet<Value> unsummed{weights.op}, sums;
    for (arith::MulFOp product : llvm::make_second_range(rescalings))
      sums.insert(product);
    for (Operation &op : loop.getBody()->without_terminator()) {
      auto isSum = [&](Value value) { return sums.contains(value); };
      auto isWeight = [&](Value value) { return unsummed.contains(value); };
      auto reads = [&](Operation *inner) {
        return llvm::any_of(inner->getOperands(), isSum) ||
               llvm::any_of(inner->getOperands(), isWeight);
      };
      if (llvm::none_of(collectOps<Operation *>(&op), reads))
        continue;
      if (op.getNumResults() != 1 || !reads(&op))
        return false;
      Value first = op.getOperand(0), result = op.getResult(0);
      bool isWide = getElementTypeOrSelf(result).isF32();
      if (isWeight(first) && passesOn(&op)) {
        unsummed.insert(result);
        continue;
      }
      bool adds = isa<arith::AddFOp>(op) || keepsRows(&op)
                      ? llvm::all_of(op.getOperands(), isSum)
                      : isWeight(first) && sumsRows(&op, isSum, isWeight);
      if (!adds || !isWide)
        return false;
      sums.insert(result);
    }
    return llvm::all_of(llvm::enumerate(loop.getYieldedValues()), [&](auto each) {
      return !unsummed.contains(each.value()) &&
             sums.contains(each.value()) == rescalings.contains(each.index());
    });
  }

  /// A cast must be to the one narrow type, or back.
  bool passesOn(Operation *op) {
    if (!isa<tile::FpCastOp>(op))
      return keepsRows(op);
    Type type = getElementTypeOrSelf(op->getResult(0));
    if (!castType && !type.isF32())
      castType = type;
    return type.isF32() || type == castType;
  }

  bool sumsRows(Operation *op, function_ref<bool(Value)> isSum,
                function_ref<bool(Value)> isWeight) {
    if (auto reduce = dyn_cast<tile::ReduceOp>(op))
      return reduce.getAxis() > 0 && isa_and_nonnull<arith::AddFOp>(simpleCombiner(reduce));
    auto dot = dyn_cast<tile::DotOp>(op);
    isWhole |= dot && getElementTypeOrSelf(dot.getLhs()).isF32();
    return dot && dot->getNumOperands() == 3 && dot.getType().getRank() == 2 &&
           !isSum(dot.getRhs()) && !isWeight(dot.getRhs()) &&
           (isSum(dot.getAccumulator()) || isZeroFill(dot.getAccumulator()));
  }

  /// `m` is at least `max(x)`. For `x = s * c` it may be at least `max(s) * c` instead, which
  /// bounds `x` if `c` turns out positive.
  bool findBound() {
    Value x = weights.difference.getLhs();
    auto isPeakOf = [](Value peak, Value tile) {
      auto reduce = pastRows(peak).getDefiningOp<tile::ReduceOp>();
      return reduce && reduce.getAxis() == 1 && reduce.getInputs()[0] == tile &&
             isa_and_nonnull<arith::MaxNumFOp, arith::MaximumFOp>(simpleCombiner(reduce));
    };
    auto scaled = x.getDefiningOp<arith::MulFOp>();
    for (Operation &op : *loop.getBody()) {
      if (op.getNumResults() != 1 || !isAtLeast(maximum, op.getResult(0)))
        continue;
      stepPeak = op.getResult(0);
      if (isPeakOf(stepPeak, x))
        return true;
      if (scaled && isa<arith::MulFOp>(op) && isPeakOf(op.getOperand(0), scaled.getLhs()) &&
          splatSource(op.getOperand(1)) &&
          splatSource(op.getOperand(1)) == splatSource(scaled.getRhs()) &&
          loop.isDefinedOutsideOfLoop(splatSource(scaled.getRhs()))) {
        scale = splatSource(scaled.getRhs());
        return true;
      }
    }
    return false;
  }

  Value power(ImplicitLocOpBuilder &at, Value exponent) {
    return tile::MathOp::create(at, exponent.getType(), weights.op.getFunction(), exponent);
  }

  /// One value for each row, repeated to the shape of `like`.
  static Value spread(ImplicitLocOpBuilder &at, Value rows, Type like) {
    ArrayRef<int64_t> shape = tile::shapeOf(like);
    SmallVector<int64_t> column(shape.size(), 1);
    column[0] = shape[0];
    rows = reshapeTo(at, rows, column);
    return shape == ArrayRef(column)
               ? rows
               : tile::BroadcastOp::create(at, cast<RankedTensorType>(rows.getType()).clone(shape),
                                           rows);
  }

  scf::ForOp loop;
  unsigned number; ///< Of the carried maximum.
  Power decay, weights;
  Value maximum, stepPeak;
  arith::SelectOp guard;
  Value scale; ///< The bound holds only if this is positive.
  llvm::MapVector<unsigned, arith::MulFOp> rescalings; ///< By the number of the carried sum.
  Type castType;                                       ///< What the weights are rounded to.
  bool isWhole = false;                                ///< A product takes them in float32.
};

} // namespace

bool lagMaxima(tile::KernelOp kernel, KernelContext &context) {
  if (!context.options.reassociate || !context.target().has(WarpGroups))
    return false;
  bool changed = false;
  for (scf::ForOp loop : loopsOf(kernel)) {
    int64_t widest = 0;
    for (tile::DotOp dot : loop.getOps<tile::DotOp>())
      widest = std::max(widest, dot.getType().getShape().back());
    if (widest == 0 || fewIterations(loop, kFewSteps))
      continue;
    for (Power weights : Power::allIn(loop)) {
      ArrayRef<int64_t> shape = tile::shapeOf(weights.op.getType());
      if (shape.size() != 2 || shape[1] * kSumsPerScore > widest)
        continue;
      std::optional<Softmax> softmax = Softmax::find(loop, weights);
      if (!softmax)
        continue;
      if (StringRef obstacle = softmax->obstacle(); !obstacle.empty()) {
        context.missed(weights.op, "every step of the softmax rescales its sums: " + obstacle);
        continue;
      }
      context.applied(weights.op, "the softmax rescales only when a maximum has grown by much");
      softmax->rewrite();
      changed = true;
      break;
    }
  }
  if (changed)
    removeDeadOps(kernel);
  return changed;
}

} // namespace nereid
