// Index tiles that are divided repeat their values, as `k // 8` does for packed weights.
//
// 1. Signed `//` and `%` truncate towards zero, so they keep runs only where nothing is negative.
//    Where a launch guard can ensure that, they become unsigned.
// 2. A remainder that depends on the position alone becomes a small range, broadcast.
// 3. A load whose pointers and mask are constant along the low bits of a dimension reads each
//    element once and broadcasts it. Volatile loads are left alone.
#include "compiler/analysis/Affine.h"
#include "compiler/analysis/Ranges.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"

using namespace mlir;

namespace nereid {
namespace {

bool makeDivisionsUnsigned(tile::KernelOp kernel, PlanBuilder &plan) {
  StrideAnalysis strides;
  RangeAnalysis ranges(plan, strides);
  SmallVector<Operation *> divisions;
  kernel.walk([&](Operation *op) {
    auto counts = [](std::optional<int64_t> step) { return step.value_or(0) != 0; };
    if (isa<arith::DivSIOp, arith::RemSIOp>(op) &&
        llvm::any_of(strides.of(op->getOperand(0)).steps, counts) &&
        ranges.requireNonNegative({op->getOperand(0), op->getOperand(1)}, op->getLoc()))
      divisions.push_back(op);
  });
  IRRewriter rewriter(kernel.getContext());
  for (Operation *op : divisions) {
    rewriter.setInsertionPoint(op);
    if (isa<arith::DivSIOp>(op))
      rewriter.replaceOpWithNewOp<arith::DivUIOp>(op, op->getOperand(0), op->getOperand(1));
    else
      rewriter.replaceOpWithNewOp<arith::RemUIOp>(op, op->getOperand(0), op->getOperand(1));
  }
  return !divisions.empty();
}

/// Repeats each group of `inner` elements `factor` times, and gives the result `type`.
Value repeat(OpBuilder &builder, Value value, int64_t factor, int64_t inner, Type type) {
  auto whole = cast<RankedTensorType>(type);
  int64_t outer = whole.getNumElements() / factor / inner;
  Value groups = reshapeTo(builder, value, {outer, 1, inner});
  Value copies = tile::BroadcastOp::create(builder, value.getLoc(),
                                           whole.clone({outer, factor, inner}), groups);
  return reshapeTo(builder, copies, whole.getShape());
}

/// Keeps every `factor`th element of a free tile along one dimension.
class Sampler {
public:
  Sampler(OpBuilder &builder, int64_t factor) : builder(builder), factor(factor) {}

  /// Null if a reshape on the way mixes the dimension with another.
  Value sample(Value value, int dimension) {
    if (!tile::isTile(value) || dimension < 0)
      return value;
    if (auto found = done.find({value, dimension}); found != done.end())
      return found->second;
    Value result = compute(value.getDefiningOp(), dimension);
    return done[{value, dimension}] = result;
  }

private:
  Value compute(Operation *op, int dimension) {
    if (isa<tile::HintOp>(op))
      return sample(op->getOperand(0), dimension);
    int inner = dimension;
    if (std::optional<SmallVector<int>> dimensions = sourceDimensions(op))
      inner = (*dimensions)[dimension];
    else if (isa<tile::ReshapeOp>(op))
      return {};
    SmallVector<Value> operands;
    for (Value operand : op->getOperands())
      if (!operands.emplace_back(sample(operand, inner)))
        return {};

    auto type = cast<RankedTensorType>(op->getResult(0).getType());
    SmallVector<int64_t> shape(type.getShape());
    shape[dimension] /= factor;
    type = type.clone(shape);
    Operation *copy = builder.clone(*op);
    copy->setOperands(operands);
    Value result = copy->getResult(0);
    result.setType(type);
    if (!isa<tile::IotaOp>(op))
      return result;
    Value step = constantInt(builder, op->getLoc(), type.getElementType(), factor);
    return arith::MulIOp::create(builder, op->getLoc(), result, splatAs(builder, step, type));
  }

  OpBuilder &builder;
  int64_t factor;
  DenseMap<std::pair<Value, int>, Value> done;
};

Value narrowLoad(tile::LoadOp load, StrideAnalysis &strides, FreeTiles &free) {
  if (!tile::isTile(load) || load.getIsVolatile() ||
      !llvm::all_of(load->getOperands(), [&](Value v) { return free.contains(v); }) ||
      (load.getOther() && !splatSource(load.getOther())))
    return {};
  uint32_t steady = strides.of(load.getPointer()).constantMask();
  if (load.getMask())
    steady &= strides.of(load.getMask()).constantMask();
  ArrayRef<int64_t> shape = tile::shapeOf(load.getType());
  for (int dimension = 0; dimension < shape.size(); ++dimension) {
    int64_t factor = 1 << llvm::countr_one(extractBits(steady, dimensionMask(shape, dimension)));
    if (factor == 1)
      continue;
    OpBuilder builder(load);
    Sampler sampler(builder, factor);
    auto operands = llvm::map_to_vector(load->getOperands(),
                                        [&](Value v) { return sampler.sample(v, dimension); });
    if (llvm::is_contained(operands, Value()))
      continue;
    Operation *narrow = builder.clone(*load);
    narrow->setOperands(operands);
    narrow->getResult(0).setType(
        tile::withElement(operands[0].getType(), getElementTypeOrSelf(load.getType())));
    return repeat(builder, narrow->getResult(0), factor,
                  ShapedType::getNumElements(shape.drop_front(dimension + 1)), load.getType());
  }
  return {};
}

Value narrowRemainder(arith::RemUIOp op, StrideAnalysis &strides) {
  Strides known = strides.of(op);
  if (!tile::isTile(op) || known.constant != 0 || !getElementTypeOrSelf(op.getType()).isInteger(32))
    return {};
  int64_t period = 1;
  for (auto [bit, step] : llvm::enumerate(known.steps)) {
    if (step == period && period == int64_t{1} << bit)
      period *= 2;
    else if (step != 0)
      return {};
  }
  OpBuilder builder(op);
  Value range = tile::IotaOp::create(builder, op.getLoc(),
                                     RankedTensorType::get({period}, builder.getI32Type()));
  return repeat(builder, range, (int64_t{1} << known.steps.size()) / period, period, op.getType());
}

} // namespace

bool narrowIndices(tile::KernelOp kernel, KernelContext &context) {
  bool changed = makeDivisionsUnsigned(kernel, context.plan);
  StrideAnalysis strides(/*trustsRunHints=*/false);
  FreeTiles free;
  SmallVector<std::pair<Value, Value>> replacements;
  for (tile::LoadOp load : collectOps<tile::LoadOp>(kernel)) {
    if (Value narrow = narrowLoad(load, strides, free)) {
      context.applied(load, "elements that repeat are loaded once");
      replacements.emplace_back(load, narrow);
    }
  }
  for (arith::RemUIOp op : collectOps<arith::RemUIOp>(kernel))
    if (Value narrow = narrowRemainder(op, strides))
      replacements.emplace_back(op, narrow);
  for (auto [from, to] : replacements)
    from.replaceAllUsesWith(to);
  return changed || !replacements.empty();
}

} // namespace nereid
