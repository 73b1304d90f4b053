#include "compiler/layout/Exchange.h"

#include <gtest/gtest.h>

#include <map>
#include <numeric>
#include <random>
#include <set>

namespace nereid {
namespace {

Layout randomLayout(std::mt19937 &random, unsigned bits, const Target &target) {
  BitList order(bits);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), random);
  return coalescedLayout(bits, order, random() % 4, {llvm::Log2_32(target.waveSize), 2});
}

TEST(Layout, BitsPackAndSpread) {
  EXPECT_EQ(extractBits(0b101100, 0b111000), 0b101U);
  EXPECT_EQ(depositBits(0b101, 0b10110), 0b10010U);
  EXPECT_EQ(dimensionMask({4, 8}, 0), 0b11000U);
}

TEST(Layout, ASmallTileIsCopiedAcrossSpareThreads) {
  Layout layout = coalescedLayout(3, {}, 2, {5, 1});
  EXPECT_EQ(layout.registers(), 1U);
  EXPECT_EQ(layout.copyMask(), 0b111000U);
}

// PTX ISA: with the 128-byte swizzle, chunk c of row r lies at chunk c ^ r % 8.
TEST(SharedLayout, PanelsHaveTheHardwaresSwizzle) {
  SharedOffsets offsets = panelOffsets(dimensionMask({32, 128}, 1), dimensionMask({32, 128}, 0), 2);
  for (unsigned row = 0; row < 32; ++row)
    for (unsigned column = 0; column < 128; ++column)
      ASSERT_EQ(offsetOf(offsets, row * 128 + column), column / 64 * 32 * 64 + row * 64 +
                                                           ((column % 64 / 8) ^ (row % 8)) * 8 +
                                                           column % 8);
}

TEST(SharedLayout, AnExchangeGivesEachElementItsOwnPlace) {
  std::mt19937 random(1);
  for (const Target &target : allTargets()) {
    for (unsigned trial = 0; trial < 20; ++trial) {
      unsigned bits = random() % 12;
      SharedOffsets offsets =
          exchangeOffsets(target, 1U << random() % 4, randomLayout(random, bits, target),
                          randomLayout(random, bits, target));
      std::set<uint32_t> places;
      for (uint32_t index = 0; index < 1U << bits; ++index)
        places.insert(offsetOf(offsets, index));
      ASSERT_EQ(places.size(), 1U << bits);
      ASSERT_EQ(*places.rbegin(), (1U << bits) - 1);
    }
  }
}

TEST(SharedLayout, ATransposeHasNoBankConflicts) {
  const Target &target = **findTarget("sm_80");
  Layout rows = coalescedLayout(10, {0, 1, 2, 3, 4}, 0, {5, 2});
  Layout columns = coalescedLayout(10, {5, 6, 7, 8, 9}, 0, {5, 2});
  SharedOffsets offsets = swizzledOffsets(target, 4, {}, rows, columns);
  for (const Layout &layout : {rows, columns}) {
    std::set<uint32_t> banks;
    for (uint32_t lane = 0; lane < target.waveSize; ++lane)
      banks.insert(offsetOf(offsets, offsetOf(layout.lanes, lane)) % target.sharedBanks);
    EXPECT_EQ(banks.size(), target.sharedBanks);
  }
}

TEST(SharedLayout, ConflictsAreTheWordsThatShareABank) {
  std::mt19937 random(2);
  const Target &target = **findTarget("sm_80");
  SharedOffsets rowMajor{1, 2, 4, 8, 16, 32, 64, 128, 256, 512};
  for (unsigned trial = 0; trial < 100; ++trial) {
    Layout layout = randomLayout(random, rowMajor.size(), target);
    unsigned unit = 1U << random() % 3;
    std::map<uint32_t, std::set<uint32_t>> banks;
    size_t most = 0;
    for (uint32_t lane = 0; lane < target.waveSize; ++lane) {
      uint32_t word = offsetOf(layout.lanes, lane) * unit / 4;
      banks[word % target.sharedBanks].insert(word);
      most = std::max(most, banks[word % target.sharedBanks].size());
    }
    EXPECT_EQ(bankConflicts(target, {.addressing = layout.threads()}, rowMajor, unit, false), most);
  }
}

TEST(SharedLayout, TheLanesOfOneCdnaWideReadReachDifferentBanks) {
  std::mt19937 random(3);
  const std::pair<const char *, std::vector<uint32_t>> phases[] = {
      {"gfx942", {0, 1, 2, 3, 20, 21, 22, 23}},
      {"gfx950", {0, 1, 2, 3, 12, 13, 14, 15, 20, 21, 22, 23, 24, 25, 26, 27}}};
  for (const auto &[name, phase] : phases) {
    for (unsigned trial = 0; trial < 200; ++trial) {
      auto layout = [&] {
        BitList order(13);
        std::iota(order.begin(), order.end(), 0);
        std::shuffle(order.begin() + 3, order.end(), random);
        return coalescedLayout(13, order, 3, {6, 2});
      };
      Layout writer = layout(), reader = layout();
      SharedOffsets offsets = swizzledOffsets(**findTarget(name), 2, {0, 1, 2}, writer, reader);
      std::set<uint32_t> read, written;
      for (auto [index, lane] : llvm::enumerate(phase)) {
        read.insert(offsetOf(offsets, offsetOf(reader.lanes, lane)) / 8 % phase.size());
        written.insert(offsetOf(offsets, offsetOf(writer.lanes, index)) / 8 % phase.size());
      }
      EXPECT_EQ(read.size(), phase.size()) << name;
      EXPECT_EQ(written.size(), phase.size()) << name;
    }
  }
}

TEST(SharedLayout, ATransposedStoreReachesDifferentBanks) {
  const Target &target = **findTarget("sm_90a");
  Layout writer{11, {512, 1024, 1, 2, 4}, {8, 16, 32}};
  Layout reader{11, {2, 4, 64, 128, 256}, {0, 0, 1024}};
  SharedOffsets offsets = swizzledOffsets(target, 2, {0, 1, 2}, writer, reader);
  SharedAccess write = planSharedAccess(writer, offsets, 2, MatrixStore);
  ASSERT_EQ(write.kind, SharedAccess::Kind::TransposedMatrix);
  EXPECT_EQ(bankConflicts(target, write, offsets, 2, true), 1U);
  EXPECT_EQ(
      bankConflicts(target, planSharedAccess(reader, offsets, 2, MatrixLoad), offsets, 2, false),
      1U);
}

TEST(Exchange, RoundsDoNotPartTheElementsOfAWord) {
  Layout from{15, {2, 4, 512, 1024, 2048}, {8192, 16384, 256}};
  Layout to{15, {8, 16, 32, 64, 128}, {256, 512, 1024}};
  EXPECT_EQ(Exchange::plan(from, to, 2).roundMask, 4096U);
  EXPECT_EQ(Exchange::plan(from, to, 4).roundMask, 4097U);
}

TEST(Exchange, OnlyMovesBetweenWavesNeedSharedMemory) {
  Layout start{7, {1, 2, 4, 8, 16}, {32, 64}};
  EXPECT_FALSE(Exchange::plan(start, {7, {2, 1, 4, 8, 16}, {32, 64}}, 4).throughShared);
  EXPECT_EQ(Exchange::plan(start, {7, {32, 2, 4, 8, 16}, {1, 64}}, 4).bytes, 512U);
}

} // namespace
} // namespace nereid
