#include "compiler/analysis/OnlineSoftmax.h"

#include "compiler/analysis/Floats.h"
#include "compiler/analysis/Memory.h"

#include <llvm/ADT/SetVector.h>

#include <cmath>
#include <numbers>

using namespace mlir;

namespace nereid {

bool keepsRows(Operation *op) {
  if (auto permute = dyn_cast<tile::PermuteOp>(op))
    return permute.getOrder()[0] == 0;
  if (!isa<tile::ReshapeOp, tile::BroadcastOp>(op))
    return false;
  ArrayRef<int64_t> from = tile::shapeOf(op->getOperand(0).getType());
  return !from.empty() && from[0] == tile::shapeOf(op->getResult(0).getType())[0];
}

/// What a tile repeats along its rows, or only reshapes.
static Value pastRows(Value value) {
  while (value.getDefiningOp() && keepsRows(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

static bool testsForInfinity(Operation *op) {
  return isa_and_nonnull<arith::CmpFOp>(op) &&
         std::isinf(constantFloat(op->getOperand(1)).value_or(0));
}

SmallVector<Power, 2> Power::allIn(scf::ForOp loop) {
  SmallVector<Power, 2> all;
  for (tile::MathOp op : loop.getOps<tile::MathOp>())
    if (auto difference = op->getOperand(0).getDefiningOp<arith::SubFOp>();
        difference && difference->hasOneUse() && isMath(op, {"exp", "exp2"}) && tile::isTile(op) &&
        getElementTypeOrSelf(op.getType()).isF32())
      all.push_back({op, difference});
  return all;
}

double Power::doubling() { return op.getFunction() == "exp" ? std::numbers::ln2 : 1; }

std::optional<OnlineSoftmax> OnlineSoftmax::find(scf::ForOp loop, Power weights) {
  for (Power decay : Power::allIn(loop)) {
    auto old = dyn_cast<BlockArgument>(pastRows(decay.difference.getLhs()));
    if (old && loop.getTiedLoopResult(old) && old.getOwner() == loop.getBody() &&
        decay.op != weights.op && decay.op.getFunction() == weights.op.getFunction() &&
        pastRows(decay.difference.getRhs()) == pastRows(weights.difference.getRhs()) &&
        cast<RankedTensorType>(decay.op.getType()).getNumElements() ==
            tile::shapeOf(weights.op.getType())[0])
      return OnlineSoftmax(loop, old.getArgNumber() - 1, decay, weights);
  }
  return std::nullopt;
}

StringRef OnlineSoftmax::obstacle() {
  if (!isAtLeast(maximum, loop.getRegionIterArg(number)) || !findGuard())
    return "the scores are not measured against a running maximum";
  if (!findRescaling() || !followWeights())
    return "the weights or the sums have other uses";
  if (isWhole || !castType || castType.getWidth() != 16)
    return "the weights are not rounded to 16 bits";
  return findBound() ? StringRef() : "the maximum is not known to bound the scores";
}

bool OnlineSoftmax::onlyMeasures() {
  llvm::SetVector<Value> reached;
  reached.insert(loop.getRegionIterArg(number));
  for (size_t next = 0; next < reached.size(); ++next) {
    for (OpOperand &use : reached[next].getUses()) {
      Operation *user = use.getOwner();
      if (user == decay.difference || &use == &weights.difference.getRhsMutable() ||
          &use == loop.getTiedLoopYieldedValue(loop.getRegionIterArg(number)))
        continue;
      if (!keepsRows(user) && !testsForInfinity(user) &&
          !isa<arith::MaxNumFOp, arith::MaximumFOp, arith::SelectOp>(user))
        return false;
      reached.insert(user->getResult(0));
    }
  }
  return true;
}

SmallVector<Value, 2> OnlineSoftmax::floors() {
  SmallVector<Value, 2> found, left{maximum};
  while (!left.empty()) {
    Value value = left.pop_back_val();
    Operation *op = value.getDefiningOp();
    if (value == stepPeak || value == loop.getRegionIterArg(number))
      continue;
    if (!isAtLeast(value, stepPeak) && !isAtLeast(value, loop.getRegionIterArg(number)))
      found.push_back(value);
    else if (!isa<arith::SelectOp>(op))
      llvm::append_range(left, op->getOperands());
    else // Its other side only stands in for minus infinity, from which any step moves.
      left.push_back(
          op->getOperand(op->getOperand(0).getDefiningOp<arith::CmpFOp>().getPredicate() ==
                                 arith::CmpFPredicate::OEQ
                             ? 2
                             : 1));
  }
  return found;
}

bool OnlineSoftmax::findGuard() {
  Value subtracted = pastRows(weights.difference.getRhs());
  if (subtracted == maximum)
    return true;
  guard = subtracted.getDefiningOp<arith::SelectOp>();
  auto test = guard ? guard.getCondition().getDefiningOp<arith::CmpFOp>() : nullptr;
  return test && test.getLhs() == maximum && isAtLeast(guard, maximum) &&
         llvm::all_of(guard->getOperands().drop_front(),
                      [&](Value side) { return side == maximum || constantFloat(side); });
}

bool OnlineSoftmax::findRescaling() {
  llvm::SetVector<Value> factors;
  factors.insert(decay.op);
  for (size_t next = 0; next < factors.size(); ++next) {
    for (OpOperand &use : factors[next].getUses()) {
      if (keepsRows(use.getOwner())) {
        factors.insert(use.getOwner()->getResult(0));
        continue;
      }
      auto product = dyn_cast<arith::MulFOp>(use.getOwner());
      auto sum = product ? dyn_cast<BlockArgument>(product->getOperand(1 - use.getOperandNumber()))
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
bool OnlineSoftmax::followWeights() {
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
bool OnlineSoftmax::passesOn(Operation *op) {
  if (!isa<tile::FpCastOp>(op))
    return keepsRows(op);
  auto type = cast<FloatType>(getElementTypeOrSelf(op->getResult(0)));
  if (!castType && !type.isF32())
    castType = type;
  return type.isF32() || type == castType;
}

bool OnlineSoftmax::sumsRows(Operation *op, function_ref<bool(Value)> isSum,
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
bool OnlineSoftmax::findBound() {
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

} // namespace nereid
