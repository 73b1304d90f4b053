// An online softmax measures its scores against their running maximum `m`, and so must find that
// and rescale its sums in each step. But any value near the maximum serves as well. So the weights
// are measured against a *reference* `r`, which moves only when the scores have outgrown it.
//
// Take fp16 weights, a lag of 4, and a row whose maximum goes 3, 5, 12, 13 in units of log 2. `r`
// goes 3, 3, 12, 12: the second step's weights reach 4, and only the third rescales.
//
// Where the sums are wide, a wave in which no row's reference moves skips the rescaling. `m` stays
// exact, and after the loop the sums are scaled to what the source would have. Otherwise, if no
// result depends on the reference (`References.h`), `r` replaces `m`, and `speculate-softmax` can
// skip the maximum too.
//
// 1. The loop is an `OnlineSoftmax`.
// 2. Nothing may overflow that would not in the source. Values in fp16 are small, so there weights
//    may grow. bfloat16 has the range of the sums, so there `r` goes above `m`, and weights stay at
//    most 1. It does so only if `m` is a score: under a floor all weights could vanish.
// 3. A reference lags behind scores only. Under a floor the source's weights may vanish on purpose.
// 4. Each row has its own reference, so its bits do not depend on its neighbours.
#include "compiler/analysis/References.h"
#include "compiler/layout/Product.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"

#include <cmath>

using namespace mlir;

namespace nereid {
namespace {

/// How far the maximum may move from the reference, in units of log 2. The largest weight is exact
/// only if it moved the reference, so more would cost the rows that one key dominates. A speculated
/// step needs room for a thread's whole sum of weights, in a row that started low.
constexpr double kLag = 4, kSpeculatedLag = 12;
/// Skipping the rescaling pays only for sums of this many elements for each score, and speculating
/// only for steps of this many keys. Neither does for few steps.
constexpr int64_t kSumsPerScore = 8, kSpeculatedKeys = 64;
constexpr unsigned kFewSteps = 3;

class Lag : OnlineSoftmax {
public:
  Lag(const OnlineSoftmax &found, bool keepsMaximum)
      : OnlineSoftmax(found), keepsMaximum(keepsMaximum),
        at(weights.op.getLoc(), loop.getOperation()) {}

  void run() {
    if (keepsMaximum)
      loop = addCarried(loop, loop.getInitArgs()[number]);
    unsigned carried = keepsMaximum ? loop.getNumResults() - 1 : number;
    Value old = loop.getRegionIterArg(carried);
    at.setInsertionPointAfterValue(guard ? guard : maximum);
    Value peak = reshapeTo(at, stepPeak, tile::shapeOf(old.getType()));
    Value moves = outgrows(keepsMaximum ? maximum : peak, old), target = maximum;
    if (isAbove())
      target = arith::SelectOp::create(at, arith::CmpFOp::create(at, Predicate::OEQ, maximum, peak),
                                       arith::AddFOp::create(at, maximum, rows(room())), maximum);
    Value raised = arith::MaximumFOp::create(at, old, target);
    Value reference = arith::SelectOp::create(at, moves, raised, old);
    Value factor = arith::SelectOp::create(
        at, moves, power(arith::SubFOp::create(at, old, guarded(raised))), rows(1));
    weights.difference->setOperand(1, spread(guarded(reference), weights.op.getType()));
    for (auto [sum, product] : rescalings) {
      at.setInsertionPoint(product);
      Value before = loop.getRegionIterArg(sum);
      product->setOperands({before, spread(factor, before.getType())});
      if (keepsMaximum && indexBits(before.getType()) > indexBits(old.getType()))
        for (StringRef mark : {tile::kRareAttr, tile::kRoundedAttr})
          product->setAttr(mark, at.getUnitAttr());
    }
    loop.getBody()->getTerminator()->setOperand(carried, reference);
    if (keepsMaximum)
      restoreSums();
  }

private:
  using Predicate = arith::CmpFPredicate;

  bool isAbove() const { return castType.isBF16(); }
  double room() { return (keepsMaximum ? kLag : kSpeculatedLag) * weights.doubling(); }

  Value outgrows(Value peak, Value old) {
    Value moves = arith::CmpFOp::create(at, Predicate::UGT, arith::SubFOp::create(at, peak, old),
                                        rows(isAbove() ? 0 : room()));
    auto orIf = [&](Predicate predicate, Value lhs, Value rhs) {
      moves = arith::OrIOp::create(at, moves, arith::CmpFOp::create(at, predicate, lhs, rhs));
    };
    if (!keepsMaximum) {
      moves.getDefiningOp()->setAttr(tile::kLagAttr, at.getUnitAttr());
      weights.op->setAttr(tile::kLargestAttr,
                          at.getF64FloatAttr(isAbove() ? 1 : std::exp2(kSpeculatedLag)));
      for (Value floor : floors())
        orIf(Predicate::UGT, floor, old);
    }
    if (scale && !isAbove())
      orIf(Predicate::ULE, splatAs(at, scale, old.getType()), rows(0));
    return moves;
  }

