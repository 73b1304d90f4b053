// The intrinsics that every target has (LLVM Language Reference, "Intrinsic Functions").
#include "compiler/simulator/lower/Call.h"
#include "compiler/simulator/lower/Waves.h"

#include <algorithm>
#include <cmath>

namespace nereid::simulator {
namespace {

struct IntegerIntrinsic {
  IntegerOp op;
  Format format = Format::Unsigned;
};

constexpr std::pair<std::string_view, IntegerIntrinsic> kIntegerIntrinsics[] = {
    {"add", {IntegerOp::Add}},
    {"mul", {IntegerOp::Mul}},
    {"and", {IntegerOp::And}},
    {"or", {IntegerOp::Or}},
    {"xor", {IntegerOp::Xor}},
    {"smin", {IntegerOp::Min, Format::Signed}},
    {"smax", {IntegerOp::Max, Format::Signed}},
    {"umin", {IntegerOp::Min}},
    {"umax", {IntegerOp::Max}},
    {"sadd.sat", {IntegerOp::AddSaturate, Format::Signed}},
    {"ssub.sat", {IntegerOp::SubSaturate, Format::Signed}},
    {"uadd.sat", {IntegerOp::AddSaturate}},
    {"usub.sat", {IntegerOp::SubSaturate}},
    {"abs", {IntegerOp::Abs}},
    {"ctpop", {IntegerOp::CountOnes}},
    {"ctlz", {IntegerOp::LeadingZeros}},
    {"cttz", {IntegerOp::TrailingZeros}},
    {"bitreverse", {IntegerOp::ReverseBits}},
    {"ptrmask", {IntegerOp::And}},
};

constexpr std::pair<std::string_view, FloatOp> kFloatIntrinsics[] = {
    {"fma", FloatOp::Fma},           {"fmuladd", FloatOp::Fma},      {"fabs", FloatOp::Abs},
    {"minnum", FloatOp::Min},        {"maxnum", FloatOp::Max},       {"minimumnum", FloatOp::Min},
    {"maximumnum", FloatOp::Max},    {"minimum", FloatOp::Minimum},  {"maximum", FloatOp::Maximum},
    {"fadd", FloatOp::Add},          {"fmul", FloatOp::Mul},         {"fmin", FloatOp::Min},
    {"fmax", FloatOp::Max},          {"fminimum", FloatOp::Minimum}, {"fmaximum", FloatOp::Maximum},
    {"copysign", FloatOp::CopySign},
};

constexpr std::string_view kWithoutEffect[] = {"assume",
                                               "lifetime.start",
                                               "lifetime.end",
                                               "donothing",
                                               "sideeffect",
                                               "prefetch",
                                               "experimental.noalias.scope.decl"};

Type asSigned(Type type) { return {type.bits, Format::Signed}; }

/// `sadd.with.overflow` and its kin.
Rows withOverflow(Builder &b, std::string_view name, Type type, Row x, Row y) {
  bool isSigned = name[0] == 's';
  if (isSigned)
    type = asSigned(type);
  if (name[1] == 'm') {
    Row low = integerOp(b, IntegerOp::Mul, type, x, y);
    Row sign = integerOp(b, IntegerOp::ShiftRight, type, low, b.constant(type.bits));
    return {low,
            compare(b, Less | Greater, type, integerOp(b, IntegerOp::MulHigh, type, x, y), sign)};
  }
  bool adds = name[1] == 'a';
  Row wrapped = integerOp(b, adds ? IntegerOp::Add : IntegerOp::Sub, type, x, y);
  Row clamped = integerOp(b, adds ? IntegerOp::AddSaturate : IntegerOp::SubSaturate, type, x, y);
  return {wrapped, compare(b, Less | Greater, type, wrapped, clamped)};
}

/// One element of each result, or none for an unknown name.
Rows lowerElement(Builder &b, std::string_view name, Type type, Type result, std::array<Row, 3> in,
                  unsigned secondBits) {
  auto [x, y, z] = in;
  if (const IntegerIntrinsic *it = lookUp(kIntegerIntrinsics, name))
    return {integerOp(b, it->op, {type.bits, it->format}, x, y)};
  if (const FloatOp *op = lookUp(kFloatIntrinsics, name))
    return {floatOp(b, *op, type, x, y, z)};
  if (RealFunction f = findRealFunction(name == "nearbyint" || name == "roundeven" ? "rint" : name))
    return {realOp(b, f, type, x)};
  if (name == "pow")
    return {realOp(b, [](double p, double q, double) { return std::pow(p, q); }, type, x, y)};
  if (name == "ldexp")
    return {scale(b, type, x, y, secondBits)};
  if (name == "frexp")
    return splitExponent(b, type, x);
  if (name == "is.fpclass")
    return {classify(b, type, x, y)};
  if (name == "canonicalize" || name == "expect" || name == "arithmetic.fence")
    return {x};
  if (name == "fptosi.sat" || name == "fptoui.sat")
    return {convert(b, type, name[4] == 's' ? asSigned(result) : result, x, Rounding::TowardZero)};
  if (name == "lrint" || name == "llrint" || name == "lround" || name == "llround")
    return {convert(b, type, asSigned(result), x,
                    name.ends_with("int") ? Rounding::NearestEven : Rounding::NearestAway)};
  if (name == "fptrunc.round")
    return {convert(b, type, result, x, static_cast<Rounding>(b.immediate(y)))};
  if (name == "fshl" || name == "fshr")
    return {funnelShift(b, type.bits, x, y, z, name == "fshl")};
  if (name.ends_with(".with.overflow"))
    return withOverflow(b, name, type, x, y);
  if (name == "scmp" || name == "ucmp") {
    Type operand = name == "scmp" ? asSigned(type) : type;
    return {integerOp(b, IntegerOp::Sub, result, compare(b, Greater, operand, x, y),
                      compare(b, Less, operand, x, y))};
  }
  if (name == "bswap") {
    Rows bytes = regroup(b, {x}, type.bits, 8);
    std::ranges::reverse(bytes);
    return regroup(b, bytes, 8, type.bits);
  }
  return {};
}

std::optional<Rows> lowerReduction(Builder &b, std::string_view name, const Call &call) {
  Rows result;
  for (const Value &value : call.arguments) {
    for (Row row : value.rows) {
      result = result.empty() ? Rows{row}
                              : lowerElement(b, name, value.element, value.element,
                                             {result[0], row, Builder::kZero}, 0);
      if (result.empty())
        return std::nullopt;
    }
  }
  return result;
}

Rows lowerTransfer(Builder &b, const Call &call) {
  constexpr Word kLongest = 4096;
  Word size = b.immediate(call[2]);
  if (size > kLongest) {
    b.unsupported("a copy of " + std::to_string(size) + " bytes");
    return {};
  }
  Rows bytes(size, call[1]);
  for (Word index = 0; index < size && call.name != "memset"; ++index)
    bytes[index] = load(b, {offsetBy(b, call.arguments[1].address(), index), 1})[0];
  for (Word index = 0; index < size; ++index)
    store(b, {offsetBy(b, call.arguments[0].address(), index), 1}, {bytes[index]});
  return {};
}

} // namespace

std::optional<Rows> lowerGenericIntrinsic(Builder &b, const Call &call) {
  std::string_view name = call.name;
  if (std::ranges::count(kWithoutEffect, name) != 0)
    return Rows{};
  if (name == "trap" || name == "debugtrap") {
    stop(b, Fault::Kind::Trap, "the kernel stopped itself");
    return Rows{};
  }
  if (name == "readsteadycounter")
    return Rows{readClock(b)};
  if (name == "memset" || name == "memcpy" || name == "memmove")
    return lowerTransfer(b, call);
  if (consumePrefix(name, "vector.reduce."))
    return lowerReduction(b, name, call);
  if (call.arguments.empty() || call.results.empty())
    return std::nullopt;

  size_t count = call.arguments[0].rows.size();
  unsigned secondBits = call.arguments.size() > 1 ? call.arguments[1].element.bits : 0;
  Rows results(call.results.size() * count);
  for (size_t element = 0; element < count; ++element) {
    std::array<Row, 3> inputs{};
    for (size_t index = 0; index < std::min(call.arguments.size(), inputs.size()); ++index)
      inputs[index] = call.arguments[index].rows[element % call.arguments[index].rows.size()];
    Rows fields = lowerElement(b, name, call.arguments[0].element, call.results[0].element, inputs,
                               secondBits);
    if (fields.size() * count != results.size())
      return std::nullopt;
    for (size_t field = 0; field < fields.size(); ++field)
      results[field * count + element] = fields[field];
  }
  return results;
}

} // namespace nereid::simulator
