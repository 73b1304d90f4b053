#include "runtime/FloatFormat.h"

#include <nereid/argument.h>

#include <algorithm>
#include <cmath>

namespace nereid {
namespace {

struct Format {
  enum Specials : uint8_t { Ieee, AllOnesIsNan, NegativeZeroIsNan };

  int exponentBits;
  int mantissaBits;
  int bias;
  Specials specials;

  uint64_t signBit() const { return uint64_t{1} << (exponentBits + mantissaBits); }
  uint64_t unit() const { return uint64_t{1} << mantissaBits; }
  uint64_t infinity() const { return signBit() - unit(); }
};

Format formatOf(ScalarType type) {
  switch (type) {
  case ScalarType::BF16:
    return {8, 7, 127, Format::Ieee};
  case ScalarType::F8E4M3:
    return {4, 3, 7, Format::AllOnesIsNan};
  case ScalarType::F8E5M2:
    return {5, 2, 15, Format::Ieee};
  case ScalarType::F8E4M3FNUZ:
    return {4, 3, 8, Format::NegativeZeroIsNan};
  case ScalarType::F8E5M2FNUZ:
    return {5, 2, 16, Format::NegativeZeroIsNan};
  default:
    return {5, 10, 15, Format::Ieee};
  }
}

double decodeMagnitude(const Format &format, uint64_t magnitude) {
  if (format.specials == Format::Ieee && magnitude >= format.infinity())
    return magnitude == format.infinity() ? HUGE_VAL : NAN;
  if (format.specials == Format::AllOnesIsNan && magnitude == format.signBit() - 1)
    return NAN;
  int exponent = static_cast<int>(magnitude >> format.mantissaBits);
  uint64_t mantissa = (magnitude & (format.unit() - 1)) | (exponent != 0 ? format.unit() : 0);
  return std::ldexp(static_cast<double>(mantissa),
                    std::max(exponent, 1) - format.bias - format.mantissaBits);
}

uint64_t encodeMagnitude(const Format &format, double magnitude) {
  if (std::isnan(magnitude))
    return format.infinity() | format.unit() >> 1;
  int exponent = std::max(std::ilogb(magnitude), 1 - format.bias);
  if (exponent > format.bias)
    return format.infinity();
  // The leading one, and a carry out of the mantissa, add themselves to the exponent field.
  auto mantissa =
      static_cast<uint64_t>(std::nearbyint(std::ldexp(magnitude, format.mantissaBits - exponent)));
  return (static_cast<uint64_t>(exponent + format.bias - 1) << format.mantissaBits) + mantissa;
}

} // namespace

double decodeFloat(ScalarType type, uint64_t bits) {
  if (type == ScalarType::F64)
    return std::bit_cast<double>(bits);
  if (type == ScalarType::F32)
    return std::bit_cast<float>(static_cast<uint32_t>(bits));
  Format format = formatOf(type);
  bool negative = (bits & format.signBit()) != 0;
  uint64_t magnitude = bits & (format.signBit() - 1);
  if (format.specials == Format::NegativeZeroIsNan && negative && magnitude == 0)
    return NAN;
  return std::copysign(decodeMagnitude(format, magnitude), negative ? -1.0 : 1.0);
}

uint64_t encodeFloat(ScalarType type, double value) {
  if (type == ScalarType::F64)
    return std::bit_cast<uint64_t>(value);
  if (type == ScalarType::F32)
    return std::bit_cast<uint32_t>(static_cast<float>(value));
  Format format = formatOf(type);
  return (std::signbit(value) ? format.signBit() : 0) | encodeMagnitude(format, std::fabs(value));
}

Half::Half(float value) : bits(static_cast<uint16_t>(encodeFloat(ScalarType::F16, value))) {}

Half::operator float() const { return static_cast<float>(decodeFloat(ScalarType::F16, bits)); }

BFloat16::BFloat16(float value)
    : bits(static_cast<uint16_t>(encodeFloat(ScalarType::BF16, value))) {}

BFloat16::operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

} // namespace nereid
