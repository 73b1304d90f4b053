#include "compiler/analysis/Affine.h"

#include <llvm/ADT/SetVector.h>
#include <mlir/IR/Matchers.h>

using namespace mlir;

namespace nereid {
namespace {

bool isRelabelling(Operation *op) {
  return isa<tile::ReshapeOp, tile::PermuteOp, tile::BroadcastOp>(op);
}

OpBuilder after(Value value) {
  OpBuilder builder(value.getContext());
  builder.setInsertionPointAfterValue(value);
  return builder;
}

/// The dimension along which a form counts up by one, if it is constant along the others.
std::optional<unsigned> countingDimension(const Affine &form) {
  auto varies = [](Value stride) { return static_cast<bool>(stride); };
  const Value *found = llvm::find_if(form.strides, varies);
  if (!form.wraps.empty() || llvm::count_if(form.strides, varies) != 1 ||
      constantValue(*found) != 1)
    return std::nullopt;
  return found - form.strides.begin();
}

/// How many bits, with the sign, are enough for the exact result of some integer arithmetic. It is
/// more than the type's width if that may wrap.
unsigned exactBits(Value value, unsigned depth = 0) {
  constexpr unsigned kMaxDepth = 8;
  unsigned width = getElementTypeOrSelf(value).getIntOrFloatBitWidth();
  if (std::optional<int64_t> number = constantValue(value))
    return APInt(64, *number, /*isSigned=*/true).getSignificantBits();
  Operation *op = value.getDefiningOp();
  if (!op || depth == kMaxDepth)
    return width + (op && tile::isTile(value) ? 1 : 0);
  auto operand = [&](unsigned number) { return exactBits(op->getOperand(number), depth + 1); };
  if (isa<tile::IotaOp>(op))
    return indexBits(value.getType()) + 1;
  if (isRelabelling(op) || isa<tile::HintOp, arith::TruncIOp>(op))
    return operand(0);
  if (isa<tile::SplatOp, arith::ExtSIOp>(op))
    return std::min(operand(0), getElementTypeOrSelf(op->getOperand(0)).getIntOrFloatBitWidth());
  if (isa<arith::AddIOp, arith::SubIOp>(op))
    return std::max(operand(0), operand(1)) + 1;
  if (isa<arith::MulIOp>(op))
    return operand(0) + operand(1);
  return width + (isa<arith::ShLIOp>(op) ? 1 : 0);
}

/// Whether a tile stays between two neighbouring multiples of a power of two.
bool isAligned(const Strides &strides) {
  int64_t span = 0;
  for (std::optional<int64_t> step : strides.steps)
    span += step && *step >= 0 ? *step : Strides::kMaxDivisor;
  return span < strides.divisor;
}

/// Rewrites `a > b` and `a >= b` as `b < a` and `b <= a`. Only signed orderings are taken.
struct Ordered {
  Value smaller, larger;
  bool inclusive;

