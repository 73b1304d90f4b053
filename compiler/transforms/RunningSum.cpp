#include "compiler/transforms/RunningSum.h"

#include "compiler/transforms/Rewriting.h"

using namespace mlir;

namespace nereid {
namespace {

Value castTo(OpBuilder &builder, Value value, Type element) {
  Type type = tile::withElement(value.getType(), element);
  return type == value.getType() ? value
                                 : tile::FpCastOp::create(builder, value.getLoc(), type, value);
}

/// Repeats a value of the sum's shape for every part.
Value widen(OpBuilder &builder, Value value, const RunningSum &found) {
  value = castTo(builder, value, found.parts.getElementType());
  if (!tile::isTile(value))
    return splatAs(builder, value, found.parts);
  SmallVector<int64_t> shape(found.parts.getShape());
  shape[found.axis] = 1;
  return tile::BroadcastOp::create(builder, value.getLoc(), found.parts,
                                   reshapeTo(builder, value, shape));
}

/// The first part starts from the initial value, and the others from zero.
Value initialParts(OpBuilder &builder, Value init, const RunningSum &found) {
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
  if (masks.getEncoding())
    isFirst = wave::ConvertOp::create(builder, where, masks, isFirst);
  return arith::SelectOp::create(builder, where, isFirst, widen(builder, init, found),
                                 zero(found.parts));
}

} // namespace

std::optional<RunningSum>
RunningSum::match(scf::ForOp loop, unsigned index,
                  function_ref<RankedTensorType(tile::ReduceOp)> partsOf) {
  RunningSum found;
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
          sum->hasAttr(tile::kRoundedAttr) || !partsOf(sum) ||
          (found.parts && (found.parts != partsOf(sum) || found.axis != sum.getAxis())))
        return std::nullopt;
      found.parts = partsOf(sum);
      found.axis = sum.getAxis();
      found.last = sum;
    }
    found.links.push_back({op, other});
    value = op->getResult(0);
  }
  if (!found.parts || found.parts.getDimSize(found.axis) == 1 || !value.hasOneUse() ||
      value != loop.getYieldedValues()[index])
    return std::nullopt;
  return found;
}

scf::ForOp RunningSum::sink(scf::ForOp loop, unsigned index,
                            function_ref<Value(OpBuilder &, tile::ReduceOp)> partial) const {
  OpBuilder builder(loop);
  loop = addCarried(loop, initialParts(builder, loop.getInitArgs()[index], *this));
  Value carried = loop.getRegionIterArgs().back();
  Type element = parts.getElementType();
  for (const Link &link : links) {
    builder.setInsertionPoint(link.op);
    Location where = link.op->getLoc();
    if (isa<arith::MulFOp>(link.op)) {
      carried = arith::MulFOp::create(builder, where, carried, widen(builder, link.other, *this));
      carried.getDefiningOp()->setDiscardableAttrs(link.op->getDiscardableAttrDictionary());
      continue;
    }
    Value part = partial(builder, link.other.getDefiningOp<tile::ReduceOp>());
    carried = arith::AddFOp::create(builder, where, carried, castTo(builder, part, element));
  }
  Operation *yield = loop.getBody()->getTerminator();
  yield->setOperand(yield->getNumOperands() - 1, carried);
  yield->setOperand(index, loop.getRegionIterArg(index));
  builder.setInsertionPointAfter(loop);
  Operation *total = builder.clone(*tile::ReduceOp(last));
  total->setOperand(0, loop.getResults().back());
  Block &combiner = total->getRegion(0).front();
  for (Value value : {Value(combiner.getArgument(0)), Value(combiner.getArgument(1)),
                      Value(combiner.front().getResult(0)), Value(total->getResult(0))})
    value.setType(tile::withElement(value.getType(), element));
  loop.getResult(index).replaceAllUsesWith(
      castTo(builder, total->getResult(0), getElementTypeOrSelf(loop.getResult(index))));
  return loop;
}

} // namespace nereid
