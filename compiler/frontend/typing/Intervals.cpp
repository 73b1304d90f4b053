// Interval arithmetic, as code that runs in the kernel.
//
// The ops being bounded have already been built, on the first value of each extent. That is one
// point of the box, so wherever an op's operands do not vary its own result is exact. This settles
// what has no rule here, such as a load through `position // 128`.
#include "compiler/frontend/typing/Transforms.h"

using namespace mlir;

namespace nereid::frontend {
namespace {

using enum Operator;
using enum ScalarType;

/// Bounds are `int64`: the signed value, or 0 and 1 for a bool. Floats and pointers have none.
/// Each part broadcasts to the shape of the value that it describes.
struct Interval {
  Tensor low, high;
  Tensor isFixed;
};

/// What a rule makes of an op, and where that holds; everywhere if `holds` is null.
struct Estimate {
  Tensor low, high, holds;
};

unsigned widthOf(Value value) {
  auto type = dyn_cast<IntegerType>(getElementTypeOrSelf(value));
  return type ? type.getWidth() : 0;
}

class Bounder {
public:
  explicit Bounder(TensorBuilder &builder) : builder(builder) {}

  void assume(const Extent &extent) {
    known[extent.first.value] = between(wide(extent.first.value), builder.cast(extent.last, I64));
  }

  Interval of(Value value) {
    if (auto found = known.find(value); found != known.end())
      return found->second;
    Tensor exact = widthOf(value) > 0 ? wide(value) : Tensor();
    return {exact, exact, builder.constant(Literal::ofInt(1), Bool)};
  }

  void visit(Operation *op) {
    if (isa<tile::SplatOp, tile::BroadcastOp, tile::HintOp>(op)) {
      Interval same = of(op->getOperand(0));
      known[op->getResult(0)] = same;
    } else if (isa<tile::ReshapeOp, tile::PermuteOp>(op)) {
      relabel(op);
    } else {
      for (Value result : op->getResults()) {
        Interval interval = compute(op, result);
        known[result] = interval;
      }
    }
  }

private:
  Tensor apply(Operator op, const Operand &lhs, const Operand &rhs) {
    return builder.binary(op, lhs, rhs);
  }
  Tensor number(int64_t value) { return builder.constant(Literal::ofInt(value), I64); }
  Tensor least(Tensor lhs, Tensor rhs) { return builder.extremum(false, lhs, rhs, false); }
  Tensor most(Tensor lhs, Tensor rhs) { return builder.extremum(true, lhs, rhs, false); }
  Tensor both(Tensor lhs, Tensor rhs) {
    return lhs && rhs ? apply(And, lhs, rhs) : lhs ? lhs : rhs;
  }
  Tensor within(Tensor low, Tensor high, int64_t min, int64_t max) {
    return both(apply(Ge, low, number(min)), apply(Le, high, number(max)));
  }
  Tensor isNatural(const Interval &x) { return apply(Ge, x.low, number(0)); }
  Interval between(Tensor low, Tensor high) { return {low, high, apply(Eq, low, high)}; }
  Tensor wide(Value value) {
    unsigned width = widthOf(value);
    return builder.cast({value, width == 1 ? Bool : intOfWidth(width, true)}, I64);
  }

  void relabel(Operation *op) {
    Interval interval = of(op->getOperand(0));
    for (Tensor *part : {&interval.low, &interval.high, &interval.isFixed}) {
      if (!*part)
        continue;
      *part = builder.broadcastTo(*part, tile::shapeOf(op->getOperand(0).getType()));
      auto permute = dyn_cast<tile::PermuteOp>(op);
      *part = permute ? builder.permute(*part, permute.getOrder())
                      : builder.reshape(*part, tile::shapeOf(op->getResult(0).getType()));
    }
    known[op->getResult(0)] = interval;
  }