  static std::optional<Ordered> of(Value mask) {
    using enum arith::CmpIPredicate;
    auto compare = mask.getDefiningOp<arith::CmpIOp>();
    if (!compare || !llvm::is_contained({slt, sle, sgt, sge}, compare.getPredicate()) ||
        tile::elementBytes(compare.getLhs().getType()) < sizeof(int32_t))
      return std::nullopt;
    bool inclusive = llvm::is_contained({sle, sge}, compare.getPredicate());
    if (llvm::is_contained({slt, sle}, compare.getPredicate()))
      return Ordered{compare.getLhs(), compare.getRhs(), inclusive};
    return Ordered{compare.getRhs(), compare.getLhs(), inclusive};
  }
};

} // namespace

Value constantInt(OpBuilder &builder, Location where, Type type, int64_t value) {
  return arith::ConstantOp::create(builder, where, builder.getIntegerAttr(type, value));
}

Value toI64(OpBuilder &builder, Value value) {
  if (value.getType().isInteger(64))
    return value;
  return builder.createOrFold<arith::ExtSIOp>(value.getLoc(), builder.getI64Type(), value);
}

std::optional<int64_t> constantValue(Value value) {
  while (isa_and_nonnull<tile::SplatOp, wave::ConvertOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  APInt number;
  if (!matchPattern(value, m_ConstantInt(&number)))
    return std::nullopt;
  return number.getSExtValue();
}

unsigned FreeTiles::heightOf(Value value, unsigned depth) {
  if (!tile::isTile(value))
    return 0;
  if (auto found = heights.find(value); found != heights.end())
    return found->second;
  Operation *op = value.getDefiningOp();
  // A view is never held, even if its offsets are.
  if (isa_and_nonnull<tile::ViewOp>(op))
    return 0;
  bool isPureFunction = op && (isa<tile::IotaOp, tile::SplatOp>(op) || isRelabelling(op) ||
                               op->hasTrait<OpTrait::Elementwise>());
  unsigned height = isPureFunction && depth < kMaxHeight ? 0 : kMaxHeight;
  if (height == 0)
    for (Value operand : op->getOperands())
      height = std::max(height, std::min(heightOf(operand, depth + 1) + 1, kMaxHeight));
  return heights[value] = height;
}

std::optional<SmallVector<int>> sourceDimensions(Operation *op) {
  if (!isRelabelling(op))
    return std::nullopt;
  if (auto permute = dyn_cast<tile::PermuteOp>(op))
    return SmallVector<int>(permute.getOrder());
  ArrayRef<int64_t> from = tile::shapeOf(op->getOperand(0).getType());
  SmallVector<int> dimensions;
  int next = 0;
  for (auto [dimension, side] : llvm::enumerate(tile::shapeOf(op->getResult(0).getType()))) {
    if (isa<tile::BroadcastOp>(op) || side == 1) {
      dimensions.push_back(side > 1 && from[dimension] > 1 ? static_cast<int>(dimension) : -1);
      continue;
    }
    while (from[next] == 1)
      ++next;
    if (from[next] != side)
      return std::nullopt;
    dimensions.push_back(next++);
  }
  return dimensions;
}

Value AffineAnalysis::first(Value tile) {
  if (!tile::isTile(tile))
    return tile;
  if (Value found = firsts.lookup(tile))
    return found;
  Operation *op = tile.getDefiningOp();
  SmallVector<Value> operands =
      llvm::map_to_vector(op->getOperands(), [&](Value operand) { return first(operand); });
  OpBuilder builder = after(tile);
  Type element = getElementTypeOrSelf(tile);
  Value result;
  if (isa<tile::IotaOp>(op)) {
    result = constantInt(builder, op->getLoc(), element, 0);
  } else if (auto hint = dyn_cast<tile::HintOp>(op)) {
    result = operands[0];
    if (hint.getKind() == tile::HintKind::MultipleOf)
      result = tile::HintOp::create(builder, op->getLoc(), element, result, hint.getKind(),
                                    ArrayRef(*llvm::max_element(hint.getValues())));
  } else if (!op->hasTrait<OpTrait::Elementwise>() ||
             (isa<tile::AddPtrOp>(op) && constantValue(operands[1]) == 0)) {
    result = operands[0];
  } else {
    Operation *scalar = builder.clone(*op);
    scalar->setOperands(operands);
    scalar->getResult(0).setType(element);
    SmallVector<Value> folded;
    bool isFolded = succeeded(builder.tryFold(scalar, folded)) && !folded.empty();
    result = isFolded ? folded[0] : scalar->getResult(0);
  }
  return firsts[tile] = result;
}

std::optional<Affine> AffineAnalysis::of(Value tile) {
  if (auto found = forms.find(tile); found != forms.end())
    return found->second;
  std::optional<Affine> form;
  if (free.contains(tile)) {
    form = fromSteps(tile);
    if (!form)
      form = compute(tile);
  }
  return forms[tile] = form;
}

std::optional<Affine> AffineAnalysis::fromSteps(Value tile) {
  Strides known = strides.of(tile);
  ArrayRef<int64_t> shape = tile::shapeOf(tile.getType());
  auto pointer = dyn_cast<tile::PointerType>(getElementTypeOrSelf(tile));
  int64_t unit = pointer ? tile::elementBytes(pointer.getPointee()) : 1;
  SmallVector<int64_t> perDimension;
  for (unsigned dimension = 0; dimension < shape.size(); ++dimension) {
    BitList bits = bitsOf(dimensionMask(shape, dimension));
    int64_t stride = bits.empty() ? 0 : known.steps[bits[0]].value_or(0);
    for (auto [position, bit] : llvm::enumerate(bits))
      if (known.steps[bit] != stride * (int64_t{1} << position) || stride % unit != 0)
        return std::nullopt;
    perDimension.push_back(stride / unit);
  }
  OpBuilder builder = after(tile);
  Affine form;
  for (int64_t stride : perDimension)
    form.strides.push_back(
        stride == 0 ? Value() : constantInt(builder, tile.getLoc(), builder.getI64Type(), stride));
  return form;
}

std::optional<Affine> AffineAnalysis::wrapped(Value index, Value bound, bool isRemainder) {
  std::optional<Affine> form = of(index);
  std::optional<unsigned> dimension = form ? countingDimension(*form) : std::nullopt;
  if (!form || !dimension || !strides.of(bound).isUniform())
    return std::nullopt;
  form->wraps.push_back({*dimension, first(index), first(bound), isRemainder});
  return form;
}

std::optional<Affine> AffineAnalysis::compute(Value tile) {
  Operation *op = tile.getDefiningOp();
  if (std::optional<SmallVector<int>> dimensions = sourceDimensions(op)) {
    std::optional<Affine> form = of(op->getOperand(0));
    if (!form)
      return std::nullopt;
    form->strides = llvm::map_to_vector(*dimensions, [&](int dimension) {
      return dimension < 0 ? Value() : form->strides[dimension];
    });
    for (Wrap &wrap : form->wraps)
      wrap.dimension = llvm::find(*dimensions, wrap.dimension) - dimensions->begin();
    return form;
  }
  if (isa<tile::HintOp>(op) || (isa<arith::ExtSIOp, arith::TruncIOp>(op) &&
                                tile::elementBytes(tile.getType()) >= sizeof(int32_t) &&
                                tile::elementBytes(op->getOperand(0).getType()) >= sizeof(int32_t)))
    return of(op->getOperand(0));
  if (tile::elementBytes(tile.getType()) < sizeof(int32_t))
    return std::nullopt;
  if (isa<arith::RemUIOp>(op))
    return wrapped(op->getOperand(0), op->getOperand(1), /*isRemainder=*/true);
  if (auto select = dyn_cast<arith::SelectOp>(op)) {
    std::optional<Ordered> order = Ordered::of(select.getCondition());
    if (!order || order->inclusive || order->smaller != select.getTrueValue())
      return std::nullopt;
    return wrapped(order->smaller, order->larger, /*isRemainder=*/false);
  }
  if (!isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, tile::AddPtrOp>(op))
    return std::nullopt;

  std::optional<Affine> lhs = of(op->getOperand(0)), rhs = of(op->getOperand(1));
  if (!lhs || !rhs)
    return std::nullopt;
  Location where = op->getLoc();
  if (isa<arith::MulIOp>(op)) {
    bool scalesLhs = strides.of(op->getOperand(1)).isUniform();
    if (!scalesLhs && !strides.of(op->getOperand(0)).isUniform())
      return std::nullopt;
    Value factor = first(op->getOperand(scalesLhs ? 1 : 0));
    OpBuilder builder = after(tile);
    Affine form = scalesLhs ? *lhs : *rhs;
    for (Value &stride : form.strides)
      if (stride)
        stride = builder.createOrFold<arith::MulIOp>(where, toI64(builder, factor), stride);
    return form;
  }
  OpBuilder builder = after(tile);
  for (auto [left, right] : llvm::zip(lhs->strides, rhs->strides)) {
    if (!right)
      continue;
    Value start = left ? left : constantInt(builder, where, builder.getI64Type(), 0);
    left = isa<arith::SubIOp>(op) ? builder.createOrFold<arith::SubIOp>(where, start, right)
                                  : builder.createOrFold<arith::AddIOp>(where, right, start);
  }
  llvm::append_range(lhs->wraps, rhs->wraps);
  return lhs;
}

std::optional<Limit> AffineAnalysis::limitOf(Value mask) {
  Operation *op = mask.getDefiningOp();
  if (!op)
    return std::nullopt;
  if (std::optional<SmallVector<int>> dimensions = sourceDimensions(op)) {
    std::optional<Limit> limit = limitOf(op->getOperand(0));
    if (limit)
      limit->dimension = llvm::find(*dimensions, limit->dimension) - dimensions->begin();
    return limit;
  }
  std::optional<Ordered> order = Ordered::of(mask);
  if (!order || !free.contains(mask))
    return std::nullopt;
  bool isLower = !strides.of(order->larger).isUniform();
  if (isLower)
    order = Ordered{order->larger, order->smaller, !order->inclusive};
  std::optional<Affine> form =
      strides.of(order->larger).isUniform() ? of(order->smaller) : std::nullopt;
  std::optional<unsigned> dimension = form ? countingDimension(*form) : std::nullopt;
  if (!dimension)
    return std::nullopt;
  return Limit{*dimension,       first(order->smaller), first(order->larger),
               order->inclusive, order->smaller,        isLower};
}

SmallVector<Value> AffineAnalysis::conjuncts(Value mask) {
  Operation *op = mask.getDefiningOp();
  if (!op || !free.contains(mask) || (!isa<arith::AndIOp>(op) && !isRelabelling(op))) {
    auto both = dyn_cast_or_null<arith::AndIOp>(op);
    if (!both || free.contains(both.getLhs()) == free.contains(both.getRhs()))
      return {mask};
  }
  SmallVector<Value> parts = conjuncts(op->getOperand(0));
  if (isa<arith::AndIOp>(op)) {
    llvm::append_range(parts, conjuncts(op->getOperand(1)));
    constexpr size_t kMaxParts = 12;
    return parts.size() > kMaxParts ? SmallVector<Value>{mask} : parts;
  }
  if (parts.size() == 1)
    return {mask};
  OpBuilder builder = after(mask);
  for (Value &part : parts) {
    Operation *copy = builder.clone(*op);
    copy->setOperand(0, part);
    part = copy->getResult(0);
  }
  return parts;
}

SmallVector<Value> AffineAnalysis::mayWrap(Value index) {
  SmallVector<Value> found;
  auto consider = [&](Value tile) {
    while (isRelabelling(tile.getDefiningOp()))
      tile = tile.getDefiningOp()->getOperand(0);
    if (!isAligned(strides.of(tile)) &&
        exactBits(tile) > getElementTypeOrSelf(tile).getIntOrFloatBitWidth())
      found.push_back(tile);
  };
  consider(index);
  llvm::SmallSetVector<Value, 8> reached;
  reached.insert(index);
  for (size_t next = 0; next < reached.size(); ++next) {
    Operation *op = reached[next].getDefiningOp();
    for (Value operand : llvm::make_filter_range(op->getOperands(), tile::isTile)) {
      if (isa<arith::ExtSIOp, arith::MinSIOp, arith::MaxSIOp>(op))
        consider(operand);
      reached.insert(operand);
    }
  }
  return found;
}

/// Bounds on the elements as `i64`, were the arithmetic exact.
std::optional<std::pair<Value, Value>> AffineAnalysis::extremes(Value tile, OpBuilder &builder) {
  Operation *op = tile.getDefiningOp();
  if (isRelabelling(op))
    return extremes(op->getOperand(0), builder);
  if (isa<arith::MinSIOp, arith::MaxSIOp>(op)) {
    auto lhs = extremes(op->getOperand(0), builder), rhs = extremes(op->getOperand(1), builder);
    if (!lhs || !rhs)
      return std::nullopt;
    return std::pair(builder.createOrFold<arith::MinSIOp>(op->getLoc(), lhs->first, rhs->first),
                     builder.createOrFold<arith::MaxSIOp>(op->getLoc(), lhs->second, rhs->second));
  }
  // Steps also describe `arange // 4`, as rows that share a position among heads have it.
  int64_t below = 0, above = 0;
  for (std::optional<int64_t> step : strides.of(tile).steps) {
    if (!step)
      return std::nullopt;
    (*step < 0 ? below : above) += *step;
  }
  if (!llvm::isInt<32>(above - below))
    return std::nullopt;
  Location where = tile.getLoc();
  Value start = toI64(builder, first(tile));
  auto plus = [&](int64_t offset) {
    return builder.createOrFold<arith::AddIOp>(
        where, start, constantInt(builder, where, builder.getI64Type(), offset));
  };
  return std::pair(plus(below), plus(above));
}

Value AffineAnalysis::allEqual(Value mask, bool truth, OpBuilder &builder) {
  if (!free.contains(mask))
    return {};
  Location where = mask.getLoc();
  if (strides.of(mask).isUniform())
    return builder.createOrFold<arith::XOrIOp>(
        where, first(mask), constantInt(builder, where, builder.getI1Type(), truth ? 0 : 1));
  Operation *op = mask.getDefiningOp();
  if (isRelabelling(op))
    return allEqual(op->getOperand(0), truth, builder);
  if (isa<arith::XOrIOp>(op) && constantValue(op->getOperand(1)) == -1)
    return allEqual(op->getOperand(0), !truth, builder);
  if (isa<arith::AndIOp, arith::OrIOp>(op)) {
    Value lhs = allEqual(op->getOperand(0), truth, builder);
    Value rhs = allEqual(op->getOperand(1), truth, builder);
    if (isa<arith::AndIOp>(op) == truth)
      return lhs && rhs ? builder.createOrFold<arith::AndIOp>(where, lhs, rhs) : Value();
    return lhs && rhs ? builder.createOrFold<arith::OrIOp>(where, lhs, rhs) : lhs ? lhs : rhs;
  }
  std::optional<Ordered> order = Ordered::of(mask);
  if (!order)
    return {};
  if (!truth)
    order = Ordered{order->larger, order->smaller, !order->inclusive};
  auto smaller = extremes(order->smaller, builder), larger = extremes(order->larger, builder);
  if (!smaller || !larger)
    return {};
  using enum arith::CmpIPredicate;
  Value holds = builder.createOrFold<arith::CmpIOp>(where, order->inclusive ? sle : slt,
                                                    smaller->second, larger->first);
  auto require = [&](arith::CmpIPredicate predicate, Value lhs, Value rhs) {
    holds = builder.createOrFold<arith::AndIOp>(
        where, holds, builder.createOrFold<arith::CmpIOp>(where, predicate, lhs, rhs));
  };
  for (Value side : {order->smaller, order->larger}) {
    for (Value tile : mayWrap(side)) {
      auto ends = extremes(tile, builder);
      if (!ends)
        return {};
      // Had an end wrapped, it would lie on the wrong side of the other.
      auto narrow = [&](Value end) {
        return end.getType() == getElementTypeOrSelf(tile)
                   ? end
                   : builder.createOrFold<arith::TruncIOp>(where, getElementTypeOrSelf(tile), end);
      };
      require(sle, narrow(ends->first), narrow(ends->second));
    }
  }
  return holds;
}

} // namespace nereid
