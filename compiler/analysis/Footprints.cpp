#include "compiler/analysis/Footprints.h"

#include "compiler/analysis/Affine.h"
#include "compiler/analysis/Memory.h"

#include <llvm/Support/SaveAndRestore.h>

using namespace mlir;

namespace nereid {
namespace {

constexpr unsigned kMostDepth = 64;
/// More than any address needs, and leaves room for several sums.
constexpr unsigned kAddressBits = 58;

/// 0 for anything but a pointer.
int64_t unitOf(Value value) {
  auto pointer = dyn_cast<tile::PointerType>(getElementTypeOrSelf(value));
  return pointer ? tile::elementBytes(pointer.getPointee()) : 0;
}

bool isIndex(Value value) {
  Type type = getElementTypeOrSelf(value);
  return type.isInteger(32) || type.isInteger(64);
}

unsigned widthOf(Value value) { return getElementTypeOrSelf(value).isInteger(32) ? 32 : 64; }

Value onlyElement(ImplicitLocOpBuilder &builder, Value tile) {
  Type element = getElementTypeOrSelf(tile);
  Value row =
      tile::ReshapeOp::create(builder, cast<RankedTensorType>(tile.getType()).clone({1}), tile);
  auto reduce = tile::ReduceOp::create(builder, TypeRange{element}, row, 0);
  OpBuilder::InsertionGuard guard(builder);
  Block *body = builder.createBlock(&reduce.getCombiner(), {}, {element, element},
                                    {builder.getLoc(), builder.getLoc()});
  tile::YieldOp::create(builder, body->getArgument(0));
  return reduce.getResult(0);
}

template <typename Op>
Interval endwise(ImplicitLocOpBuilder &builder, Interval lhs, Interval rhs) {
  Value low = builder.createOrFold<Op>(lhs.low, rhs.low);
  Value high = lhs.isPoint() && rhs.isPoint() ? low : builder.createOrFold<Op>(lhs.high, rhs.high);
  return {low, high, std::max(lhs.bits, rhs.bits)};
}

} // namespace

Footprints::Footprints(scf::ForOp loop, ImplicitLocOpBuilder &builder)
    : loop(loop), builder(builder) {
  Value span = builder.createOrFold<arith::SubIOp>(
      builder.createOrFold<arith::SubIOp>(loop.getUpperBound(), loop.getLowerBound()),
      constantInt(builder, builder.getLoc(), loop.getStep().getType(), 1));
  // A step that is not positive is the launch's fault, and must not become a division by zero.
  Value step = builder.createOrFold<arith::MaxSIOp>(
      loop.getStep(), constantInt(builder, builder.getLoc(), span.getType(), 1));
  lastIteration = builder.createOrFold<arith::DivUIOp>(span, step);
  if (!span.getType().isInteger(64))
    lastIteration = builder.createOrFold<arith::ExtUIOp>(builder.getI64Type(), lastIteration);
}

Interval Footprints::between(int64_t low, int64_t high) {
  auto bitsOf = [](int64_t end) { return APInt(64, end, /*isSigned=*/true).getSignificantBits(); };
  Value first = constantInt(builder, builder.getLoc(), builder.getI64Type(), low);
  return {first,
          low == high ? first : constantInt(builder, builder.getLoc(), first.getType(), high),
          std::max(bitsOf(low), bitsOf(high))};
}

Interval Footprints::confine(Interval range, unsigned bits) {
  if (range.bits <= bits)
    return range;
  Interval limits = between(llvm::minIntN(bits), llvm::maxIntN(bits));
  require(limits.low, range.low);
  require(range.high, limits.high);
  return {range.low, range.high, bits};
}

void Footprints::require(Value smaller, Value larger) {
  conditions.push_back(
      builder.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::sle, smaller, larger));
}

// A point may wrap, since the kernel's own arithmetic then does the same.
Interval Footprints::add(Interval lhs, Interval rhs) {
  if (!lhs.isPoint() || !rhs.isPoint())
    for (Interval *side : {&lhs, &rhs})
      *side = side->bits < 64 ? *side : confine(*side, kAddressBits);
  Interval sum = endwise<arith::AddIOp>(builder, lhs, rhs);
  return {sum.low, sum.high, std::min(sum.bits + 1, 64U)};
}

