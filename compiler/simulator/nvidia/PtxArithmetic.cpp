// PTX instructions that only compute (PTX ISA, "Instructions").
#include "compiler/simulator/nvidia/Ptx.h"

#include <algorithm>

namespace nereid::simulator::ptx {
namespace {

using Inputs = std::array<Row, 3>;

constexpr std::pair<std::string_view, IntegerOp> kBinaryIntegerOps[] = {
    {"add", IntegerOp::Add}, {"sub", IntegerOp::Sub}, {"div", IntegerOp::Div},
    {"rem", IntegerOp::Rem}, {"min", IntegerOp::Min}, {"max", IntegerOp::Max},
    {"and", IntegerOp::And}, {"or", IntegerOp::Or},   {"xor", IntegerOp::Xor},
};

constexpr std::pair<std::string_view, IntegerOp> kUnaryIntegerOps[] = {
    {"abs", IntegerOp::Abs},
    {"popc", IntegerOp::CountOnes},
    {"clz", IntegerOp::LeadingZeros},
    {"brev", IntegerOp::ReverseBits},
};

struct FloatInstruction {
  FloatOp op;
  unsigned arity;
};

constexpr std::pair<std::string_view, FloatInstruction> kFloatOps[] = {
    {"add", {FloatOp::Add, 2}},           {"sub", {FloatOp::Sub, 2}}, {"mul", {FloatOp::Mul, 2}},
    {"div", {FloatOp::Div, 2}},           {"fma", {FloatOp::Fma, 3}}, {"mad", {FloatOp::Fma, 3}},
    {"min", {FloatOp::Min, 2}},           {"max", {FloatOp::Max, 2}}, {"neg", {FloatOp::Neg, 1}},
    {"abs", {FloatOp::Abs, 1}},           {"rcp", {FloatOp::Div, 1}}, {"sqrt", {FloatOp::Sqrt, 1}},
    {"copysign", {FloatOp::CopySign, 2}},
};

constexpr std::pair<std::string_view, std::string_view> kApproximations[] = {
    {"ex2", "exp2"}, {"lg2", "log2"},  {"sin", "sin"},
    {"cos", "cos"},  {"tanh", "tanh"}, {"rsqrt", "rsqrt"},
};

constexpr std::pair<std::string_view, unsigned> kComparisons[] = {
    {"eq", Equal},
    {"ne", Less | Greater},
    {"lt", Less},
    {"lo", Less},
    {"le", Less | Equal},
    {"ls", Less | Equal},
    {"gt", Greater},
    {"hi", Greater},
    {"ge", Greater | Equal},
    {"hs", Greater | Equal},
    {"equ", Unordered | Equal},
    {"neu", Unordered | Less | Greater},
    {"ltu", Unordered | Less},
    {"leu", Unordered | Less | Equal},
    {"gtu", Unordered | Greater},
    {"geu", Unordered | Greater | Equal},
    {"num", Less | Equal | Greater},
    {"nan", Unordered},
};

/// As masks of `llvm.is.fpclass`. PTX counts zero as normal.
constexpr std::pair<std::string_view, unsigned> kClasses[] = {
    {"finite", 0x1F8},     {"infinite", 0x204}, {"number", 0x3FC},
    {"notanumber", 0x003}, {"normal", 0x168},   {"subnormal", 0x090},
};

/// Applies `compute` to each element of the operands, and writes the result.
template <class Compute>
void forEachElement(Instruction &it, PackedType type, unsigned arity, Compute compute) {
  if (it.operandCount() != arity + 1)
    return it.reject();
  std::array<Rows, 3> operands;
  for (unsigned index = 0; index < arity; ++index)
    operands[index] =
        regroup(it.b, {it.read(index + 1, type.whole())}, type.whole().bits, type.element.bits);
  Rows results;
  for (unsigned element = 0; element < type.count; ++element) {
    Inputs inputs{};
    for (unsigned index = 0; index < arity; ++index)
      inputs[index] = operands[index][element];
    results.push_back(compute(inputs));
  }
  it.write(type.whole(), regroup(it.b, results, type.element.bits, type.whole().bits));
}

/// The qualifiers that change a float on its way in or out.
struct FloatModifiers {
  explicit FloatModifiers(Instruction &it)
      : b(it.b), flushes(it.take("ftz")), saturates(it.take("sat")), rectifies(it.take("relu")) {}

