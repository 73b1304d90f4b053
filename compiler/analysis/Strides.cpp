#include "compiler/analysis/Strides.h"

#include "compiler/analysis/Memory.h"
#include "compiler/layout/SharedLayout.h"

#include <mlir/IR/Matchers.h>

using namespace mlir;

namespace nereid {
namespace {

/// Longer chains of definitions are not followed, which bounds the stack.
constexpr unsigned kMaxDepth = 160;

int64_t divisorOf(int64_t value) {
  auto bits = static_cast<uint64_t>(value | Strides::kMaxDivisor);
  return static_cast<int64_t>(bits & -bits);
}

/// Steps and constants stay far from the ends of int64, so their sums cannot overflow.
std::optional<int64_t> small(int64_t value) {
  return llvm::isInt<32>(value) ? std::optional(value) : std::nullopt;
}

Strides unknown(Type type) {
  Strides strides;
  strides.steps.resize(indexBits(type));
  if (auto pointer = dyn_cast<tile::PointerType>(getElementTypeOrSelf(type)))
    strides.divisor = tile::elementBytes(pointer.getPointee());
  return strides;
}

Strides uniform(size_t bits, int64_t value) {
  Strides strides;
  strides.steps.assign(bits, 0);
  strides.divisor = divisorOf(value);
  strides.constant = small(value);
  return strides;
}

std::optional<int64_t> constantOf(const Strides &strides) {
  return strides.isUniform() ? strides.constant : std::nullopt;
}

/// Keeps only the constancy along `mask`.
Strides opaque(size_t bits, uint32_t mask, int64_t divisor = 1) {
  Strides strides;
  for (size_t bit = 0; bit < bits; ++bit)
    strides.steps.push_back((mask >> bit & 1) != 0 ? std::optional<int64_t>(0) : std::nullopt);
  strides.divisor = std::min(divisor, Strides::kMaxDivisor);
  return strides;
}

Strides scale(Strides strides, int64_t factor) {
  for (auto [bit, step] : llvm::enumerate(strides.steps))
    if (step && !small(*step * factor))
      strides.forget(bit);
  for (std::optional<int64_t> &step : strides.steps)
    if (step)
      *step *= factor;
  strides.divisor = std::min(strides.divisor * divisorOf(factor), Strides::kMaxDivisor);
  if (strides.constant)
    strides.constant = small(*strides.constant * factor);
  return strides;
}

Strides add(Strides lhs, Strides rhs) {
  for (unsigned bit = 0; bit < lhs.steps.size(); ++bit) {
    std::optional<int64_t> left = lhs.steps[bit], right = rhs.steps[bit];
    if (left && right && small(*left + *right)) {
      lhs.steps[bit] = *left + *right;
    } else {
      lhs.forget(bit);
      rhs.forget(bit);
    }
  }
  lhs.constant = lhs.constant && rhs.constant ? small(*lhs.constant + *rhs.constant) : std::nullopt;
  lhs.divisor = lhs.constant ? divisorOf(*lhs.constant) : std::min(lhs.divisor, rhs.divisor);
  return lhs;
}

Strides multiply(const Strides &lhs, const Strides &rhs) {
  if (std::optional<int64_t> factor = constantOf(rhs))
    return scale(lhs, *factor);
  if (std::optional<int64_t> factor = constantOf(lhs))
    return scale(rhs, *factor);
  return opaque(lhs.steps.size(), lhs.constantMask() & rhs.constantMask(),
                lhs.divisorWithout() * rhs.divisorWithout());
}

/// One of two values, chosen alike along the bits of `mask`.
Strides either(Strides lhs, Strides rhs, uint32_t mask = ~0U) {
  for (unsigned bit = 0; bit < lhs.steps.size(); ++bit) {
    if (lhs.steps[bit] != rhs.steps[bit] || (mask >> bit & 1) == 0) {
      lhs.forget(bit);
      rhs.forget(bit);
    }
  }
  lhs.divisor = std::min(lhs.divisor, rhs.divisor);
  if (lhs.constant != rhs.constant)
    lhs.constant.reset();
  return lhs;
}

/// Bits along which `value` stays between two neighbouring multiples of `period`, which divides
/// `bound`. Division by `bound` and comparison with it give one answer along them.
struct Window {
  uint32_t mask = 0;
  int64_t period = 1;
};

Window windowOf(const Strides &value, const Strides &bound) {
  uint32_t steady = bound.constantMask();
  for (int64_t period = std::min(value.divisor, bound.divisorWithout()); period > 1; period /= 2) {
    uint32_t mask = 0;
    int64_t span = 0;
    for (auto [bit, step] : llvm::enumerate(value.steps)) {
      if (step && *step % period != 0) {
        mask |= 1U << bit;
        span += *step > 0 ? *step : period;
      }
    }
    if (span < period && (mask & ~steady) == 0)
      return {mask | (value.constantMask() & steady), period};
  }
  return {value.constantMask() & steady, 1};
}

Strides divideUnsigned(const Strides &lhs, const Strides &rhs) {
  Window window = windowOf(lhs, rhs);
  Strides result = opaque(lhs.steps.size(), window.mask);
  if (constantOf(rhs) != window.period)
    return result;
  // Outside the window the division is exact. The steps carry over as long as the dividend does
  // not wrap, which holds while it stays between two multiples of its divisor.
  int64_t span = 0;
  for (std::optional<int64_t> step : lhs.steps)
    span += step && *step >= 0 ? *step : Strides::kMaxDivisor;
  if (span >= lhs.divisor)
    return result;
  for (auto [bit, step] : llvm::enumerate(lhs.steps))
    result.steps[bit] = step.value_or(0) / window.period;
  result.divisor = lhs.divisor / window.period;
  return result;
}

Strides remainderUnsigned(const Strides &lhs, const Strides &rhs) {
  Window window = windowOf(lhs, rhs);
  Strides result = opaque(lhs.steps.size(), 0, window.period);
  bool isExact = constantOf(rhs) == window.period;
  for (unsigned bit = 0; bit < lhs.steps.size(); ++bit) {
    if ((window.mask >> bit & 1) != 0)
      result.steps[bit] = lhs.steps[bit];
    else if (isExact)
      result.steps[bit] = 0;
  }
  if (isExact) {
    result.constant = 0;
    result.divisor = Strides::kMaxDivisor;
  }
  return result;
}

Strides compare(arith::CmpIPredicate predicate, const Strides &lhs, const Strides &rhs) {
  using enum arith::CmpIPredicate;
  size_t bits = lhs.steps.size();
  uint32_t mask = lhs.constantMask() & rhs.constantMask();
  if (llvm::is_contained({slt, ult, sge, uge}, predicate))
    mask = windowOf(lhs, rhs).mask;
  else if (predicate != eq && predicate != ne)
    mask = windowOf(rhs, lhs).mask;
  return opaque(bits, mask);
}

/// Widening keeps the steps unless the narrow value wraps between two elements. Offsets of 32
/// bits are taken not to; see `tile.addptr`.
Strides extend(Strides strides, Type narrow, bool isSigned) {
  unsigned width = getElementTypeOrSelf(narrow).getIntOrFloatBitWidth();
  if (isSigned && width >= 32)
    return strides;
  size_t bits = strides.steps.size();
  int64_t period = int64_t{1} << std::min(width - (isSigned ? 1 : 0), 30U);
  uint32_t kept = windowOf(strides, uniform(bits, period)).mask;
  for (unsigned bit = 0; bit < bits; ++bit)
    if ((kept >> bit & 1) == 0)
      strides.forget(bit);
  strides.divisor = std::min(strides.divisor, period);
  strides.constant.reset();
  return strides;
}

Strides applyHint(Strides strides, tile::HintOp hint) {
  ArrayRef<int64_t> shape = tile::shapeOf(hint.getType());
  ArrayRef<int32_t> values = hint.getValues();
  auto pointer = dyn_cast<tile::PointerType>(getElementTypeOrSelf(hint.getType()));
  int64_t unit = pointer ? tile::elementBytes(pointer.getPointee()) : 1;
  if (hint.getKind() == tile::HintKind::MultipleOf) {
    // The promise covers the start of each run along one dimension, so it holds for the base.
    for (int32_t value : values)
      strides.divisor = std::max(strides.divisor, divisorOf(value));
    return strides;
  }
  for (unsigned dimension = 0; dimension < shape.size(); ++dimension) {
    for (auto [position, bit] : llvm::enumerate(bitsOf(dimensionMask(shape, dimension))))
      if ((2U << position) <= std::min<unsigned>(values[dimension], kVectorBytes) &&
          !strides.steps[bit])
        strides.steps[bit] = hint.getKind() == tile::HintKind::Constant ? 0 : unit << position;
  }
  return strides;
}

} // namespace

int64_t Strides::divisorWithout(uint32_t mask) const {
  int64_t result = divisor;
  for (auto [bit, step] : llvm::enumerate(steps))
    if (step && (mask >> bit & 1) == 0)
      result = std::min(result, divisorOf(*step));
  return result;
}

uint32_t Strides::constantMask() const {
  uint32_t mask = 0;
  for (auto [bit, step] : llvm::enumerate(steps))
    if (step == 0)
      mask |= 1U << bit;
  return mask;
}

void Strides::forget(unsigned bit) {
  divisor = std::min(divisor, divisorOf(steps[bit].value_or(0)));
  steps[bit].reset();
  constant.reset();
}

Strides StrideAnalysis::of(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  if (depth == kMaxDepth)
    return unknown(value.getType());
  ++depth;
  Strides strides = compute(value);
  --depth;
  known[value] = strides;
  history.push_back(value);
  return strides;
}

Strides StrideAnalysis::compute(Value value) {
  Type type = value.getType();
  if (!isa<IntegerType, tile::PointerType>(getElementTypeOrSelf(type)))
    return unknown(type);
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    Operation *parent = argument.getOwner()->getParentOp();
    unsigned number = argument.getArgNumber();
    Strides strides = unknown(type);
    if (auto kernel = dyn_cast<tile::KernelOp>(parent))
      strides.divisor = std::max<int64_t>(strides.divisor, kernel.getDivisors()[number]);
    auto loop = dyn_cast<scf::ForOp>(parent);
    if (loop && number > 0)
      return ofCarried(argument, loop.getInitArgs()[number - 1],
                       loop.getYieldedValues()[number - 1]);
    if (auto repeat = dyn_cast<scf::WhileOp>(parent))
      return argument.getOwner() == repeat.getBeforeBody()
                 ? ofCarried(argument, repeat.getInits()[number],
                             repeat.getYieldOp().getOperand(number))
                 : of(repeat.getConditionOp().getArgs()[number]);
    if (loop)
      strides.divisor = std::min(of(loop.getLowerBound()).divisor, of(loop.getStep()).divisor);
    return strides;
  }
  unsigned number = cast<OpResult>(value).getResultNumber();
  if (auto loop = value.getDefiningOp<scf::ForOp>())
    return of(loop.getRegionIterArg(number));
  if (auto repeat = value.getDefiningOp<scf::WhileOp>())
    return of(repeat.getConditionOp().getArgs()[number]);
  if (auto branch = value.getDefiningOp<scf::IfOp>())
    return either(of(branch.thenYield().getOperand(number)),
                  of(branch.elseYield().getOperand(number)));
  return ofOperation(value.getDefiningOp());
}

