// Float formats, bit for bit.
#pragma once

#include "compiler/simulator/machine/Code.h"

namespace nereid::simulator {

enum class Format : uint8_t {
  Signed,
  Unsigned,
  F16,
  BF16,
  F32,
  F64,
  TF32, ///< In the bits of an `F32`, of which the low 13 are not read.
  E4M3,
  E5M2,
  E4M3Fnuz,
  E5M2Fnuz,
  E2M1, ///< In a type of eight bits, it lies in bits 2 to 5.
  E8M0, ///< A power of two. It is only decoded.
};

struct Type {
  unsigned bits = 0;
  Format format = Format::Unsigned;

  bool isFloat() const { return format > Format::Unsigned; }
  bool operator==(const Type &) const = default;
};

inline constexpr Type kI8{8, Format::Signed}, kU8{8}, kI32{32, Format::Signed}, kU32{32};
inline constexpr Type kF16{16, Format::F16}, kBF16{16, Format::BF16}, kF32{32, Format::F32},
    kF64{64, Format::F64}, kTF32{32, Format::TF32}, kE4M3{8, Format::E4M3}, kE5M2{8, Format::E5M2},
    kE4M3Fnuz{8, Format::E4M3Fnuz}, kE5M2Fnuz{8, Format::E5M2Fnuz}, kE2M1{4, Format::E2M1},
    kE8M0{8, Format::E8M0};
/// A scale, whose sign bit is not read.
inline constexpr Type kUE4M3{7, Format::E4M3};

enum class Rounding : uint8_t { NearestEven, NearestAway, TowardZero, Down, Up };

inline float asFloat(Word bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); }
inline Word bitsOf(float value) { return std::bit_cast<uint32_t>(value); }

/// Exact, but for integers of more than 53 bits.
double decode(Type type, Word bits);

/// Rounds to a float format. With `saturate`, what is too large, infinity included, becomes the
/// largest finite number. Without, it becomes infinity, or NaN in a format that has none.
Word encode(Format format, double value, Rounding rounding = Rounding::NearestEven,
            bool saturate = false);
Word encodeInteger(Format format, bool negative, Word magnitude, Rounding rounding);

double roundToIntegral(double value, Rounding rounding);
/// Truncates and clamps to an integer type. NaN gives zero.
Word clampToInteger(Type type, double value);

/// These ignore a NaN, and put -0 below +0.
double minimumNumber(double a, double b);
double maximumNumber(double a, double b);

} // namespace nereid::simulator
