// In `total = total * decay + sum(p)`, the sum need not cross threads on every iteration: each
// thread can run the recurrence on its own part, and the parts meet once, after the loop.
//
// 1. From the carried value to the yield there is one chain of multiplications and additions, and
//    nothing else uses any link of it.
// 2. Each addend is a sum used nowhere else. Each factor is independent of the chain, and provably
//    from 0 to 1: a larger one could overflow a part, and an infinite one make NaN of an empty
//    part.
// 3. No part may overflow where the total would not. So either nothing is negative, or the parts
//    are kept in a type whose range no number of iterations can exhaust.
// 4. Float rewrites are allowed, since this changes the order of the additions.
#include "compiler/analysis/Floats.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"

using namespace mlir;

namespace nereid {
namespace {

struct Link {
  Operation *op;
  Value other;
};

struct Recurrence {
  SmallVector<Link> links;
  RankedTensorType parts; ///< Like the summed tile, with one element a thread along the axis.
  unsigned axis = 0;
};

/// The type for the parts by rule 3, or null if the chip has none that is fast.
Type safeElement(Value init, const Recurrence &found, const Target &target) {
  Type own = found.parts.getElementType();
  Builder builder(own.getContext());
  bool onlyGrows = isNonNegative(init) && llvm::all_of(found.links, [](const Link &link) {
                     return isa<arith::MulFOp>(link.op) ||
                            isNonNegative(link.other.getDefiningOp()->getOperand(0));
                   });
  if (onlyGrows || own.isF16())
    return own.isF64() ? own : builder.getF32Type();
  return !own.isF64() && target.has(FastDoubles) ? builder.getF64Type() : Type();
}

Value castTo(OpBuilder &builder, Value value, Type element) {
  Type type = tile::withElement(value.getType(), element);
  return type == value.getType() ? value
                                 : tile::FpCastOp::create(builder, value.getLoc(), type, value);
}

RankedTensorType partsOf(tile::ReduceOp sum) {
  auto type = cast<RankedTensorType>(sum.getInputs()[0].getType());
  Layout layout = Layout::of(type);
  uint32_t own = dimensionMask(type.getShape(), sum.getAxis()) & layout.registerMask();
  unsigned dropped = llvm::popcount(own);
  SmallVector<int64_t> shape(type.getShape());
  shape[sum.getAxis()] >>= dropped;
  return layout.map(dropping(layout.bits, own), layout.bits - dropped).apply(type.clone(shape));
}

std::optional<Recurrence> matchRecurrence(scf::ForOp loop, unsigned index) {
  Recurrence found;
  Value value = loop.getRegionIterArg(index);
  while (value.hasOneUse() && isa<arith::AddFOp, arith::MulFOp>(*value.user_begin())) {
    OpOperand &use = *value.use_begin();
    Operation *op = use.getOwner();
    Value other = op->getOperand(1 - use.getOperandNumber());
    if (op->getParentOp() != loop)
      return std::nullopt;
    if (isa<arith::AddFOp>(op)) {
      auto sum = other.getDefiningOp<tile::ReduceOp>();
      if (!sum || !sum->hasOneUse() || !isa_and_nonnull<arith::AddFOp>(simpleCombiner(sum)) ||
          (found.parts && (found.parts != partsOf(sum) || found.axis != sum.getAxis())))
        return std::nullopt;
      found.parts = partsOf(sum);
      found.axis = sum.getAxis();
    }
    found.links.push_back({op, other});
    value = op->getResult(0);
  }
  if (!found.parts || found.parts.getDimSize(found.axis) == 1 || !value.hasOneUse() ||
      value != loop.getYieldedValues()[index])
    return std::nullopt;
  return found;
}

/// Repeats a value of the sum's shape for every part.
Value widen(OpBuilder &builder, Value value, const Recurrence &found) {
  value = castTo(builder, value, found.parts.getElementType());
  if (!tile::isTile(value))
    return splatAs(builder, value, found.parts);
  SmallVector<int64_t> shape(found.parts.getShape());
  shape[found.axis] = 1;
  return tile::BroadcastOp::create(builder, value.getLoc(), found.parts,
                                   reshapeTo(builder, value, shape));
}

/// The first part starts from the initial value, and the others from zero.
Value initialParts(OpBuilder &builder, Value init, const Recurrence &found) {
  Location where = init.getLoc();
  Type i32 = builder.getI32Type();
  int64_t count = found.parts.getDimSize(found.axis);
  SmallVector<int64_t> shape(found.parts.getRank(), 1);
  shape[found.axis] = count;
  auto zero = [&](Type type) {
    return splatAs(
        builder,
        arith::ConstantOp::create(builder, where, builder.getZeroAttr(getElementTypeOrSelf(type))),
        type);
  };
  Value part = tile::IotaOp::create(builder, where, RankedTensorType::get({count}, i32));
  Value isFirst =
      arith::CmpIOp::create(builder, where, arith::CmpIPredicate::eq, part, zero(part.getType()));
  RankedTensorType masks = RankedTensorType(found.parts).clone(builder.getI1Type());
  isFirst = tile::BroadcastOp::create(builder, where, masks.dropEncoding(),
                                      reshapeTo(builder, isFirst, shape));
  return arith::SelectOp::create(builder, where,
                                 wave::ConvertOp::create(builder, where, masks, isFirst),
                                 widen(builder, init, found), zero(found.parts));
}

scf::ForOp sink(scf::ForOp loop, unsigned index, const Recurrence &found) {
  OpBuilder builder(loop);
  loop = addCarried(loop, initialParts(builder, loop.getInitArgs()[index], found));
  Value parts = loop.getRegionIterArgs().back();
  Type element = found.parts.getElementType();
  tile::ReduceOp sum;
  for (const Link &link : found.links) {
    builder.setInsertionPoint(link.op);
    Location where = link.op->getLoc();
    if (isa<arith::MulFOp>(link.op)) {
      parts = arith::MulFOp::create(builder, where, parts, widen(builder, link.other, found));
      continue;
    }
    sum = link.other.getDefiningOp<tile::ReduceOp>();
    Value part =
        wave::PartialSumOp::create(builder, where, partsOf(sum), sum.getInputs()[0], found.axis);
    parts = arith::AddFOp::create(builder, where, parts, castTo(builder, part, element));
  }
  Operation *yield = loop.getBody()->getTerminator();
  yield->setOperand(yield->getNumOperands() - 1, parts);
  yield->setOperand(index, loop.getRegionIterArg(index));
  builder.setInsertionPointAfter(loop);
  Operation *total = builder.clone(*sum);
  total->setOperand(0, loop.getResults().back());
  Block &combiner = total->getRegion(0).front();
  for (Value value : {Value(combiner.getArgument(0)), Value(combiner.getArgument(1)),
                      Value(combiner.front().getResult(0)), Value(total->getResult(0))})
    value.setType(tile::withElement(value.getType(), element));
  loop.getResult(index).replaceAllUsesWith(
      castTo(builder, total->getResult(0), getElementTypeOrSelf(sum.getResult(0))));
  return loop;
}

} // namespace

void sinkSums(tile::KernelOp kernel, KernelContext &context) {
  if (!context.options.reassociate)
    return;
  for (scf::ForOp loop : loopsOf(kernel)) {
    for (unsigned index = 0, count = loop.getNumResults(); index < count; ++index) {
      std::optional<Recurrence> found = matchRecurrence(loop, index);
      if (!found)
        continue;
      Operation *last = found->links.back().op;
      Type element = safeElement(loop.getInitArgs()[index], *found, context.target());
      bool decays = llvm::all_of(found->links, [](const Link &link) {
        return isa<arith::AddFOp>(link.op) || isFraction(link.other);
      });
      if (!decays || !element) {
        context.missed(last, Twine("the running sum crosses threads in every iteration: ") +
                                 (decays ? "a thread's own part could overflow"
                                         : "its factor is not known to be from 0 to 1"));
        continue;
      }
      context.applied(last, "the running sum crosses threads after the loop");
      found->parts = found->parts.clone(element);
      loop = sink(loop, index, *found);
    }
  }
  removeDeadOps(kernel);
}

} // namespace nereid