/// Assumes that the value keeps the strides it starts with, and weakens that until it is true.
Strides StrideAnalysis::ofCarried(Value carried, Value first, Value next) {
  Strides assumed = of(first);
  assumed.constant.reset();
  while (assumed != unknown(carried.getType())) {
    size_t mark = history.size();
    known[carried] = assumed;
    Strides merged = either(assumed, of(next));
    if (merged == assumed)
      break;
    while (history.size() > mark)
      known.erase(history.pop_back_val());
    assumed = merged;
  }
  return assumed;
}

Strides StrideAnalysis::ofView(tile::ViewOp view) {
  ArrayRef<int64_t> shape = view.getType().getShape();
  int64_t unit = tile::elementBytes(view.getBase().getType().getPointee());
  Strides strides = unknown(view.getType());
  strides.divisor = of(view.getBase()).divisor;
  for (auto [dimension, value] : llvm::enumerate(view.getStrides())) {
    Strides stride = scale(of(value), unit);
    for (int32_t bit : bitsOf(dimensionMask(shape, dimension))) {
      strides.steps[bit] = stride.constant;
      if (!stride.constant)
        strides.divisor = std::min(strides.divisor, stride.divisor);
      stride = scale(stride, 2);
    }
  }
  std::optional<uint32_t> indexed = view.getIndexed();
  if (!indexed)
    return strides;
  Strides rows = scale(of(view.getOffsets()), unit);
  Strides offsets{SmallVector<std::optional<int64_t>, 16>(strides.steps.size(), 0), rows.divisor};
  for (auto [bit, step] : llvm::zip(bitsOf(dimensionMask(shape, *indexed)), rows.steps))
    offsets.steps[bit] = step;
  return add(strides, offsets);
}