Interval Footprints::hull(Interval lhs, Interval rhs) {
  return {builder.createOrFold<arith::MinSIOp>(lhs.low, rhs.low),
          builder.createOrFold<arith::MaxSIOp>(lhs.high, rhs.high), std::max(lhs.bits, rhs.bits)};
}

Interval Footprints::multiply(Interval lhs, Interval rhs) {
  if (lhs.isPoint() && (!rhs.isPoint() || constantValue(lhs.low)))
    std::swap(lhs, rhs);
  if (!lhs.isPoint() && lhs.bits + rhs.bits > 64) {
    rhs = confine(rhs, std::max(64 - lhs.bits, 32U));
    lhs = confine(lhs, 64 - rhs.bits);
  }
  if (!rhs.isPoint())
    return hull(multiply(lhs, {rhs.low, rhs.low, rhs.bits}),
                multiply(lhs, {rhs.high, rhs.high, rhs.bits}));
  Interval ends = endwise<arith::MulIOp>(builder, lhs, rhs);
  ends.bits = std::min(lhs.bits + rhs.bits, 64U);
  Interval reversed{ends.high, ends.low, ends.bits};
  if (std::optional<int64_t> factor = constantValue(rhs.low))
    return *factor < 0 ? reversed : ends;
  return hull(ends, reversed);
}

std::optional<Interval> Footprints::of(Operation *access) {
  std::optional<Interval> starts = of(pointerOf(access));
  if (!starts)
    return std::nullopt;
  return add(*starts, between(0, unitOf(pointerOf(access)) - 1));
}

std::optional<Interval> Footprints::of(Value value) {
  // A value that depends on itself meets the empty entry.
  if (auto [found, isNew] = known.try_emplace(value); !isNew)
    return found->second;
  llvm::SaveAndRestore deeper(depth, depth + 1);
  if (depth > kMostDepth || !(isIndex(value) || unitOf(value) > 0))
    return std::nullopt;
  std::optional<Interval> result = compute(value);
  return known[value] = result;
}

std::optional<Interval> Footprints::exact(Value value, int64_t least) {
  return fitting(of(value), getElementTypeOrSelf(value).isInteger(64), least);
}

std::optional<Interval> Footprints::fitting(std::optional<Interval> range, bool isWide,
                                            int64_t least) {
  if (!range)
    return std::nullopt;
  Interval limits =
      isWide ? between(least, INT64_MAX) : between(std::max<int64_t>(least, INT32_MIN), INT32_MAX);
  require(limits.low, range->low);
  require(range->high, limits.high);
  range->bits = std::min(range->bits, limits.bits);
  return range;
}

std::optional<Interval> Footprints::compute(Value value) {
  if (std::optional<int64_t> number = constantValue(value))
    return between(*number, *number);
  if (!tile::isTile(value) && loop.isDefinedOutsideOfLoop(value)) {
    Value point = isIndex(value) ? toI64(builder, value)
                                 : tile::PtrCastOp::create(builder, builder.getI64Type(), value);
    return Interval{point, point, widthOf(value)};
  }
  // A producer could not repeat the reduction.
  if (isIndex(value) && wave::layoutAttrOf(value.getType()) && indexBits(value.getType()) == 0 &&
      loop.isDefinedOutsideOfLoop(value) && !containsOp<wave::MmaOp>(loop)) {
    Value point = toI64(builder, onlyElement(builder, value));
    return Interval{point, point, widthOf(value)};
  }
  if (auto argument = dyn_cast<BlockArgument>(value))
    return argument.getOwner() == loop.getBody() ? ofCarried(argument) : std::nullopt;
  Operation *op = value.getDefiningOp();
  if (isa<tile::IotaOp>(op))
    return between(0, tile::shapeOf(value.getType())[0] - 1);
  if (auto view = dyn_cast<tile::ViewOp>(op))
    return ofView(view);
  if (isa<tile::SplatOp, tile::BroadcastOp, tile::ReshapeOp, tile::PermuteOp, tile::HintOp,
          tile::PtrCastOp, wave::ConvertOp>(op))
    return of(op->getOperand(0));
  if (isa<arith::TruncIOp>(op))
    return fitting(of(op->getOperand(0)), /*isWide=*/false, INT64_MIN);
  if (isa<arith::ExtSIOp, arith::ExtUIOp>(op))
    return exact(op->getOperand(0), isa<arith::ExtUIOp>(op) ? 0 : INT64_MIN);
  if (auto select = dyn_cast<arith::SelectOp>(op)) {
    std::optional<Interval> lhs = of(select.getTrueValue()), rhs = of(select.getFalseValue());
    return lhs && rhs ? std::optional(hull(*lhs, *rhs)) : std::nullopt;
  }
  return op->getNumOperands() == 2 ? ofBinary(op) : std::nullopt;
}

