#include "compiler/simulator/machine/Numbers.h"

#include <algorithm>
#include <cmath>

namespace nereid::simulator {
namespace {

struct Encoding {
  unsigned bits;
  int fraction;
  int bias;
  Word largest;  ///< The largest finite magnitude.
  Word infinity; ///< NaN where the format has no infinity.
  Word nan;

  Word sign() const { return Word{1} << (bits - 1); }
  bool hasNegativeZero() const { return nan != sign(); }
};

/// In the order of `Format`, from `F16` on.
constexpr Encoding kEncodings[] = {
    {16, 10, 15, 0x7BFF, 0x7C00, 0x7FFF},
    {16, 7, 127, 0x7F7F, 0x7F80, 0x7FFF},
    {32, 23, 127, 0x7F7FFFFF, 0x7F800000, 0x7FFFFFFF},
    {64, 52, 1023, 0x7FEFFFFFFFFFFFFF, 0x7FF0000000000000, 0x7FF8000000000000},
    {19, 10, 127, 0x3FBFF, 0x3FC00, 0x3FFFF},
    {8, 3, 7, 0x7E, 0x7F, 0x7F},
    {8, 2, 15, 0x7B, 0x7C, 0x7F},
    {8, 3, 8, 0x7F, 0x80, 0x80},
    {8, 2, 16, 0x7F, 0x80, 0x80},
    {4, 1, 1, 0x7, 0x7, 0x7},
};
constexpr unsigned kTf32Padding = 13;

const Encoding &encodingOf(Format format) {
  return kEncodings[static_cast<unsigned>(format) - static_cast<unsigned>(Format::F16)];
}

double decodeNarrow(const Encoding &encoding, Word bits) {
  Word magnitude = bits & (encoding.sign() - 1);
  bool negative = (bits & encoding.sign()) != 0;
  if (bits == encoding.nan || magnitude == encoding.nan || magnitude > encoding.infinity)
    return NAN;
  if (magnitude > encoding.largest)
    return negative ? -INFINITY : INFINITY;
  int exponent = std::max(static_cast<int>(magnitude >> encoding.fraction), 1);
  Word significand = magnitude - (static_cast<Word>(exponent - 1) << encoding.fraction);
  auto unit = static_cast<Word>(exponent - encoding.bias - encoding.fraction + 1023) << 52;
  double value = static_cast<int>(significand) * std::bit_cast<double>(unit);
  return negative ? -value : value;
}

/// Rounds `significand * 2^exponent`.
Word round(const Encoding &encoding, bool negative, Word significand, int exponent,
           Rounding rounding, bool saturate) {
  Word sign = negative ? encoding.sign() : 0;
  Word zero = encoding.hasNegativeZero() ? sign : 0;
  if (significand == 0)
    return zero;
  int leading = exponent + static_cast<int>(std::bit_width(significand)) - 1;
  int biased = std::max(leading + encoding.bias, 1);
  int dropped = biased - encoding.bias - encoding.fraction - exponent;
  bool outward = rounding == (negative ? Rounding::Down : Rounding::Up);
  bool nearest = rounding == Rounding::NearestEven || rounding == Rounding::NearestAway;

  Word kept = outward ? 1 : 0;
  if (dropped <= 0) {
    kept = significand << -dropped;
  } else if (dropped < 64) {
    kept = significand >> dropped;
    Word rest = significand & lowBits(dropped), half = Word{1} << (dropped - 1);
    Word tieGoesUp = rounding == Rounding::NearestAway ? 1 : kept & 1;
    kept += nearest ? rest + tieGoesUp > half : outward && rest != 0;
  }
  Word magnitude = (static_cast<Word>(biased - 1) << encoding.fraction) + kept;
  if (magnitude > encoding.largest)
    return sign | (saturate || !(nearest || outward) ? encoding.largest : encoding.infinity);
  return magnitude == 0 ? zero : sign | magnitude;
}

} // namespace

double decode(Type type, Word bits) {
  switch (type.format) {
  case Format::Signed:
    return static_cast<double>(signExtend(bits, type.bits));
  case Format::Unsigned:
    return static_cast<double>(bits & lowBits(type.bits));
  case Format::BF16:
    return asFloat(bits << 16);
  case Format::F32:
    return asFloat(bits);
  case Format::TF32:
    return asFloat(bits & ~lowBits(kTf32Padding));
  case Format::F64:
    return std::bit_cast<double>(bits);
  case Format::E2M1: {
    constexpr double kValues[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6};
    return kValues[bits >> (type.bits == 8 ? 2 : 0) & 0xF];
  }
  case Format::E8M0:
    return (bits & 0xFF) == 0xFF ? NAN : std::bit_cast<double>(((bits & 0xFF) + 1023 - 127) << 52);
  default:
    return decodeNarrow(encodingOf(type.format), bits & lowBits(type.bits));
  }
}

Word encode(Format format, double value, Rounding rounding, bool saturate) {
  auto bits = std::bit_cast<Word>(value);
  if (format == Format::F64)
    return bits;
  if (format == Format::F32 && rounding == Rounding::NearestEven && !saturate)
    return bitsOf(static_cast<float>(value));

  const Encoding &encoding = encodingOf(format);
  unsigned padding = format == Format::TF32 ? kTf32Padding : 0;
  bool negative = std::signbit(value);
  if (std::isnan(value))
    return encoding.nan << padding;
  if (std::isinf(value))
    return ((negative ? encoding.sign() : 0) | (saturate ? encoding.largest : encoding.infinity))
           << padding;
  int biased = static_cast<int>(bits >> 52 & 0x7FF);
  Word significand = (bits & lowBits(52)) | (biased != 0 ? Word{1} << 52 : 0);
  return round(encoding, negative, significand, std::max(biased, 1) - 1075, rounding, saturate)
         << padding;
}

Word encodeInteger(Format format, bool negative, Word magnitude, Rounding rounding) {
  return round(encodingOf(format), negative, magnitude, 0, rounding, false);
}

double roundToIntegral(double value, Rounding rounding) {
  switch (rounding) {
  case Rounding::NearestEven:
    return std::nearbyint(value);
  case Rounding::NearestAway:
    return std::round(value);
  case Rounding::TowardZero:
    return std::trunc(value);
  case Rounding::Down:
    return std::floor(value);
  case Rounding::Up:
    return std::ceil(value);
  }
  return value;
}

Word clampToInteger(Type type, double value) {
  bool isSigned = type.format == Format::Signed;
  unsigned digits = type.bits - (isSigned ? 1 : 0);
  double limit = digits == 64 ? 0x1p64 : static_cast<double>(Word{1} << digits);
  if (value >= limit)
    return lowBits(digits);
  if (value >= 0)
    return static_cast<Word>(value);
  if (std::isnan(value) || !isSigned)
    return 0;
  return static_cast<Word>(static_cast<int64_t>(std::max(value, -limit))) & lowBits(type.bits);
}

double minimumNumber(double a, double b) {
  return std::isnan(b) || a < b || (a == b && std::signbit(a)) ? a : b;
}

double maximumNumber(double a, double b) {
  return std::isnan(b) || a > b || (a == b && !std::signbit(a)) ? a : b;
}

} // namespace nereid::simulator