  Interval compute(Operation *op, Value result) {
    bool isPointwise = op->hasTrait<OpTrait::Elementwise>() || isa<tile::LoadOp>(op);
    Tensor isFixed = builder.constant(Literal::ofInt(isPointwise ? 1 : 0), Bool);
    SmallVector<Interval, 3> operands;
    if (isPointwise)
      for (Value operand : op->getOperands())
        isFixed = both(isFixed, operands.emplace_back(of(operand)).isFixed);
    unsigned width = widthOf(result);
    if (width == 0)
      return {{}, {}, isFixed};

    int64_t min = width == 1 ? 0 : llvm::minIntN(width),
            max = width == 1 ? 1 : llvm::maxIntN(width);
    Tensor exact = wide(result);
    Tensor low = builder.select(isFixed, exact, number(min));
    Tensor high = builder.select(isFixed, exact, number(max));
    if (std::optional<Estimate> found = isPointwise ? estimate(op, operands) : std::nullopt) {
      Tensor holds = both(found->holds, within(found->low, found->high, min, max));
      holds = both(holds, builder.unary(Not, isFixed));
      low = builder.select(holds, found->low, low);
      high = builder.select(holds, found->high, high);
    }
    return between(low, high);
  }

  std::optional<Estimate> estimate(Operation *op, ArrayRef<Interval> operands) {
    if (!llvm::all_of(op->getOperands(), widthOf))
      return std::nullopt;
    const Interval &a = operands.front(), &b = operands.back();
    bool isBool = widthOf(op->getOperands().back()) == 1;
    if (isa<arith::SelectOp>(op))
      return choose(a, operands[1], b);
    if (isa<arith::ExtUIOp>(op))
      return Estimate{a.low, a.high, isNatural(a)};
    if (isBool)
      return logic(op, a, b);
    if (auto compare = dyn_cast<arith::CmpIOp>(op))
      return comparison(compare.getPredicate(), a, b);
    if (isa<arith::ExtSIOp, arith::TruncIOp>(op))
      return Estimate{a.low, a.high};
    // Unsigned ops are signed ones where nothing is negative.
    Tensor holds;
    if (isa<arith::DivUIOp, arith::RemUIOp, arith::ShRUIOp, arith::MinUIOp, arith::MaxUIOp>(op))
      holds = both(isNatural(a), isNatural(b));
    // The bounds themselves must not overflow.
    int64_t limit = isa<arith::MulIOp, arith::ShLIOp>(op) ? INT32_MAX : INT64_MAX / 2;
    if (widthOf(op->getResult(0)) > 32)
      for (const Interval &operand : operands)
        holds = both(holds, within(operand.low, operand.high, -limit, limit));
    std::optional<Estimate> found = arithmetic(op, a, b);
    if (found)
      found->holds = both(found->holds, holds);
    return found;
  }

  std::optional<Estimate> logic(Operation *op, const Interval &a, const Interval &b) {
    if (!isa<arith::AndIOp, arith::OrIOp>(op))
      return std::nullopt;
    Operator kind = isa<arith::AndIOp>(op) ? And : Or;
    return Estimate{apply(kind, a.low, b.low), apply(kind, a.high, b.high)};
  }

  Estimate choose(const Interval &condition, const Interval &a, const Interval &b) {
    auto pick = [&](Tensor ifTrue, Tensor ifFalse, Tensor either) {
      return builder.select(condition.low, ifTrue, builder.select(condition.high, either, ifFalse));
    };
    return {pick(a.low, b.low, least(a.low, b.low)), pick(a.high, b.high, most(a.high, b.high))};
  }

  Estimate comparison(arith::CmpIPredicate predicate, Interval a, Interval b) {
    using enum arith::CmpIPredicate;
    if (llvm::is_contained({sgt, sge, ugt, uge}, predicate))
      std::swap(a, b);
    Operator order = llvm::is_contained({slt, sgt, ult, ugt}, predicate) ? Lt : Le;
    Tensor always = apply(order, a.high, b.low), sometimes = apply(order, a.low, b.high);
    if (predicate == eq || predicate == ne) {
      always = both(always, apply(Le, b.high, a.low));
      sometimes = both(sometimes, apply(Le, b.low, a.high));
    }
    if (predicate == ne)
      std::tie(always, sometimes) =
          std::pair(builder.unary(Not, sometimes), builder.unary(Not, always));
    bool isUnsigned = llvm::is_contained({ult, ule, ugt, uge}, predicate);
    return {builder.cast(always, I64), builder.cast(sometimes, I64),
            isUnsigned ? both(isNatural(a), isNatural(b)) : Tensor()};
  }