  void restoreSums() {
    at.setInsertionPointAfter(loop);
    Value last = loop.getResults().back(), peak = loop.getResult(number);
    Value factor =
        arith::SelectOp::create(at, arith::CmpFOp::create(at, Predicate::UEQ, last, peak), rows(1),
                                power(arith::SubFOp::create(at, last, peak)));
    for (unsigned sum : llvm::make_first_range(rescalings)) {
      Value lagging = loop.getResult(sum);
      auto whole = arith::MulFOp::create(at, lagging, spread(factor, lagging.getType()));
      lagging.replaceAllUsesExcept(whole, whole);
    }
  }

  Value guarded(Value value) {
    if (!guard)
      return value;
    IRMapping mapping;
    mapping.map(maximum, value);
    at.clone(*guard.getCondition().getDefiningOp(), mapping);
    return at.clone(*guard, mapping)->getResult(0);
  }

  Value rows(double value) {
    return splatAs(at, arith::ConstantOp::create(at, at.getF32FloatAttr(value)), maximum.getType());
  }

  Value power(Value exponent) {
    return tile::MathOp::create(at, exponent.getType(), weights.op.getFunction(), exponent);
  }

  /// One value for each row, repeated to the shape of `like`.
  Value spread(Value values, Type like) {
    ArrayRef<int64_t> shape = tile::shapeOf(like);
    SmallVector<int64_t> column(shape.size(), 1);
    column[0] = shape[0];
    values = reshapeTo(at, values, column);
    if (shape == ArrayRef(column))
      return values;
    return tile::BroadcastOp::create(at, cast<RankedTensorType>(values.getType()).clone(shape),
                                     values);
  }

  bool keepsMaximum;
  ImplicitLocOpBuilder at;
};

bool hasWideSums(scf::ForOp loop, Power weights) {
  return llvm::any_of(loop.getOps<tile::DotOp>(), [&](tile::DotOp dot) {
    return tile::shapeOf(weights.op.getType())[1] * kSumsPerScore <=
           dot.getType().getShape().back();
  });
}

bool fillsWarpGroup(Power weights) {
  ArrayRef<int64_t> shape = tile::shapeOf(weights.op.getType());
  return shape[0] >= WarpGroup::kRows && shape[1] >= kSpeculatedKeys;
}

/// At most one for each loop.
SmallVector<OnlineSoftmax, 2> softmaxesOf(tile::KernelOp kernel, KernelContext &context) {
  SmallVector<OnlineSoftmax, 2> all;
  for (scf::ForOp loop : loopsOf(kernel)) {
    if (loop.getOps<tile::DotOp>().empty())
      continue;
    for (Power weights : Power::allIn(loop)) {
      std::optional<OnlineSoftmax> softmax = tile::shapeOf(weights.op.getType()).size() == 2
                                                 ? OnlineSoftmax::find(loop, weights)
                                                 : std::nullopt;
      if (!softmax)
        continue;
      StringRef obstacle = softmax->obstacle();
      if (obstacle.empty()) {
        all.push_back(*softmax);
        break;
      }
      if (hasWideSums(loop, weights) || fillsWarpGroup(weights))
        context.missed(weights.op, "every step of the softmax rescales its sums: " + obstacle);
    }
  }
  return all;
}

} // namespace

bool lagMaxima(tile::KernelOp kernel, KernelContext &context) {
  if (!context.options.reassociate || !context.target().has(WarpGroups))
    return false;
  SmallVector<OnlineSoftmax, 2> all = softmaxesOf(kernel, context);
  SmallVector<std::pair<OnlineSoftmax *, bool>> chosen;
  for (OnlineSoftmax &softmax : all) {
    bool isWide = hasWideSums(softmax.loop, softmax.weights);
    if (fewIterations(softmax.loop, kFewSteps) || !(isWide || fillsWarpGroup(softmax.weights)))
      continue;
    if (isWide || takesAnyReference(softmax, all))
      chosen.emplace_back(&softmax, isWide);
    else
      context.missed(softmax.weights.op, "every step of the softmax rescales its sums: a result "
                                         "depends on the true maximum");
  }
  for (auto [softmax, isWide] : chosen) {
    context.applied(softmax->weights.op,
                    "the softmax rescales only when a maximum has grown by much");
    Lag(*softmax, isWide).run();
  }
  if (!chosen.empty())
    removeDeadOps(kernel);
  return !chosen.empty();
}

} // namespace nereid
