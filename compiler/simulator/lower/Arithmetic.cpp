#include "compiler/simulator/lower/Arithmetic.h"

#include <algorithm>
#include <cfenv>
#include <cmath>

namespace nereid::simulator {
namespace {

__extension__ using Wide = __int128;
__extension__ using UnsignedWide = unsigned __int128;

/// Small parameters travel in an operation's immediate.
struct Parameters {
  uint8_t bits;
  Format format;
  uint8_t toBits;
  Format toFormat;
  Rounding rounding;
  uint8_t flags;
  uint16_t padding;

  Type type() const { return {bits, format}; }
  Type toType() const { return {toBits, toFormat}; }
};

Word pack(Type type, uint8_t flags = 0, Rounding rounding = {}, Type to = {}) {
  return std::bit_cast<Word>(Parameters{static_cast<uint8_t>(type.bits), type.format,
                                        static_cast<uint8_t>(to.bits), to.format, rounding, flags});
}

Parameters unpack(Word immediate) { return std::bit_cast<Parameters>(immediate); }

Wide valueOf(Type type, Word bits) {
  return type.format == Format::Signed ? Wide{signExtend(bits, type.bits)} : Wide{bits};
}

Word clampInteger(Type type, Wide value) {
  bool isSigned = type.format == Format::Signed;
  Wide most = lowBits(type.bits - (isSigned ? 1 : 0));
  return static_cast<Word>(std::clamp<Wide>(value, isSigned ? -most - 1 : 0, most)) &
         lowBits(type.bits);
}

Word computeInteger(IntegerOp op, Type type, Word a, Word b) {
  Wide x = valueOf(type, a), y = valueOf(type, b);
  switch (op) {
  case IntegerOp::ShiftRight:
    return static_cast<Word>(x >> std::min<Word>(b, type.bits));
  case IntegerOp::Div:
    return y == 0 ? kPoison : static_cast<Word>(x / y);
  case IntegerOp::Rem:
    return y == 0 ? kPoison : static_cast<Word>(x % y);
  case IntegerOp::Min:
    return x < y ? a : b;
  case IntegerOp::Max:
    return x > y ? a : b;
  case IntegerOp::MulHigh:
    return static_cast<Word>(static_cast<UnsignedWide>(x) * static_cast<UnsignedWide>(y) >>
                             type.bits);
  case IntegerOp::AddSaturate:
    return clampInteger(type, x + y);
  case IntegerOp::SubSaturate:
    return clampInteger(type, x - y);
  case IntegerOp::Abs:
    return signExtend(a, type.bits) < 0 ? -a : a;
  case IntegerOp::CountOnes:
    return std::popcount(a);
  case IntegerOp::LeadingZeros:
    return type.bits - std::bit_width(a);
  case IntegerOp::TrailingZeros:
    return std::min<Word>(std::countr_zero(a), type.bits);
  default:
    Word reversed = 0;
    for (unsigned bit = 0; bit < type.bits; ++bit)
      reversed = reversed << 1 | (a >> bit & 1);
    return reversed;
  }
}

/// Of two NaNs the host would keep the first. Two lanes that combine each other's values would then
/// differ, and seem to race when both write the result.
template <class T>
T computeFloat(FloatOp op, T x, T y, T z) {
  if (op != FloatOp::Sqrt && std::isnan(x) && std::isnan(y))
    return NAN;
  switch (op) {
  case FloatOp::Add:
    return x + y;
  case FloatOp::Sub:
    return x - y;
  case FloatOp::Mul:
    return x * y;
  case FloatOp::Div:
    return x / y;
  case FloatOp::Fma:
    return std::fma(x, y, z);
  case FloatOp::Sqrt:
    return std::sqrt(x);
  case FloatOp::Rem:
    return std::fmod(x, y);
  case FloatOp::Min:
    return minimumNumber(x, y);
  case FloatOp::Max:
    return maximumNumber(x, y);
  case FloatOp::Minimum:
    return std::isunordered(x, y) ? NAN : minimumNumber(x, y);
  default:
    return std::isunordered(x, y) ? NAN : maximumNumber(x, y);
  }
}

/// Rounds to odd, so that rounding again to a narrow format is as good as rounding once. The
/// product of two narrow floats is exact.
double fuseForNarrow(double x, double y, double z) {
  double product = x * y, sum = product + z, part = sum - product;
  double error = (product - (sum - part)) + (z - part);
  if (!std::isfinite(sum) || error == 0 || (std::bit_cast<Word>(sum) & 1) != 0)
    return sum;
  return std::nextafter(sum, error > 0 ? INFINITY : -INFINITY);
}

Word computeRounded(Word a, Word b, Word c, Word immediate) {
  Parameters p = unpack(immediate);
  auto op = static_cast<FloatOp>(p.flags);
  bool directed = p.rounding >= Rounding::TowardZero;
  if (directed)
    std::fesetround(p.rounding == Rounding::Up     ? FE_UPWARD
                    : p.rounding == Rounding::Down ? FE_DOWNWARD
                                                   : FE_TOWARDZERO);
  // Volatile keeps the arithmetic between the two changes of rounding.
  volatile double x = decode(p.type(), a), y = decode(p.type(), b), z = decode(p.type(), c);
  volatile double result = op == FloatOp::Fma && p.bits < 64 && !directed
                               ? fuseForNarrow(x, y, z)
                               : computeFloat<double>(op, x, y, z);
  if (directed)
    std::fesetround(FE_TONEAREST);
  return encode(p.format, result, p.rounding);
}

template <FloatOp kOp>
LaneFunction singlePrecision() {
  return lanewise([](Word a, Word b, Word c, Word) {
    return bitsOf(computeFloat(kOp, asFloat(a), asFloat(b), asFloat(c)));
  });
}

LaneFunction findSinglePrecision(FloatOp op) {
  using enum FloatOp;
  switch (op) {
  case Add:
    return singlePrecision<Add>();
  case Sub:
    return singlePrecision<Sub>();
  case Mul:
    return singlePrecision<Mul>();
  case Div:
    return singlePrecision<Div>();
  case Fma:
    return singlePrecision<Fma>();
  case Max:
    return singlePrecision<Max>();
  default:
    return nullptr;
  }
}

Word smallestNormal(Type type) {
  switch (type.format) {
  case Format::F16:
    return Word{1} << 10;
  case Format::BF16:
    return Word{1} << 7;
  default:
    return Word{1} << (type.bits == 64 ? 52 : 23);
  }
}

Word convertValue(Word a, Parameters p) {
  Type from = p.type(), to = p.toType();
  if (from.isFloat())
    return to.isFloat() ? encode(to.format, decode(from, a), p.rounding, p.flags != 0)
                        : clampToInteger(to, roundToIntegral(decode(from, a), p.rounding));
  Wide value = valueOf(from, a);
  if (!to.isFloat())
    return clampInteger(to, value);
  return encodeInteger(to.format, value < 0, static_cast<Word>(value < 0 ? -value : value),
                       p.rounding);
}

} // namespace

Row integerOp(Builder &b, IntegerOp op, Type type, Row x, Row y) {
  auto masked = [&](auto f) {
    return b.map(lanewise(f), x, y, Builder::kZero, lowBits(type.bits));
  };
  switch (op) {
  case IntegerOp::Add:
    return masked([](Word p, Word q, Word, Word mask) { return (p + q) & mask; });
  case IntegerOp::Sub:
    return masked([](Word p, Word q, Word, Word mask) { return (p - q) & mask; });
  case IntegerOp::Mul:
    return masked([](Word p, Word q, Word, Word mask) { return p * q & mask; });
  case IntegerOp::And:
    return masked([](Word p, Word q, Word, Word) { return p & q; });
  case IntegerOp::Or:
    return masked([](Word p, Word q, Word, Word) { return p | q; });
  case IntegerOp::Xor:
    return masked([](Word p, Word q, Word, Word) { return p ^ q; });
  case IntegerOp::ShiftLeft:
    return masked([](Word p, Word q, Word, Word mask) { return q < 64 ? p << q & mask : 0; });
  case IntegerOp::ShiftRight:
    if (type.format == Format::Unsigned)
      return masked([](Word p, Word q, Word, Word) { return q < 64 ? p >> q : 0; });
    break;
  default:
    break;
  }
  auto general = [](Word p, Word q, Word, Word immediate) {
    Parameters it = unpack(immediate);
    return computeInteger(static_cast<IntegerOp>(it.flags), it.type(), p, q) & lowBits(it.bits);
  };
  return b.map(lanewise(general), x, y, Builder::kZero, pack(type, static_cast<uint8_t>(op)));
}

Row floatOp(Builder &b, FloatOp op, Type type, Row x, Row y, Row z, Rounding rounding) {
  Word sign = Word{1} << (type.bits - 1);
  switch (op) {
  case FloatOp::Neg:
    return integerOp(b, IntegerOp::Xor, {type.bits}, x, b.constant(sign));
  case FloatOp::Abs:
    return integerOp(b, IntegerOp::And, {type.bits}, x, b.constant(sign - 1));
  case FloatOp::CopySign:
    return b.map(lanewise([](Word p, Word q, Word, Word s) { return (p & ~s) | (q & s); }), x, y,
                 Builder::kZero, sign);
  case FloatOp::FlushDenormal:
    return b.map(lanewise([](Word p, Word q, Word, Word s) { return (p & ~s) < q ? p & s : p; }), x,
                 b.constant(smallestNormal(type)), Builder::kZero, sign);
  default:
    break;
  }
  if (type == kF32 && rounding == Rounding::NearestEven)
    if (LaneFunction function = findSinglePrecision(op))
      return b.map(function, x, y, z);
  return b.map(lanewise([](Word p, Word q, Word r, Word i) { return computeRounded(p, q, r, i); }),
               x, y, z, pack(type, static_cast<uint8_t>(op), rounding));
}

Row realOp(Builder &b, RealFunction function, Type type, Row x, Row y, Row z) {
  auto apply = [](Word p, Word q, Word r, Word immediate) {
    auto real = [](Word bits) { return std::bit_cast<double>(bits); };
    return std::bit_cast<Word>(std::bit_cast<RealFunction>(immediate)(real(p), real(q), real(r)));
  };
  auto widen = [&](Row row) { return convert(b, type, kF64, row); };
  Row result = b.map(lanewise(apply), widen(x), widen(y), widen(z), std::bit_cast<Word>(function));
  return convert(b, kF64, type, result);
}

RealFunction findRealFunction(std::string_view name) {
  static constexpr std::pair<std::string_view, RealFunction> kFunctions[] = {
      {"exp", [](double x, double, double) { return std::exp(x); }},
      {"exp2", [](double x, double, double) { return std::exp2(x); }},
      {"exp10", [](double x, double, double) { return std::pow(10.0, x); }},
      {"log", [](double x, double, double) { return std::log(x); }},
      {"log2", [](double x, double, double) { return std::log2(x); }},
      {"log10", [](double x, double, double) { return std::log10(x); }},
      {"sin", [](double x, double, double) { return std::sin(x); }},
      {"cos", [](double x, double, double) { return std::cos(x); }},
      {"tanh", [](double x, double, double) { return std::tanh(x); }},
      {"rcp", [](double x, double, double) { return 1 / x; }},
      {"sqrt", [](double x, double, double) { return std::sqrt(x); }},
      {"rsqrt", [](double x, double, double) { return 1 / std::sqrt(x); }},
      {"floor", [](double x, double, double) { return std::floor(x); }},
      {"ceil", [](double x, double, double) { return std::ceil(x); }},
      {"trunc", [](double x, double, double) { return std::trunc(x); }},
      {"round", [](double x, double, double) { return std::round(x); }},
      {"rint", [](double x, double, double) { return std::nearbyint(x); }},
      {"saturate", [](double x, double, double) { return x > 0 ? std::min(x, 1.0) : 0.0; }},
  };
  for (auto [known, function] : kFunctions)
    if (known == name)
      return function;
  return nullptr;
}

Row compare(Builder &b, unsigned outcomes, Type type, Row x, Row y) {
  static constexpr auto holds = [](Word wanted, auto p, auto q) -> Word {
    return (wanted & (p == q ? Equal : p > q ? Greater : p < q ? Less : Unordered)) != 0;
  };
  if (type.isFloat()) {
    auto doubles = [](Word p, Word q, Word, Word wanted) {
      return holds(wanted, std::bit_cast<double>(p), std::bit_cast<double>(q));
    };
    return b.map(lanewise(doubles), convert(b, type, kF64, x), convert(b, type, kF64, y),
                 Builder::kZero, outcomes);
  }
  auto integers = [](Word p, Word q, Word sign, Word wanted) {
    return wanted >> ((p ^ sign) < (q ^ sign) ? 2 : p != q ? 1 : 0) & 1;
  };
  Word sign = type.format == Format::Signed ? Word{1} << (type.bits - 1) : 0;
  return b.map(lanewise(integers), x, y, b.constant(sign), outcomes);
}

Row classify(Builder &b, Type type, Row x, Row classes) {
  auto test = [](Word bits, Word wanted, Word normal, Word immediate) {
    Type it = unpack(immediate).type();
    double value = decode(it, bits);
    if (std::isnan(value))
      return wanted >> ((bits & normal >> 1) != 0 ? 1 : 0) & 1;
    Word magnitude = bits & lowBits(it.bits - 1);
    unsigned size = std::isinf(value) ? 3 : magnitude >= normal ? 2 : magnitude != 0 ? 1 : 0;
    return wanted >> (std::signbit(value) ? 5 - size : 6 + size) & 1;
  };
  return b.map(lanewise(test), x, classes, b.constant(smallestNormal(type)), pack(type));
}

Row scale(Builder &b, Type type, Row x, Row exponent, unsigned exponentBits) {
  auto shift = [](Word bits, Word by, Word, Word immediate) {
    Parameters p = unpack(immediate);
    auto steps = static_cast<int>(std::clamp<int64_t>(signExtend(by, p.flags), -4096, 4096));
    return encode(p.format, std::ldexp(decode(p.type(), bits), steps));
  };
  return b.map(lanewise(shift), x, exponent, Builder::kZero, pack(type, exponentBits));
}

Rows splitExponent(Builder &b, Type type, Row x) {
  auto part = [](Word bits, Word, Word, Word immediate) -> Word {
    Parameters p = unpack(immediate);
    int exponent = 0;
    double fraction = std::frexp(decode(p.type(), bits), &exponent);
    if (p.flags == 0)
      return encode(p.format, fraction);
    return std::isfinite(fraction) ? static_cast<uint32_t>(exponent) : 0;
  };
  return {b.map(lanewise(part), x, Builder::kZero, Builder::kZero, pack(type, 0)),
          b.map(lanewise(part), x, Builder::kZero, Builder::kZero, pack(type, 1))};
}

Row convert(Builder &b, Type from, Type to, Row x, Rounding rounding, bool saturate) {
  if (from == to && !saturate)
    return x;
  if (!from.isFloat() && !to.isFloat() && !saturate) {
    if (to.bits < from.bits)
      return extractBits(b, x, 0, to.bits);
    if (to.bits == from.bits || from.format == Format::Unsigned)
      return x;
    auto extend = [](Word p, Word sign, Word, Word mask) { return ((p ^ sign) - sign) & mask; };
    return b.map(lanewise(extend), x, b.constant(Word{1} << (from.bits - 1)), Builder::kZero,
                 lowBits(to.bits));
  }
  auto unary = [&](auto f) { return b.map(lanewise(f), x); };
  if (from == kF32 && to == kF64)
    return unary([](Word p, Word, Word, Word) { return std::bit_cast<Word>(double{asFloat(p)}); });
  if (from == kF64 && to == kF32 && rounding == Rounding::NearestEven && !saturate)
    return unary([](Word p, Word, Word, Word) {
      return bitsOf(static_cast<float>(std::bit_cast<double>(p)));
    });
  if (from == kBF16 && to == kF32)
    return unary([](Word p, Word, Word, Word) { return p << 16; });
  return b.map(lanewise([](Word p, Word, Word, Word i) { return convertValue(p, unpack(i)); }), x,
               Builder::kZero, Builder::kZero, pack(from, saturate ? 1 : 0, rounding, to));
}

Row extractBits(Builder &b, Row x, unsigned offset, unsigned bits) {
  return b.map(lanewise([](Word p, Word mask, Word, Word by) { return p >> by & mask; }), x,
               b.constant(lowBits(bits)), Builder::kZero, offset);
}

Row funnelShift(Builder &b, unsigned bits, Row high, Row low, Row amount, bool left) {
  auto shift = [](Word upper, Word lower, Word by, Word immediate) {
    Parameters p = unpack(immediate);
    UnsignedWide both = UnsignedWide{upper} << p.bits | lower;
    return static_cast<Word>(both >> (p.flags != 0 ? p.bits - by % p.bits : by % p.bits)) &
           lowBits(p.bits);
  };
  return b.map(lanewise(shift), high, low, amount, pack({bits}, left ? 1 : 0));
}

Rows regroup(Builder &b, const Rows &rows, unsigned fromBits, unsigned toBits) {
  if (fromBits == toBits)
    return rows;
  LaneFunction join = lanewise([](Word p, Word q, Word, Word by) { return p | q << by; });
  Rows result;
  size_t total = rows.size() * fromBits;
  for (size_t position = 0; position < total;) {
    unsigned from = position % fromBits, to = position % toBits;
    unsigned count = std::min(fromBits - from, toBits - to);
    Row piece = rows[position / fromBits];
    if (count != fromBits)
      piece = extractBits(b, piece, from, count);
    if (to == 0)
      result.push_back(piece);
    else
      result.back() = b.map(join, result.back(), piece, Builder::kZero, to);
    position += count;
  }
  return result;
}

} // namespace nereid::simulator
