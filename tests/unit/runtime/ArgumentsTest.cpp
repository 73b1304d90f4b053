#include "runtime/Arguments.h"
#include "runtime/Compatibility.h"
#include "runtime/FloatFormat.h"

#include <gtest/gtest.h>

#include <cmath>

namespace nereid {
namespace {

using enum ScalarType;

std::optional<uint64_t> scalar(ScalarType type, Argument value, uint32_t divisor = 1) {
  return encodeArgument({"x", type, false, divisor}, value);
}

TEST(Arguments, AnIntegerCountsByValue) {
  EXPECT_EQ(scalar(I32, size_t{1000}), 1000U);
  EXPECT_EQ(scalar(I64, int8_t{-1}), UINT64_MAX);
  EXPECT_EQ(scalar(I16, -2), 0xFFFEU);
  EXPECT_EQ(scalar(U8, 255L), 255U);
  EXPECT_EQ(scalar(I32, INT32_MIN), 0x80000000U);
  EXPECT_EQ(scalar(U64, UINT64_MAX), UINT64_MAX);
  EXPECT_EQ(scalar(Bool, true), 1U);
  EXPECT_EQ(scalar(F32, 2), 0x40000000U);
}

TEST(Arguments, AValueThatDoesNotFitIsRefused) {
  EXPECT_FALSE(scalar(I32, 1U << 31));
  EXPECT_FALSE(scalar(I8, -129));
  EXPECT_FALSE(scalar(U32, -1));
  EXPECT_FALSE(scalar(U64, -1));
  EXPECT_FALSE(scalar(I64, UINT64_MAX));
  EXPECT_FALSE(scalar(Bool, 2));
  EXPECT_FALSE(scalar(I32, 1.0));
  EXPECT_FALSE(scalar(I32, nullptr));
  EXPECT_FALSE(scalar(F32, "1"));
}

TEST(Arguments, TheDivisorHoldsForNegativeValuesToo) {
  EXPECT_TRUE(scalar(I32, -32, 16));
  EXPECT_TRUE(scalar(I32, -9, 3));
  EXPECT_FALSE(scalar(I32, 24, 16));
  EXPECT_FALSE(scalar(I32, -1, 3));
}

TEST(Arguments, APointerNeedsItsTypeAndAlignment) {
  alignas(16) float floats[8] = {};
  KernelArgument parameter{"x", F32, true, 16};
  EXPECT_EQ(encodeArgument(parameter, floats + 4), reinterpret_cast<uintptr_t>(floats + 4));
  EXPECT_TRUE(encodeArgument(parameter, static_cast<void *>(floats)));
  EXPECT_FALSE(encodeArgument(parameter, floats + 1));
  EXPECT_FALSE(encodeArgument(parameter, Argument::pointer(floats, I32)));
  EXPECT_FALSE(encodeArgument(parameter, nullptr));
  EXPECT_FALSE(encodeArgument(parameter, 0));
  EXPECT_EQ(describe(parameter), "a pointer to fp32 aligned to 16 bytes");
}

TEST(Arguments, DescribeThemselvesAsPythonWould) {
  Argument elements[] = {1e-6, 2.0F, true, nullptr, "relu", -3};
  EXPECT_EQ(Argument::tuple(elements).describe(), "(1e-06, 2.0, True, None, 'relu', -3)");
}

TEST(FloatFormat, DecodesEachFormatsLimits) {
  EXPECT_EQ(decodeFloat(F16, 0x7BFF), 65504);
  EXPECT_EQ(decodeFloat(F16, 0x8001), -0x1p-24);
  EXPECT_EQ(decodeFloat(BF16, 0x3FC0), 1.5);
  EXPECT_EQ(decodeFloat(F8E4M3, 0x7E), 448);
  EXPECT_EQ(decodeFloat(F8E5M2, 0x7B), 57344);
  EXPECT_EQ(decodeFloat(F8E5M2, 0xFC), -INFINITY);
  EXPECT_EQ(decodeFloat(F8E4M3FNUZ, 0x7F), 240);
  EXPECT_EQ(decodeFloat(F8E5M2FNUZ, 0x7F), 57344);
  EXPECT_TRUE(std::isnan(decodeFloat(F8E4M3, 0xFF)));
  EXPECT_TRUE(std::isnan(decodeFloat(F8E4M3FNUZ, 0x80)));
}

TEST(FloatFormat, RoundsBetweenEveryPairOfNeighbours) {
  for (auto [type, infinity] : {std::pair(F16, 0x7C00U), std::pair(BF16, 0x7F80U)}) {
    for (uint64_t bits = 0; bits + 1 < infinity; ++bits) {
      double low = decodeFloat(type, bits);
      double middle = (low + decodeFloat(type, bits + 1)) / 2;
      ASSERT_EQ(encodeFloat(type, -low), bits | 0x8000);
      ASSERT_EQ(encodeFloat(type, std::nextafter(middle, 0)), bits);
      ASSERT_EQ(encodeFloat(type, middle), bits + bits % 2);
      ASSERT_EQ(encodeFloat(type, std::nextafter(middle, INFINITY)), bits + 1);
    }
    EXPECT_EQ(encodeFloat(type, 1e300), infinity);
    EXPECT_EQ(encodeFloat(type, INFINITY), infinity);
  }
  EXPECT_EQ(Half(65519.0F).bits, 0x7BFF);
  EXPECT_EQ(Half(65520.0F).bits, 0x7C00);
  EXPECT_TRUE(std::isnan(static_cast<float>(BFloat16(NAN))));
}

TEST(Compatibility, PtxReachesLaterChipsUnlessItIsSpecific) {
  EXPECT_EQ(nearestTarget("sm_90"), "sm_90a");
  EXPECT_EQ(nearestTarget("sm_87"), "sm_86");
  EXPECT_EQ(nearestTarget("sm_100"), "sm_100a");
  EXPECT_EQ(nearestTarget("sm_103"), "sm_103a");
  EXPECT_EQ(nearestTarget("sm_110"), "sm_100");
  EXPECT_EQ(nearestTarget("sm_120"), "sm_120a");
  EXPECT_EQ(nearestTarget("sm_121"), "sm_121a");
  EXPECT_FALSE(targetDistance("sm_100a", "sm_103"));
  EXPECT_TRUE(runsCubin("sm_100", "sm_103"));
  for (auto [spelling, name] : {std::pair{"sm_100", "sm_100"},
                                {"cuda:120:32", "sm_120"},
                                {"SM100a", "sm_100a"},
                                {"sm_103", "sm_103a"},
                                {"sm_90", "sm_90a"}})
    EXPECT_EQ((*findTarget(spelling))->name, name);
  EXPECT_EQ(nearestTarget("sm_130"), "sm_120");
  EXPECT_EQ(nearestTarget("sm_75"), "");
  EXPECT_EQ(nearestTarget("gfx1030"), "");
  EXPECT_FALSE(targetDistance("sm_90a", "sm_100"));
  EXPECT_FALSE(targetDistance("gfx1100", "gfx1101"));
  EXPECT_TRUE(runsCubin("sm_80", "sm_86"));
  EXPECT_FALSE(runsCubin("sm_86", "sm_80"));
  EXPECT_FALSE(runsCubin("sm_89", "sm_90"));
}

} // namespace
} // namespace nereid