  Row input(Type type, Row x) const {
    return flushes && type.isFloat() ? floatOp(b, FloatOp::FlushDenormal, type, x) : x;
  }
  Row output(Type type, Row x) const {
    if (rectifies)
      x = b.select(compare(b, Less | Equal, type, x, Builder::kZero), Builder::kZero, x);
    return saturates ? realOp(b, findRealFunction("saturate"), type, x) : x;
  }

  Builder &b;
  bool flushes, saturates, rectifies;
};

bool lowerFloat(Instruction &it, PackedType packed) {
  const FloatInstruction *exact = lookUp(kFloatOps, it.name);
  const std::string_view *approximate = lookUp(kApproximations, it.name);
  if (!exact && !approximate)
    return false;
  Builder &b = it.b;
  Type type = packed.element;
  FloatModifiers modifiers(it);
  Rounding rounding = it.takeRounding().value_or(Rounding::NearestEven);
  it.ignore({"approx", "full"});
  FloatOp op = exact ? exact->op : FloatOp::Abs;
  if ((op == FloatOp::Min || op == FloatOp::Max) && it.take("NaN"))
    op = op == FloatOp::Min ? FloatOp::Minimum : FloatOp::Maximum;

  forEachElement(it, packed, exact ? exact->arity : 1, [&](Inputs in) {
    for (Row &row : in)
      row = modifiers.input(type, row);
    if (it.name == "rcp")
      in = {b.constant(encode(type.format, 1)), in[0]};
    if (op == FloatOp::CopySign)
      std::swap(in[0], in[1]);
    Row result = approximate ? realOp(b, findRealFunction(*approximate), type, in[0])
                             : floatOp(b, op, type, in[0], in[1], in[2], rounding);
    return modifiers.output(type, modifiers.input(type, result));
  });
  return true;
}

void lowerMultiply(Instruction &it, Type type) {
  Builder &b = it.b;
  Row x = it.read(1, type), y = it.read(2, type);
  if (it.take("wide") && type.bits < 64) {
    Type wide{type.bits * 2, type.format};
    x = convert(b, type, wide, x);
    y = convert(b, type, wide, y);
    type = wide;
  }
  it.ignore({"lo"});
  Row product = integerOp(b, it.take("hi") ? IntegerOp::MulHigh : IntegerOp::Mul, type, x, y);
  if (it.name == "mad")
    product = integerOp(b, IntegerOp::Add, type, product, it.read(3, type));
  it.write(type, {product});
}

Word permuteBytes(Word low, Word high, Word selector) {
  Word bytes = high << 32 | low, result = 0;
  for (unsigned index = 0; index < 4; ++index, selector >>= 4) {
    Word byte = bytes >> (selector & 7) * 8 & 0xFF;
    result |= ((selector & 8) == 0 ? byte : byte >= 0x80 ? 0xFF : 0) << index * 8;
  }
  return result;
}

Word lookUpBits(Word x, Word y, Word z, Word table) {
  Word result = 0;
  for (unsigned entry : Lanes{table & 0xFF})
    result |= (entry & 4 ? x : ~x) & (entry & 2 ? y : ~y) & (entry & 1 ? z : ~z);
  return result & UINT32_MAX;
}

/// `width` is the type's, and negative if it is signed.
Word extractField(Word x, Word start, Word length, int64_t width) {
  auto bits = static_cast<Word>(std::abs(width));
  start &= 0xFF;
  length &= 0xFF;
  if (length == 0)
    return 0;
  Word field = start < bits ? x >> start & lowBits(length) : 0;
  if (width < 0 && (x >> (std::min(start + length, bits) - 1) & 1) != 0)
    field |= ~lowBits(start < bits ? std::min(length, bits - start) : 0);
  return field & lowBits(bits);
}

Row lowerBits(Instruction &it, Type type) {
  Builder &b = it.b;
  auto in = [&](unsigned index) { return it.read(index, type); };
  auto count = [&](unsigned index) { return it.read(index, kU32); };
  if (it.name == "shl" || it.name == "shr")
    return integerOp(b, it.name == "shl" ? IntegerOp::ShiftLeft : IntegerOp::ShiftRight, type,
                     in(1), count(2));
  if (it.name == "prmt")
    return b.map(lanewise([](Word x, Word y, Word z, Word) { return permuteBytes(x, y, z); }),
                 in(1), in(2), in(3));
  if (it.name == "lop3")
    return b.map(lanewise([](Word x, Word y, Word z, Word t) { return lookUpBits(x, y, z, t); }),
                 in(1), in(2), in(3), b.immediate(in(4)));
  if (it.name == "bfe")
    return b.map(lanewise([](Word x, Word y, Word z, Word width) {
                   return extractField(x, y, z, static_cast<int64_t>(width));
                 }),
                 in(1), count(2), count(3),
                 type.format == Format::Signed ? -Word{type.bits} : type.bits);
  if (it.name == "bfi") {
    auto field = [](Word start, Word length, Word, Word all) {
      return (start & 0xFF) < 64 ? lowBits(length & 0xFF) << (start & 0xFF) & all : 0;
    };
    Row moved = integerOp(b, IntegerOp::ShiftLeft, type, in(1), extractBits(b, count(3), 0, 8));
    return b.map(lanewise([](Word x, Word y, Word mask, Word) { return (x & mask) | (y & ~mask); }),
                 moved, in(2),
                 b.map(lanewise(field), count(3), count(4), Builder::kZero, lowBits(type.bits)));
  }
  if (it.name == "shf") {
    bool left = it.take("l");
    it.ignore({"r", "wrap"});
    Row shifted = funnelShift(b, type.bits, in(2), in(1), in(3), left);
    if (!it.take("clamp"))
      return shifted;
    return b.select(compare(b, Less, kU32, in(3), b.constant(type.bits)), shifted,
                    in(left ? 1 : 2));
  }
  return kNoRow;
}

void lowerDot4(Instruction &it, Type first) {
  Builder &b = it.b;
  Type second = it.takeType().element;
  Row sum = it.read(3, kU32);
  for (unsigned byte = 0; byte < 4; ++byte) {
    auto widen = [&](unsigned index, Type type) {
      return convert(b, {8, type.format}, kU32, extractBits(b, it.read(index, kU32), byte * 8, 8));
    };
    Row product = integerOp(b, IntegerOp::Mul, kU32, widen(1, first), widen(2, second));
    sum = integerOp(b, IntegerOp::Add, kU32, sum, product);
  }
  it.write(kU32, {sum});
}

bool lowerInteger(Instruction &it, PackedType packed) {
  Builder &b = it.b;
  Type type = packed.element;
  auto unary = [&](auto compute) {
    forEachElement(it, packed, 1, [&](Inputs in) { return compute(in[0]); });
  };
  if (const IntegerOp *binary = lookUp(kBinaryIntegerOps, it.name)) {
    IntegerOp op = *binary;
    if ((op == IntegerOp::Add || op == IntegerOp::Sub) && it.take("sat"))
      op = op == IntegerOp::Add ? IntegerOp::AddSaturate : IntegerOp::SubSaturate;
    forEachElement(it, packed, 2, [&](Inputs in) { return integerOp(b, op, type, in[0], in[1]); });
  } else if (const IntegerOp *op = lookUp(kUnaryIntegerOps, it.name)) {
    unary([&](Row x) { return integerOp(b, *op, type, x); });
  } else if (it.name == "neg") {
    unary([&](Row x) { return integerOp(b, IntegerOp::Sub, type, Builder::kZero, x); });
  } else if (it.name == "not") {
    unary([&](Row x) { return integerOp(b, IntegerOp::Xor, type, x, b.poison(type.bits)); });
  } else if (it.name == "cnot") {
    unary([&](Row x) { return compare(b, Equal, type, x, Builder::kZero); });
  } else if (it.name == "mul" || it.name == "mad") {
    lowerMultiply(it, type);
  } else if (it.name == "dp4a") {
    lowerDot4(it, type);
  } else if (Row result = lowerBits(it, type); result != kNoRow) {
    it.write(type, {result});
  } else {
    return false;
  }
  return true;
}

/// Also packs a list into a register, and the other way round.
void lowerMove(Instruction &it, Type type) {
  size_t from = std::max<size_t>(it.operand(1).items.size(), 1);
  size_t to = std::max<size_t>(it.operand(0).items.size(), 1);
  if (type.bits % from != 0 || type.bits % to != 0)
    return it.reject();
  Type source = from == 1 ? type : Type{static_cast<unsigned>(type.bits / from)};
  Type target{static_cast<unsigned>(type.bits / to)};
  it.write(target, regroup(it.b, it.readList(1, source), source.bits, target.bits));
}

/// Two scalar sources fill a pair from its upper half down.
void lowerConversion(Instruction &it, PackedType to) {
  Builder &b = it.b;
  PackedType from = it.takeType();
  std::optional<Rounding> integral = it.takeRounding("i");
  Rounding rounding = it.takeRounding().value_or(integral.value_or(Rounding::NearestEven));
  bool clamps = it.take("satfinite") || (!to.element.isFloat() && it.take("sat"));
  FloatModifiers modifiers(it);

  Rows elements;
  for (size_t index = it.operandCount(); index-- > 1;)
    for (Row row : regroup(b, {it.read(index, from.whole())}, from.whole().bits, from.element.bits))
      elements.push_back(row);
  if (elements.size() != to.count)
    return it.reject();
  for (Row &row : elements) {
    if (from.element == kF32)
      row = modifiers.input(kF32, row);
    if (integral && to.element.isFloat()) {
      constexpr std::string_view kNames[] = {"rint", "round", "trunc", "floor", "ceil"};
      row = realOp(b, findRealFunction(kNames[static_cast<unsigned>(rounding)]), from.element, row);
    }
    row = convert(b, from.element, to.element, row, rounding, clamps);
    if (to.element.isFloat())
      row = modifiers.output(to.element, to.element == kF32 ? modifiers.input(kF32, row) : row);
  }
  it.write(to.whole(), regroup(b, elements, to.element.bits, to.whole().bits));
}

/// `setp`, and `set`, which gives all ones or 1.0.
void lowerComparison(Instruction &it, PackedType first) {
  Builder &b = it.b;
  PackedType type = it.name == "set" ? it.takeType() : first;
  const auto *found =
      std::ranges::find_if(kComparisons, [&](auto row) { return it.take(row.first); });
  if (found == std::end(kComparisons) || type.count != 1 || first.count != 1)
    return it.reject();
  FloatModifiers modifiers(it);
  auto in = [&](unsigned index) {
    return modifiers.input(type.element, it.read(index, type.element));
  };
  Rows results{compare(b, found->second, type.element, in(1), in(2))};
  if (it.operand(0).items.size() == 2)
    results.push_back(integerOp(b, IntegerOp::Xor, {1}, results[0], b.constant(1)));
  for (std::string_view name : {"and", "or", "xor"})
    if (it.take(name))
      for (Row &row : results)
        row = integerOp(b, *lookUp(kBinaryIntegerOps, name), {1}, row, it.read(3, {1}));
  if (it.name == "setp")
    return it.write({1}, results);
  Type result = first.element;
  Word truth = result.isFloat() ? encode(result.format, 1) : lowBits(result.bits);
  it.write(result, {b.select(results[0], b.constant(truth), Builder::kZero)});
}

} // namespace

bool lowerArithmetic(Instruction &it) {
  if (!it.hasType())
    return false;
  PackedType packed = it.takeType();
  Type type = packed.whole();
  if (it.name == "mov") {
    lowerMove(it, type);
  } else if (it.name == "cvt") {
    lowerConversion(it, packed);
  } else if (it.name == "setp" || it.name == "set") {
    lowerComparison(it, packed);
  } else if (it.name == "selp") {
    it.write(type, {it.b.select(it.read(3, {1}), it.read(1, type), it.read(2, type))});
  } else if (it.name == "testp" && type.isFloat()) {
    for (auto [name, classes] : kClasses)
      if (it.take(name))
        it.write({1}, {classify(it.b, type, it.read(1, type), it.b.constant(classes))});
  } else {
    return packed.element.isFloat() ? lowerFloat(it, packed) : lowerInteger(it, packed);
  }
  return true;
}

} // namespace nereid::simulator::ptx
