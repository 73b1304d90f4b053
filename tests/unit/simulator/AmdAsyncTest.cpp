// The asynchronous copies of gfx1250, and their counters.
#include "tests/unit/simulator/Harness.h"

#include <numeric>

namespace nereid::simulator::test {
namespace {

using enum Fault::Kind;

struct AmdAsyncTest : testing::Test {
  AmdAsyncTest() { std::iota(kernel.in.begin(), kernel.in.end(), 1); }

  /// Copies a tile of 4 rows of 4 words to or from the start of LDS. Of an array with rows of 10,
  /// 3 rows of 2 words are valid. `flags` join the first word of the second group.
  static std::string copyTile(bool stores, uint32_t flags = 0) {
    return replaced(
        replaced(
            R"(
      %address = ptrtoint ptr addrspace(1) ARRAY to i64
      %typed = or i64 %address, u0x8000000000000000
      %shared = ptrtoint ptr addrspace(3) @s to i64
      %high = shl i64 %shared, 32
      %counted = or i64 %high, 1
      %low = insertelement <2 x i64> poison, i64 %counted, i32 0
      %both = insertelement <2 x i64> %low, i64 %typed, i32 1
      %group = bitcast <2 x i64> %both to <4 x i32>
      call void @llvm.amdgcn.tensor.)" +
                std::string(stores ? "store.from" : "load.to") +
                R"(.lds.d2(<4 x i32> %group, <8 x i32> <i32 FLAGS, i32 u0x20000, i32 u0x30000, i32 u0x40000, i32 4, i32 10, i32 0, i32 0>, i32 0) ; 2
    )",
            "ARRAY", stores ? "%out" : "%in"),
        "FLAGS", std::to_string(2 << 16 | flags));
  }

  Kernel kernel{.target = "gfx1250"};
  const std::string read =
      "%y = load i32, ptr addrspace(3) %mine ; 5\nstore i32 %y, ptr addrspace(1) %to\n";
  const std::string awaitTiles = "call void @llvm.amdgcn.s.wait.tensorcnt(i16 0)\n";
};

TEST_F(AmdAsyncTest, ATileIsFilledWithZerosAndPadded) {
  constexpr uint32_t kOneWordAfterFour = 1 << 20 | 1 << 22, kUnwritten = UINT32_MAX;
  ASSERT_TRUE(kernel.runs(copyTile(false, kOneWordAfterFour) + awaitTiles + read));
  EXPECT_EQ(Words(kernel.out.begin(), kernel.out.begin() + 19),
            (Words{1, 2, 0, 0, kUnwritten, 11, 12, 0, 0, kUnwritten, 21, 22, 0, 0, kUnwritten, 0, 0,
                   0, 0}));
}

TEST_F(AmdAsyncTest, ATileNeedsItsOwnCounter) {
  for (const char *wait : {"asynccnt(i16 0)", "dscnt(i16 0)", "tensorcnt(i16 1)"})
    EXPECT_TRUE(
        kernel.faults(copyTile(false) + "call void @llvm.amdgcn.s.wait." + wait + "\n" + read, Race,
                      5, "written by a tensor copy of wave 0"));
}

TEST_F(AmdAsyncTest, AStoredTileIsClippedAndFollowsTheWritesToIt) {
  std::string write =
      "store i32 %x, ptr addrspace(3) %mine\ncall void @llvm.amdgcn.wave.barrier()\n";
  EXPECT_TRUE(kernel.faults(write + copyTile(true), Race, 2, "with no s_wait_dscnt"));
  ASSERT_TRUE(kernel.runs(write + "call void @llvm.amdgcn.s.wait.dscnt(i16 0)\n" + copyTile(true)));
  for (uint32_t index = 0; index < 50; ++index)
    EXPECT_EQ(kernel.out[index],
              index < 30 && index % 10 < 2 ? index / 10 * 4 + index % 10 + 1 : 0);
}

TEST_F(AmdAsyncTest, AMulticastIsRefused) {
  EXPECT_TRUE(kernel.faults(copyTile(false, 3), Unsupported, 2, "multicasts"));
}

TEST_F(AmdAsyncTest, LoadsToLdsCompleteInOrder) {
  std::string loads = R"(
    call void @llvm.amdgcn.global.load.async.to.lds.b32(ptr addrspace(1) %from, ptr addrspace(3) %mine, i32 0, i32 0)
    call void @llvm.amdgcn.global.load.async.to.lds.b32(ptr addrspace(1) %from, ptr addrspace(3) %mine, i32 128, i32 0)
  )";
  auto await = [](int pending) {
    return "call void @llvm.amdgcn.s.wait.asynccnt(i16 " + std::to_string(pending) + ")\n";
  };
  ASSERT_TRUE(kernel.runs(loads + await(1) + read));
  EXPECT_EQ(kernel.out[31], 32);
  EXPECT_TRUE(kernel.faults(loads + await(2) + read, Race, 5, "an asynchronous copy"));
  EXPECT_TRUE(kernel.faults(loads + awaitTiles + read, Race, 5, "an asynchronous copy"));
  kernel.target = "gfx1201";
  EXPECT_TRUE(kernel.faults(loads, Unsupported, 0, "on gfx1201"));
}

} // namespace
} // namespace nereid::simulator::test
