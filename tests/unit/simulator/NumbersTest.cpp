// LLVM's APFloat is the reference for the float formats.
#include "compiler/simulator/machine/Numbers.h"

#include <gtest/gtest.h>
#include <llvm/ADT/APFloat.h>

#include <cmath>
#include <random>

namespace nereid::simulator {
namespace {

using llvm::APFloat;

struct Reference {
  Type type;
  const llvm::fltSemantics &semantics;
};

std::vector<Reference> narrowFormats() {
  return {{kF16, APFloat::IEEEhalf()},
          {kBF16, APFloat::BFloat()},
          {kE4M3, APFloat::Float8E4M3FN()},
          {kE5M2, APFloat::Float8E5M2()},
          {kE4M3Fnuz, APFloat::Float8E4M3FNUZ()},
          {kE5M2Fnuz, APFloat::Float8E5M2FNUZ()}};
}

constexpr std::pair<Rounding, llvm::RoundingMode> kModes[] = {
    {Rounding::NearestEven, APFloat::rmNearestTiesToEven},
    {Rounding::NearestAway, APFloat::rmNearestTiesToAway},
    {Rounding::TowardZero, APFloat::rmTowardZero},
    {Rounding::Down, APFloat::rmTowardNegative},
    {Rounding::Up, APFloat::rmTowardPositive}};

TEST(Numbers, DecodesEveryNarrowFloat) {
  for (const auto &[type, semantics] : narrowFormats()) {
    for (Word bits = 0; bits <= lowBits(type.bits); ++bits) {
      double expected = APFloat(semantics, llvm::APInt(type.bits, bits)).convertToDouble();
      double got = decode(type, bits);
      ASSERT_TRUE(std::isnan(expected) ? std::isnan(got)
                                       : std::bit_cast<Word>(got) == std::bit_cast<Word>(expected))
          << bits;
    }
  }
}

TEST(Numbers, RoundsInEveryDirection) {
  std::mt19937_64 random(1);
  for (const auto &[type, semantics] : narrowFormats()) {
    for (int trial = 0; trial < 4000; ++trial) {
      // Few significant bits, so that ties are common.
      int range = type == kBF16 ? 300 : 60;
      double value = std::ldexp(static_cast<int>(random() % 8192) - 4096,
                                static_cast<int>(random() % range) - range / 2 - 12);
      for (auto [rounding, mode] : kModes) {
        APFloat expected(value);
        bool inexact = false;
        expected.convert(semantics, mode, &inexact);
        Word got = encode(type.format, value, rounding);
        ASSERT_TRUE(expected.isNaN() ? std::isnan(decode(type, got))
                                     : got == expected.bitcastToAPInt().getZExtValue())
            << value << " in format " << static_cast<int>(type.format) << " gave " << got;
      }
    }
  }
}

TEST(Numbers, RoundsIntegersOnce) {
  std::mt19937_64 random(2);
  for (int trial = 0; trial < 4000; ++trial) {
    Word value = (random() >> random() % 64) & (~Word{0} << random() % 48 | 1);
    for (auto [rounding, mode] : kModes) {
      APFloat expected(APFloat::IEEEsingle());
      expected.convertFromAPInt(llvm::APInt(64, value), false, mode);
      ASSERT_EQ(encodeInteger(Format::F32, false, value, rounding),
                expected.bitcastToAPInt().getZExtValue());
    }
  }
}

TEST(Numbers, SaturatesOnRequest) {
  EXPECT_EQ(decode(kE4M3, encode(Format::E4M3, 1e9, Rounding::NearestEven, true)), 448);
  EXPECT_EQ(decode(kE5M2, encode(Format::E5M2, -INFINITY, Rounding::NearestEven, true)), -57344);
  EXPECT_EQ(clampToInteger(kI8, -1e9), 0x80);
  EXPECT_EQ(clampToInteger({64}, 1e30), ~Word{0});
  EXPECT_EQ(clampToInteger(kI32, NAN), 0);
}

} // namespace
} // namespace nereid::simulator