std::optional<Interval> Footprints::ofView(tile::ViewOp view) {
  std::optional<Interval> base = of(view.getBase());
  std::optional<Interval> offset = view.getOffsets() ? of(view.getOffsets()) : between(0, 0);
  if (!base || !offset)
    return std::nullopt;
  for (auto [stride, side] : llvm::zip(view.getStrides(), view.getType().getShape())) {
    std::optional<Interval> step = of(stride);
    if (!step)
      return std::nullopt;
    offset = add(*offset, multiply(between(0, side - 1), *step));
  }
  return add(*base, multiply(*offset, between(unitOf(view), unitOf(view))));
}

std::optional<Interval> Footprints::increment(Operation *op, unsigned side) {
  if (!isa_and_nonnull<arith::AddIOp, arith::SubIOp, tile::AddPtrOp>(op))
    return std::nullopt;
  std::optional<Interval> other = of(op->getOperand(1 - side));
  int64_t factor = isa<arith::SubIOp>(op) ? -1 : std::max<int64_t>(unitOf(op->getResult(0)), 1);
  return other ? std::optional(multiply(*other, between(factor, factor))) : std::nullopt;
}

std::optional<Interval> Footprints::ofBinary(Operation *op) {
  Value left = op->getOperand(0), right = op->getOperand(1);
  std::optional<Interval> lhs, rhs;
  if (isa<arith::AddIOp, arith::SubIOp, tile::AddPtrOp>(op) && (lhs = of(left)) &&
      (rhs = increment(op, 0)))
    return add(*lhs, *rhs);
  if (isa<arith::MulIOp>(op) && (lhs = of(left)) && (rhs = of(right)))
    return multiply(*lhs, *rhs);
  if (isa<arith::MinSIOp, arith::MaxSIOp>(op) && (lhs = exact(left)) && (rhs = exact(right)))
    return (isa<arith::MinSIOp>(op) ? endwise<arith::MinSIOp>
                                    : endwise<arith::MaxSIOp>)(builder, *lhs, *rhs);
  if (isa<arith::DivSIOp, arith::DivUIOp>(op) && constantValue(right) > 0 &&
      (lhs = exact(left, isa<arith::DivUIOp>(op) ? 0 : INT64_MIN)) && (rhs = of(right)))
    return endwise<arith::DivSIOp>(builder, *lhs, *rhs);
  if (isa<arith::RemSIOp, arith::RemUIOp>(op) && (rhs = exact(right, 1))) {
    Value most = add(*rhs, between(-1, -1)).high;
    return multiply(between(isa<arith::RemSIOp>(op) ? -1 : 0, 1), {most, most, rhs->bits});
  }
  return std::nullopt;
}

/// The counter, or a value to which each iteration only adds.
std::optional<Interval> Footprints::ofCarried(BlockArgument carried) {
  bool isCounter = carried == loop.getInductionVar();
  std::optional<Interval> first =
      of(isCounter ? loop.getLowerBound() : loop.getTiedLoopInit(carried)->get());
  std::optional<Interval> step = isCounter ? of(loop.getStep()) : between(0, 0);
  Value next = isCounter ? carried : loop.getTiedLoopYieldedValue(carried)->get();
  while (step && next != carried) {
    Operation *op = next.getDefiningOp();
    unsigned side = isa_and_nonnull<arith::AddIOp>(op) && op->getOperand(1) == carried ? 1 : 0;
    std::optional<Interval> part = increment(op, side);
    if (!part)
      return std::nullopt;
    step = add(*step, *part);
    next = op->getOperand(side);
  }
  if (!first || !step)
    return std::nullopt;
  return add(*first, multiply({between(0, 0).low, lastIteration,
                               std::min(widthOf(loop.getStep()) + 1, 64U)},
                              *step));
}

} // namespace nereid