Strides StrideAnalysis::ofOperation(Operation *op) {
  Type type = op->getResult(0).getType();
  unsigned bits = indexBits(type);
  auto operand = [&](unsigned index) { return of(op->getOperand(index)); };

  if (APInt value; matchPattern(op, m_ConstantInt(&value)))
    return uniform(bits, value.getSExtValue());
  if (auto view = dyn_cast<tile::ViewOp>(op))
    return ofView(view);
  if (auto hint = dyn_cast<tile::HintOp>(op)) {
    // Where steps are unknown, so are the runs whose starts are promised to be multiples.
    Strides source = operand(0);
    bool isCertain = hint.getKind() == tile::HintKind::MultipleOf &&
                     !llvm::is_contained(source.steps, std::nullopt);
    return trustsRunHints || isCertain ? applyHint(source, hint) : source;
  }
  if (isa<wave::ConvertOp>(op))
    return operand(0);
  if (isa<tile::IotaOp>(op)) {
    Strides strides = uniform(bits, 0);
    for (unsigned bit = 0; bit < bits; ++bit)
      strides.steps[bit] = int64_t{1} << bit;
    return strides;
  }
  if (isa<tile::SplatOp>(op)) {
    Strides strides = operand(0);
    strides.steps.assign(bits, 0);
    return strides;
  }
  if (isa<tile::ReshapeOp, tile::PermuteOp, tile::BroadcastOp>(op)) {
    Strides source = operand(0);
    Strides strides{{}, source.divisor, source.constant};
    for (int32_t bit : sourceBits(op))
      strides.steps.push_back(bit < 0 ? 0 : source.steps[bit]);
    return strides;
  }
  if (isa<tile::PtrCastOp>(op)) {
    Strides strides = operand(0);
    strides.divisor = std::max(strides.divisor, unknown(type).divisor);
    return strides;
  }
  if (isa<tile::AddPtrOp>(op)) {
    int64_t unit = unknown(type).divisor;
    return add(operand(0), scale(operand(1), unit));
  }
  if (isa<arith::ExtSIOp, arith::ExtUIOp>(op))
    return extend(operand(0), op->getOperand(0).getType(), isa<arith::ExtSIOp>(op));
  if (isa<arith::SelectOp>(op)) {
    uint32_t steady = tile::isTile(op->getOperand(0)) ? operand(0).constantMask() : ~0U;
    return either(operand(1), operand(2), steady);
  }
  if (!op->hasTrait<OpTrait::Elementwise>() && !isa<tile::LoadOp>(op))
    return unknown(op->getResult(0).getType());

  uint32_t steady = ~0U;
  for (Value input : op->getOperands())
    steady &= of(input).constantMask();
  Strides fallback = opaque(bits, isMemoryEffectFree(op) ? steady : 0, unknown(type).divisor);
  // Narrower integers wrap too soon for their steps to mean anything.
  auto integer = dyn_cast<IntegerType>(getElementTypeOrSelf(op->getOperand(0)));
  if (!integer || integer.getWidth() < 32)
    return fallback;

  if (auto comparison = dyn_cast<arith::CmpIOp>(op))
    return compare(comparison.getPredicate(), operand(0), operand(1));
  if (isa<arith::TruncIOp>(op))
    return getElementTypeOrSelf(type).isInteger(32) ? operand(0) : fallback;
  if (isa<arith::AddIOp>(op))
    return add(operand(0), operand(1));
  if (isa<arith::SubIOp>(op))
    return add(operand(0), scale(operand(1), -1));
  if (isa<arith::MulIOp>(op))
    return multiply(operand(0), operand(1));
  if (isa<arith::DivUIOp>(op))
    return divideUnsigned(operand(0), operand(1));
  if (isa<arith::RemUIOp>(op))
    return remainderUnsigned(operand(0), operand(1));
  if (isa<arith::RemSIOp, arith::MinSIOp, arith::MaxSIOp, arith::MinUIOp, arith::MaxUIOp,
          arith::OrIOp, arith::XOrIOp>(op))
    return opaque(bits, steady, std::min(operand(0).divisorWithout(), operand(1).divisorWithout()));
  if (op->getNumOperands() != 2)
    return fallback;

  int64_t amount = constantOf(operand(1)).value_or(-1);
  bool isShift = amount >= 0 && amount <= 30;
  if (isa<arith::ShLIOp>(op) && isShift)
    return scale(operand(0), int64_t{1} << amount);
  if (isa<arith::ShRSIOp, arith::ShRUIOp>(op) && isShift)
    return opaque(bits, windowOf(operand(0), uniform(bits, int64_t{1} << amount)).mask);
  if (isa<arith::AndIOp>(op) && amount > 0 && llvm::isMask_64(amount))
    return remainderUnsigned(operand(0), uniform(bits, amount + 1));
  if (isa<arith::AndIOp>(op))
    return opaque(bits, steady, std::max(operand(0).divisorWithout(), operand(1).divisorWithout()));
  return fallback;
}