  std::optional<Estimate> arithmetic(Operation *op, const Interval &a, const Interval &b) {
    if (isa<arith::AddIOp>(op))
      return Estimate{apply(Add, a.low, b.low), apply(Add, a.high, b.high)};
    if (isa<arith::SubIOp>(op))
      return Estimate{apply(Sub, a.low, b.high), apply(Sub, a.high, b.low)};
    if (isa<arith::MulIOp>(op)) {
      Tensor w = apply(Mul, a.low, b.low), x = apply(Mul, a.low, b.high);
      Tensor y = apply(Mul, a.high, b.low), z = apply(Mul, a.high, b.high);
      return Estimate{least(least(w, x), least(y, z)), most(most(w, x), most(y, z))};
    }
    if (isa<arith::MinSIOp, arith::MinUIOp>(op))
      return Estimate{least(a.low, b.low), least(a.high, b.high)};
    if (isa<arith::MaxSIOp, arith::MaxUIOp>(op))
      return Estimate{most(a.low, b.low), most(a.high, b.high)};
    if (isa<arith::AndIOp>(op))
      return Estimate{number(0), least(a.high, b.high), both(isNatural(a), isNatural(b))};
    if (isa<arith::ShLIOp, arith::ShRSIOp, arith::ShRUIOp>(op)) {
      Operator shift = isa<arith::ShLIOp>(op) ? Shl : Shr;
      Tensor count = apply(And, b.low, number(31));
      return Estimate{apply(shift, a.low, count), apply(shift, a.high, count),
                      both(b.isFixed, apply(Eq, count, b.low))};
    }
    if (isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(op))
      return division(a, b, isa<arith::RemSIOp, arith::RemUIOp>(op));
    if (auto math = dyn_cast<tile::MathOp>(op); math && math.getFunction() == "abs") {
      Tensor low = builder.unary(Negate, a.high), high = builder.unary(Negate, a.low);
      return Estimate{most(most(a.low, low), number(0)), most(a.high, high)};
    }
    return std::nullopt;
  }

  /// Both round towards zero. A remainder rises with the dividend while the quotient stays.
  Estimate division(const Interval &a, const Interval &b, bool isRemainder) {
    Tensor divisor = most(b.low, number(1));
    Tensor holds = both(b.isFixed, apply(Eq, divisor, b.low));
    Tensor low = apply(FloorDiv, a.low, divisor), high = apply(FloorDiv, a.high, divisor);
    if (!isRemainder)
      return {low, high, holds};
    Tensor stays = apply(Eq, low, high), largest = apply(Sub, divisor, number(1));
    Tensor lowest = most(least(a.low, number(0)), builder.unary(Negate, largest));
    return {
        builder.select(stays, apply(Mod, a.low, divisor), lowest),
        builder.select(stays, apply(Mod, a.high, divisor), least(most(a.high, number(0)), largest)),
        holds};
  }

  TensorBuilder &builder;
  DenseMap<Value, Interval> known;
};

bool hasCloseRule(Operation *op) {
  using namespace arith;
  if (auto compare = dyn_cast<CmpIOp>(op))
    return compare.getPredicate() < CmpIPredicate::ult;
  if (auto math = dyn_cast<tile::MathOp>(op))
    return math.getFunction() == "abs" && widthOf(op->getResult(0)) > 0;
  if (isa<AndIOp, OrIOp, XOrIOp>(op))
    return widthOf(op->getResult(0)) == 1;
  return isa<tile::SplatOp, tile::BroadcastOp, tile::HintOp, tile::ReshapeOp, tile::PermuteOp,
             SelectOp, ExtSIOp, ExtUIOp, TruncIOp, AddIOp, SubIOp, MulIOp, MinSIOp, MaxSIOp, ShLIOp,
             ShRSIOp, DivSIOp, RemSIOp>(op);
}

} // namespace

bool isBoundable(Value result, ArrayRef<Value> sources) {
  return llvm::all_of(opsBetween(sources, result), hasCloseRule);
}

std::pair<Tensor, Tensor> bound(TensorBuilder &builder, Tensor result, ArrayRef<Extent> extents) {
  Bounder bounder(builder);
  SmallVector<Value> sources;
  for (const Extent &extent : extents) {
    bounder.assume(extent);
    sources.push_back(extent.first.value);
  }
  for (Operation *op : opsBetween(sources, result.value))
    bounder.visit(op);
  Interval interval = bounder.of(result.value);
  return {builder.broadcastTo(interval.low, result.shape()),
          builder.broadcastTo(interval.high, result.shape())};
}

} // namespace nereid::frontend
