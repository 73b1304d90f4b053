// Operators. On constants they follow Python; on tensors the builder has the rules.
#include "compiler/frontend/eval/Evaluator.h"
#include "compiler/frontend/eval/Tracer.h"

#include <llvm/ADT/APFloat.h>

#include <cmath>

using llvm::Twine;

namespace nereid::frontend {
namespace {

using Kind = Object::Kind;

constexpr WideInt kWideBits = 128;

template <class T>
bool holds(Operator op, const T &lhs, const T &rhs) {
  return op == Operator::Lt   ? lhs < rhs
         : op == Operator::Le ? lhs <= rhs
         : op == Operator::Gt ? lhs > rhs
                              : lhs >= rhs;
}

bool isSet(const Object &object) { return object.order() == Object::Order::Set; }

bool isFlag(const Object &object) {
  return object.memberOf() && object.memberOf()->derivesFrom("Flag");
}

/// Exact, even for an integer that no float equals.
std::partial_ordering orderOf(const Object &lhs, const Object &rhs) {
  if (lhs.isInteger() && rhs.isInteger())
    return lhs.integer() <=> rhs.integer();
  std::partial_ordering rounded = lhs.real() <=> rhs.real();
  if (rounded != 0 || lhs.isInteger() == rhs.isInteger() || std::abs(lhs.real()) >= 0x1p127)
    return rounded;
  auto whole = static_cast<WideInt>(lhs.real());
  return lhs.isInteger() ? lhs.integer() <=> whole : whole <=> rhs.integer();
}

/// The quotient rounded once, which that of the nearest floats is not.
double divide(WideInt a, WideInt b) {
  auto widen = [](WideInt value) {
    llvm::APFloat wide(llvm::APFloat::IEEEquad());
    wide.convertFromAPInt(llvm::APInt(kWideBits, std::bit_cast<std::array<uint64_t, 2>>(value)),
                          /*IsSigned=*/true, llvm::APFloat::rmNearestTiesToEven);
    return wide;
  };
  llvm::APFloat quotient = widen(a) / widen(b);
  bool isInexact = false;
  quotient.convert(llvm::APFloat::IEEEdouble(), llvm::APFloat::rmNearestTiesToEven, &isInexact);
  return quotient.convertToDouble();
}

std::optional<WideInt> power(WideInt base, WideInt exponent) {
  WideInt result = 1;
  for (; exponent > 0; exponent >>= 1) {
    if (((exponent & 1) != 0 && __builtin_mul_overflow(result, base, &result)) ||
        (exponent > 1 && __builtin_mul_overflow(base, base, &base)))
      return std::nullopt;
  }
  return result;
}

/// None on overflow. A divisor is not zero, and a shift or an exponent is not negative.
std::optional<WideInt> compute(Operator op, WideInt a, WideInt b) {
  WideInt result = 0;
  auto unless = [&](bool overflows) { return overflows ? std::nullopt : std::optional(result); };
  switch (op) {
  case Operator::Add:
    return unless(__builtin_add_overflow(a, b, &result));
  case Operator::Sub:
    return unless(__builtin_sub_overflow(a, b, &result));
  case Operator::Mul:
    return unless(__builtin_mul_overflow(a, b, &result));
  case Operator::FloorDiv:
    if (b == -1)
      return compute(Operator::Sub, 0, a);
    return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
  case Operator::Mod:
    result = b == -1 ? 0 : a % b;
    return result != 0 && (result < 0) != (b < 0) ? result + b : result;
  case Operator::Pow:
    return power(a, b);
  case Operator::Shl:
    return a == 0               ? 0
           : b >= kWideBits - 1 ? std::nullopt
                                : compute(Operator::Mul, a, WideInt{1} << b);
  case Operator::Shr:
    return a >> std::min(b, kWideBits - 1);
  case Operator::And:
    return a & b;
  case Operator::Or:
    return a | b;
  default:
    return a ^ b;
  }
}

} // namespace

bool Evaluator::truth(const Object &object) {
  if (object.isTensor())
    fail("expected a compile-time condition, got " + describe(object));
  if (!checkKnown(object) || object.isNone())
    return false;
  if (object.is(Kind::Member))
    return !object.memberOf()->derivesFrom("Flag") || truth(object.memberValue());
  if (isAggregate(object) && object.instanceOf()->attributes.contains("__bool__")) {
    Deeper deeper(*this);
    return deeper && truth(call(getAttribute(object, "__bool__"), {}));
  }
  if (object.instanceOf() && !object.instanceOf()->isTuple)
    return true;
  if (object.isNumber())
    return object.real() != 0;
  if (object.is(Kind::Symbol))
    return !equals(object, Object::ofInt(0));
  if (object.is(Kind::String))
    return !object.string().empty();
  if (object.is(Kind::Range))
    return !iterate(object).value_or(Objects()).empty();
  return !object.hasItems() || !object.items().empty();
}

bool Evaluator::equals(const Object &lhs, const Object &rhs) {
  Deeper deeper(*this);
  if (!checkKnown(lhs) || !checkKnown(rhs))
    return false;
  if ((lhs.isTensor() || rhs.isTensor()) && !lhs.isNone() && !rhs.isNone() && !lhs.isIdentical(rhs))
    fail("this compares " + describe(lhs.isTensor() ? lhs : rhs) + " at compile time");
  if (!deeper)
    return false;
  if (lhs.is(Kind::Symbol) || rhs.is(Kind::Symbol))
    return truth(Tracer::binary(*this, Operator::Eq, lhs, rhs));
  if (lhs.isNumber() && rhs.isNumber())
    return orderOf(lhs, rhs) == 0;
  if (lhs.is(Kind::String) && rhs.is(Kind::String))
    return charge(lhs.string().size() / sizeof(Object)) && lhs.string() == rhs.string();
  for (auto [self, other] : {std::pair(&lhs, &rhs), {&rhs, &lhs}})
    if (const Class *type = self->instanceOf(); type && type->attributes.contains("__eq__"))
      return truth(call(getAttribute(*self, "__eq__"), {{*other}}));
  if (!lhs.hasItems() || !rhs.hasItems())
    return lhs.isIdentical(rhs);
  // Kernels write lists where they mean tuples.
  bool isSameKind = lhs.kind() == rhs.kind() || (lhs.isSequence() && rhs.isSequence() && builder);
  if (!isSameKind || lhs.items().size() != rhs.items().size())
    return false;
  const Class *type = lhs.instanceOf(), *otherType = rhs.instanceOf();
  if (((type && !type->isTuple) || (otherType && !otherType->isTuple)) &&
      !(type && otherType && type->isSameAs(*otherType)))
    return false;
  if (isSet(lhs) || isSet(rhs))
    return isSet(lhs) && isSet(rhs) && llvm::all_of(lhs.items(), [&](const Object &item) {
             return find(rhs, item).has_value();
           });
  if (!lhs.is(Kind::Dict) && (!checkOrder(lhs) || !checkOrder(rhs)))
    return false;
  if (!lhs.is(Kind::Dict))
    return llvm::equal(lhs.items(), rhs.items(),
                       [&](const Object &a, const Object &b) { return equals(a, b); });
  for (size_t index = 0; index < lhs.items().size(); index += 2) {
    std::optional<size_t> other = find(rhs, lhs[index]);
    if (!other || !equals(lhs[index + 1], rhs[*other + 1]))
      return false;
  }
  return true;
}

Object Evaluator::unary(Operator op, const Object &operand) {
  if (operand.isTensor() && op == Operator::Negate && follows(8) && !frame->module->isPrelude())
    return builder->flipSign(operand.tensor());
  if (operand.isTensor())
    return builder->unary(op, operand.tensor());
  if (isAggregate(operand) &&
      (op != Operator::Not || operand.instanceOf()->attributes.contains("__not__")))
    return applyOverload(op, operand, {});
  Object result;
  if (op == Operator::Not)
    result = Object::ofBool(!truth(operand));
  else if (op == Operator::Invert && isFlag(operand))
    result = combineFlags(op, operand, operand);
  else if (operand.is(Kind::Float) && op != Operator::Invert)
    result = Object::ofFloat(op == Operator::Negate ? -operand.real() : operand.real());
  else if (!operand.isInteger() && !operand.is(Kind::Symbol))
    return fail("'" + Twine(spellingOf(op)) + "' does not apply to " + describe(operand),
                "TypeError");
  else if (op == Operator::Negate)
    result = binary(Operator::Sub, Object::ofInt(0), operand);
  else if (operand.is(Kind::Symbol))
    result = op == Operator::Invert ? binary(Operator::Sub, Object::ofInt(-1), operand) : operand;
  else
    result = Object::ofInt(op == Operator::Invert ? ~operand.integer() : operand.integer());
  result.isConstexpr = operand.isConstexpr;
  return result;
}

Object Evaluator::binary(Operator op, const Object &lhs, const Object &rhs) {
  if (failure)
    return {};
  auto isOperand = [](const Object &value) { return value.isTensor() || value.isNumber(); };
  Object result;
  if (op == Operator::Is || op == Operator::IsNot) {
    result = Object::ofBool(lhs.isIdentical(rhs) == (op == Operator::Is));
  } else if ((lhs.isTensor() || rhs.isTensor()) && isOperand(lhs) && isOperand(rhs)) {
    return binaryOnTensors(op, lhs, rhs);
  } else if ((isAggregate(lhs) || isAggregate(rhs)) && op <= Operator::Ge) {
    return applyOverload(op, lhs, rhs);
  } else if (op == Operator::Eq || op == Operator::Ne) {
    result = Object::ofBool(equals(lhs, rhs) == (op == Operator::Eq));
  } else if (op == Operator::In || op == Operator::NotIn) {
    result = Object::ofBool(truth(contains(rhs, lhs)) == (op == Operator::In));
  } else if (isSet(lhs) && isSet(rhs)) {
    result = call(prelude("builtins", "_on_sets"),
                  {{Object::ofString(std::string(spellingOf(op))), lhs, rhs}});
  } else if (lhs.is(Kind::Symbol) || rhs.is(Kind::Symbol)) {
    result = Tracer::binary(*this, op, lhs, rhs);
  } else if (isComparison(op)) {
    result = compare(op, lhs, rhs);
  } else if ((isFlag(lhs) || isFlag(rhs)) &&
             (op == Operator::And || op == Operator::Or || op == Operator::Xor)) {
    result = combineFlags(op, lhs, rhs);
  } else if (lhs.isInteger() && rhs.isInteger() && op != Operator::MatMul) {
    result = binaryOnIntegers(op, lhs, rhs);
  } else if (lhs.isNumber() && rhs.isNumber() && op <= Operator::Pow) {
    result = binaryOnFloats(op, lhs.real(), rhs.real());
  } else {
    result = binaryOnCollections(op, lhs, rhs);
  }
  if (!result)
    return fail("'" + Twine(spellingOf(op)) + "' does not apply to " + describe(lhs) + " and " +
                    describe(rhs),
                "TypeError");
  result.isConstexpr = lhs.isConstexpr || rhs.isConstexpr;
  return result;
}

Object Evaluator::binaryOnTensors(Operator op, const Object &lhs, const Object &rhs) {
  if (isDivision(op) && op != Operator::Div && rhs.isInteger() && rhs.integer() == 0 &&
      lhs.dtype().isInt())
    return fail("division by zero");
  std::array operands{lhs.operand(), rhs.operand()};
  // The prelude is written by the rules of 3.6, whoever calls it.
  if (follows(9) && !frame->module->isPrelude() && !lhs.dtype().isPointer() &&
      !rhs.dtype().isPointer()) {
    if (isComparison(op))
      llvm::copy(builder->unifyAll(operands, /*isDivision=*/false), operands.begin());
    for (Operand &operand : operands)
      if (isDivision(op) && operand.tensor.type.isFp8())
        operand = builder->cast(operand.tensor, ScalarType::F32);
  }
  return builder->binary(op, operands[0], operands[1]);
}

Object Evaluator::binaryOnIntegers(Operator op, const Object &lhs, const Object &rhs) {
  WideInt b = rhs.integer();
  if (op == Operator::Div && b != 0)
    return Object::ofFloat(divide(lhs.integer(), b));
  if ((op == Operator::Pow && b < 0) || (isDivision(op) && b == 0))
    return binaryOnFloats(op, lhs.real(), rhs.real());
  if ((op == Operator::Shl || op == Operator::Shr) && b < 0)
    return fail("cannot shift by the negative count " + format(rhs), "ValueError");
  std::optional<WideInt> result = compute(op, lhs.integer(), b);
  if (!result)
    return fail("the result is beyond the limit of 128 bits for a constant");
  if (op >= Operator::And && lhs.is(Kind::Bool) && rhs.is(Kind::Bool))
    return Object::ofBool(*result != 0);
  return Object::ofInt(*result);
}

Object Evaluator::binaryOnFloats(Operator op, double a, double b) {
  if ((isDivision(op) && b == 0) || (op == Operator::Pow && a == 0 && b < 0))
    return fail("division by zero", "ZeroDivisionError");
  double remainder = isDivision(op) ? std::fmod(a, b) : 0;
  if (remainder != 0 && (remainder < 0) != (b < 0))
    remainder += b;
  switch (op) {
  case Operator::Add:
    return Object::ofFloat(a + b);
  case Operator::Sub:
    return Object::ofFloat(a - b);
  case Operator::Mul:
    return Object::ofFloat(a * b);
  case Operator::Div:
    return Object::ofFloat(a / b);
  case Operator::FloorDiv:
    return Object::ofFloat(a == remainder ? std::copysign(0.0, a / b)
                                          : std::round((a - remainder) / b));
  case Operator::Mod:
    return Object::ofFloat(remainder == 0 ? std::copysign(0.0, b) : remainder);
  default:
    if (a < 0 && std::isfinite(a) && std::isfinite(b) && b != std::floor(b))
      return fail("the result is a complex number");
    if (std::isinf(std::pow(a, b)) && std::isfinite(a) && std::isfinite(b))
      return fail("the result is too large for a float", "OverflowError");
    return Object::ofFloat(std::pow(a, b));
  }
}

Object Evaluator::binaryOnCollections(Operator op, const Object &lhs, const Object &rhs) {
  bool isText = lhs.is(Kind::String);
  size_t length = isText ? lhs.string().size() : lhs.items().size();
  if (op == Operator::Mul && lhs.isInteger())
    return binaryOnCollections(op, rhs, lhs);
  if (op == Operator::Mod && isText)
    return failHostOnly("cannot evaluate '%' formatting");
  if (op == Operator::Or && lhs.is(Kind::Dict) && rhs.is(Kind::Dict)) {
    Object merged = charge(length) ? lhs.withItems(lhs.items()) : Object();
    for (size_t index = 0; index < rhs.items().size(); index += 2)
      setItem(merged, rhs[index], rhs[index + 1]);
    if (merged)
      merged.setOrder(std::max(lhs.order(), rhs.order()));
    return merged;
  }
  if (!isText && !lhs.isSequence())
    return {};

  llvm::SmallVector<const Object *> parts;
  if (op == Operator::Add && (isText ? rhs.is(Kind::String) : rhs.isSequence())) {
    if (checkLength(length + (isText ? rhs.string().size() : rhs.items().size())))
      parts = {&lhs, &rhs};
  } else if (op == Operator::Mul && rhs.isInteger()) {
    WideInt count = std::clamp<WideInt>(rhs.integer(), 0, length == 0 ? 0 : INT32_MAX);
    if (checkLength(count * length))
      parts.assign(static_cast<size_t>(count), &lhs);
  } else {
    return {};
  }
  std::string text;
  Objects items;
  for (const Object *part : parts) {
    text += isText ? part->string() : "";
    llvm::append_range(items, part->items());
  }
  if (isText)
    return Object::ofString(std::move(text));
  Object joined = Object::ofItems(lhs.kind(), std::move(items));
  joined.setOrder(std::min(std::max(lhs.order(), rhs.order()), Object::Order::Open));
  return joined;
}

Object Evaluator::compare(Operator op, const Object &lhs, const Object &rhs) {
  if (lhs.isNumber() && rhs.isNumber()) {
    std::partial_ordering order = orderOf(lhs, rhs);
    return Object::ofBool(order != std::partial_ordering::unordered && holds(op,
                                                                             order < 0   ? -1
                                                                             : order > 0 ? 1
                                                                                         : 0,
                                                                             0));
  }
  if (lhs.is(Kind::String) && rhs.is(Kind::String) && charge(lhs.string().size() / sizeof(Object)))
    return Object::ofBool(holds(op, lhs.string(), rhs.string()));
  Deeper deeper(*this);
  if (!deeper || !lhs.isSequence() || !rhs.isSequence())
    return {};
  if (!checkOrder(lhs) || !checkOrder(rhs))
    return {};
  for (auto [a, b] : llvm::zip(lhs.items(), rhs.items()))
    if (!equals(a, b))
      return compare(op, a, b);
  return Object::ofBool(holds(op, lhs.items().size(), rhs.items().size()));
}

Object Evaluator::contains(const Object &container, const Object &item) {
  if (container.is(Kind::String) && item.is(Kind::String))
    return Object::ofBool(charge(container.string().size()) &&
                          llvm::StringRef(container.string()).contains(item.string()));
  if (const Class *type = container.instanceOf(); type && type->attributes.contains("__contains__"))
    return call(getAttribute(container, "__contains__"), {{item}});
  if (isFlag(container) && isFlag(item))
    return Object::ofBool((item.memberValue().integer() & ~container.memberValue().integer()) == 0);
  if (container.is(Kind::Class) && !item.memberOf())
    return failHostOnly("whether an enum holds a value depends on the version of Python");
  if (container.is(Kind::String))
    return fail("only a string can be in a string, but this is " + describe(item), "TypeError");
  std::optional<Objects> items = iterate(container, /*inAnyOrder=*/true);
  return items ? Object::ofBool(find(Object::ofTuple(*items), item).has_value()) : Object();
}

} // namespace nereid::frontend