Contiguity StrideAnalysis::contiguityOf(Operation *access, bool heedsCounts) {
  Value pointer = pointerOf(access);
  Strides strides = of(pointer);
  int64_t unit = unknown(pointer.getType()).divisor;
  Contiguity result;
  for (int64_t step = unit;; step *= 2) {
    auto *found = llvm::find(strides.steps, step);
    if (found == strides.steps.end())
      break;
    result.bits.push_back(static_cast<int32_t>(found - strides.steps.begin()));
  }

  uint32_t steady = maskOf(access) ? of(maskOf(access)).constantMask() : ~0U;
  if (auto view = pointer.getDefiningOp<tile::ViewOp>()) {
    for (auto [dimension, count] : llvm::enumerate(view.getCounts())) {
      uint32_t mask = dimensionMask(view.getType().getShape(), dimension);
      if (heedsCounts)
        steady &= ~mask | depositBits(of(count).divisor - 1, mask);
      if (!view.getStarts().empty())
        steady &= ~mask | depositBits(of(view.getStarts()[dimension]).divisor - 1, mask);
    }
  }
  for (unsigned count = 1; count <= result.bits.size() && (unit << count) <= kVectorBytes;
       ++count) {
    uint32_t vector = maskOf(ArrayRef(result.bits).take_front(count));
    if ((vector & ~steady) == 0 && strides.divisorWithout(vector) >= (unit << count))
      result.vectorBits = count;
  }
  return result;
}

} // namespace nereid
