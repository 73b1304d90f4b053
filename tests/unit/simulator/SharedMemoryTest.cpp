// Races and barriers. Each faulty kernel is a correct one with one step taken out.
#include "tests/unit/simulator/Harness.h"

namespace nereid::simulator::test {
namespace {

using enum Fault::Kind;

constexpr const char *kBarrier = "call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)\n";
constexpr const char *kWaveSync = "call void @llvm.nvvm.bar.warp.sync(i32 -1)\n";
constexpr const char *kWrite = "store i32 %t, ptr addrspace(3) %mine ; 2\n";

std::string readPartner(unsigned mask) {
  return "%partner = xor i32 %t, " + std::to_string(mask) + R"(
%theirs = getelementptr i32, ptr addrspace(3) @s, i32 %partner
%r = load i32, ptr addrspace(3) %theirs ; 3
store i32 %r, ptr addrspace(1) %to
)";
}

/// Wave 0 runs `first`, and the others run `rest`.
std::string specialize(const std::string &first, const std::string &rest) {
  return "%leads = icmp ult i32 %t, 32\nbr i1 %leads, label %first, label %rest\nfirst:\n" + first +
         "ret void\nrest:\n" + rest;
}

TEST(SharedMemory, StartsPoisonedInEachProgram) {
  Kernel k{.programs = 2};
  ASSERT_TRUE(k.runs(readPartner(0) + kWrite));
  EXPECT_EQ(k.out[7], 0xFFFFFFFF);
}

TEST(SharedMemory, HasBounds) {
  EXPECT_TRUE(
      Kernel{.sharedBytes = 124}.faults(kWrite, OutOfBounds, 2, "byte 124 of shared memory"));
}

TEST(SharedMemory, WavesNeedABarrier) {
  Kernel k{.threads = 64};
  ASSERT_TRUE(k.runs(kWrite + (kBarrier + readPartner(32))));
  EXPECT_EQ(k.out[1], 33);
  EXPECT_TRUE(
      k.faults(kWrite + (kWaveSync + readPartner(32)), Race, 2, "kernel.py:3:5: note: read here"));
}

TEST(SharedMemory, LanesNeedAWaveSync) {
  EXPECT_TRUE(Kernel().runs(kWrite + (kWaveSync + readPartner(1))));
  EXPECT_TRUE(Kernel().faults(kWrite + readPartner(1), Race, 3,
                              "thread 0 reads at byte 4, which is written by thread 1"));
}

TEST(SharedMemory, AWriteMustFollowEveryRead) {
  Kernel k{.threads = 128};
  std::string exchange = kWrite + (kBarrier + readPartner(64));
  std::string overwrite = "store i32 -5, ptr addrspace(3) %mine ; 4\n";
  EXPECT_TRUE(k.runs(exchange + kBarrier + overwrite));
  std::optional<Fault> fault = k.run(exchange + overwrite);
  EXPECT_TRUE(fault && fault->kind == Race);
}

TEST(SharedMemory, ThreadsMayStoreTheSameValue) {
  Kernel k{.threads = 64};
  EXPECT_TRUE(k.runs("store i32 7, ptr addrspace(3) @s\n" + (kWaveSync + readPartner(0))));
  EXPECT_TRUE(k.faults("store i32 %t, ptr addrspace(3) @s ; 6", Race, 6));
}

TEST(SharedMemory, NeighbouringBytesDoNotRace) {
  EXPECT_TRUE(
      Kernel().runs("%a = getelementptr i8, ptr addrspace(3) @s, i32 %t\n%v = trunc i32 %t to i8\n"
                    "store i8 %v, ptr addrspace(3) %a"));
}

TEST(SharedMemory, ANamedBarrierOrdersOnlyWhatPrecedesTheArrival) {
  Kernel k{.threads = 64};
  std::string arrive = ptx("bar.arrive 3, 64;"),
              consume = ptx("bar.sync 3, 64;", {}, 5) + readPartner(32);
  EXPECT_TRUE(k.runs(specialize(kWrite + arrive, consume)));
  EXPECT_TRUE(k.faults(specialize(arrive + kWrite, consume), Race, 3));
  EXPECT_TRUE(k.faults(specialize("", consume), Deadlock, 5, "wave 1 waits for a barrier"));
}

TEST(SharedMemory, ABarrierNeedsTheWholeWave) {
  EXPECT_TRUE(Kernel().faults(
      "%odd = trunc i32 %t to i1\n" + ptx("@$0 bar.sync 0;", {"i1 %odd"}, 4), Illegal, 4));
}

constexpr const char *kMbarrier =
    "ptr addrspace(3) getelementptr (i8, ptr addrspace(3) @s, i32 2048)";

std::string initialize(unsigned arrivals) {
  return "%zero = icmp eq i32 %t, 0\n" +
         ptx("@$1 mbarrier.init.shared::cta.b64 [$0], " + std::to_string(arrivals) + ";",
             {kMbarrier, "i1 %zero"});
}

std::string await(unsigned parity) {
  return ptx("{.reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [$0], " +
                 std::to_string(parity) + "; @!p bra again;}",
             {kMbarrier}, 5);
}

TEST(SharedMemory, OneLaneArrivesForItsWaveAfterTheyMeet) {
  Kernel k{.threads = 64};
  std::string arrive = ptx("@$1 mbarrier.arrive.shared::cta.b64 _, [$0];", {kMbarrier, "i1 %zero"});
  std::string start = initialize(1) + kBarrier, produce = kWrite + (kWaveSync + arrive);
  EXPECT_TRUE(k.runs(start + specialize(produce, await(0) + readPartner(32))));
  EXPECT_TRUE(k.faults(start + specialize(kWrite + arrive, await(0) + readPartner(32)), Race, 3,
                       "thread 33"));
  EXPECT_TRUE(k.faults(start + specialize(produce, await(0) + await(1)), Deadlock, 5));
  EXPECT_TRUE(
      k.faults(initialize(2) + kBarrier + specialize(produce, await(0)), Deadlock, 5, "arrivals"));
  EXPECT_TRUE(k.faults(initialize(1) + specialize("", await(1)), Race, 5));
  EXPECT_TRUE(k.faults(await(1), Illegal, 5, "no mbarrier"));
}

TEST(SharedMemory, AnAsynchronousCopyLastsUntilItsWait) {
  Kernel k;
  k.in[4] = 44;
  k.in[5] = 55;
  std::string copy = "%even = and i32 %t, 1\n%size = shl i32 %even, 2\n" +
                     ptx("cp.async.ca.shared.global [$0], [$1], 4, $2;",
                         {"ptr addrspace(3) %mine", "ptr addrspace(1) %from", "i32 %size"}, 2);
  std::string commit = ptx("cp.async.commit_group;"), wait = ptx("cp.async.wait_group 1;");
  ASSERT_TRUE(k.runs(copy + commit + commit + wait + readPartner(0)));
  EXPECT_EQ(k.out[4], 0);
  EXPECT_EQ(k.out[5], 55);
  EXPECT_TRUE(
      k.faults(copy + commit + wait + kBarrier + readPartner(0), Race, 3, "asynchronous copy"));
  EXPECT_TRUE(k.faults(copy + ptx("cp.async.wait_group 0;") + readPartner(0), Race, 3));
  EXPECT_TRUE(k.faults(copy + commit + commit + wait + readPartner(1), Race, 3));
  EXPECT_TRUE(k.runs(copy + commit + commit + wait + kWaveSync + readPartner(1)));
}

TEST(SharedMemory, RegistersComeOnlyFromWavesThatGaveThemUp) {
  Kernel k{.threads = 384, .attributes = R"("nvvm.maxnreg"="168")"};
  std::string split = "%leads = icmp ult i32 %t, 128\n" +
                      ptx("@$0 setmaxnreg.dec.sync.aligned.u32 40;", {"i1 %leads"}, 2) +
                      ptx("@!$0 setmaxnreg.inc.sync.aligned.u32 232;", {"i1 %leads"}, 3);
  EXPECT_TRUE(k.runs(split));
  EXPECT_TRUE(k.faults(replaced(split, "232", "240"), Deadlock, 3, "registers"));
  k.attributes = "";
  EXPECT_TRUE(k.faults(split, Illegal, 2, "maxnreg"));
}

/// A tensor of 6 rows of 34 words, 40 words apart, with boxes of 8 by 32.
class BulkCopy : public testing::Test {
protected:
  void mapTo(Words &words) {
    k.map = *encodeTensorMap(words.data(), 4, std::array<uint64_t, 2>{34, 6},
                             std::array<uint64_t, 1>{160}, std::array<uint32_t, 2>{32, 8}, 128);
  }

  static std::string load(unsigned bytes, int column) {
    return initialize(1) + kBarrier +
           ptx("@$1 mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], " + std::to_string(bytes) +
                   ";",
               {kMbarrier, "i1 %zero"}) +
           ptx("@$3 cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
               "[$0], [$1, {" +
                   std::to_string(column) + ", -1}], [$2];",
               {"ptr addrspace(3) @s", "ptr %map", kMbarrier, "i1 %zero"}, 2);
  }

  Kernel k{.threads = 256};
};

TEST_F(BulkCopy, LoadsSwizzleAndFillWithZeros) {
  for (uint32_t index = 0; index < k.in.size(); ++index)
    k.in[index] = index + 1;
  mapTo(k.in);
  ASSERT_TRUE(k.runs(load(1024, 4) + await(0) + readPartner(0)));
  for (unsigned row = 0; row < 8; ++row) {
    for (unsigned column = 0; column < 32; ++column) {
      bool inside = row >= 1 && row <= 6 && column + 4 < 34;
      ASSERT_EQ(k.out[row * 32 + (column / 4 ^ row) * 4 + column % 4],
                inside ? k.in[(row - 1) * 40 + column + 4] : 0);
    }
  }
}

TEST_F(BulkCopy, LoadsMustBeAwaitedInFull) {
  mapTo(k.in);
  EXPECT_TRUE(k.faults(load(1024, 4) + kBarrier + readPartner(0), Race, 3, "a bulk load"));
  EXPECT_TRUE(k.faults(load(2048, 4) + await(0), Deadlock, 5, "bytes"));
  EXPECT_TRUE(k.faults(load(1024, 4), Race, 2, "the program ends"));
  EXPECT_TRUE(k.faults(load(1024, 3) + await(0), Misaligned, 2));
}

TEST_F(BulkCopy, StoresNeedAFenceAndAWaitAndClipToChunks) {
  mapTo(k.out);
  std::string fence = ptx("fence.proxy.async.shared::cta;"),
              wait = ptx("cp.async.bulk.wait_group.read 0;");
  std::string store =
      "%zero = icmp eq i32 %t, 0\n" +
      ptx("@$2 cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [$1, {8, 0}], [$0];"
          "@$2 cp.async.bulk.commit_group;",
          {"ptr addrspace(3) @s", "ptr %map", "i1 %zero"}, 4);
  std::string overwrite = "store i32 -1, ptr addrspace(3) %mine ; 6\n";
  ASSERT_TRUE(k.runs(kWrite + fence + kBarrier + store + wait + kBarrier + overwrite));
  EXPECT_EQ(k.out[40 + 8], 32 + 4);
  EXPECT_EQ(k.out[35], 27);
  EXPECT_EQ(k.out[36], 0);
  EXPECT_EQ(k.out[6 * 40 + 8], 0);
  EXPECT_TRUE(k.faults(kWrite + (kBarrier + store) + wait, Race, 4, "fence.proxy.async"));
  EXPECT_TRUE(
      k.faults(kWrite + fence + kBarrier + store + kBarrier + overwrite, Race, 6, "a bulk store"));
  EXPECT_TRUE(k.faults(kWrite + fence + kBarrier + store, Race, 4, "the program ends"));
}

TEST(TensorMap, FollowsTheDriversRules) {
  alignas(16) static std::byte memory[32];
  auto accepts = [](unsigned offset, uint64_t extent, uint64_t stride, uint32_t side,
                    uint32_t swizzle) {
    return static_cast<bool>(
        encodeTensorMap(memory + offset, 2, std::array<uint64_t, 2>{64, extent}, std::array{stride},
                        std::array<uint32_t, 2>{side, 8}, swizzle));
  };
  EXPECT_TRUE(accepts(0, 1ULL << 32, 1ULL << 34, 64, 128));
  EXPECT_FALSE(accepts(8, 8, 128, 64, 128));
  EXPECT_FALSE(accepts(0, 0, 128, 64, 128));
  EXPECT_FALSE(accepts(0, 8, 136, 64, 128));
  EXPECT_FALSE(accepts(0, 8, 1ULL << 40, 64, 128));
  EXPECT_FALSE(accepts(0, 8, 128, 64, 64));
  EXPECT_FALSE(accepts(0, 8, 128, 4, 0));
  EXPECT_FALSE(accepts(0, 8, 128, 512, 0));
}

TEST(SharedMemory, ADirectLoadLastsUntilItsCount) {
  Kernel k{.target = "gfx950", .threads = 64};
  k.in[9] = 99;
  std::string copy =
      "call void @llvm.amdgcn.global.load.lds(ptr addrspace(1) %from, ptr addrspace(3) @s, "
      "i32 4, i32 0, i32 0)\n";
  ASSERT_TRUE(k.runs(copy + "call void @llvm.amdgcn.s.waitcnt(i32 3952)\n" + readPartner(1)));
  EXPECT_EQ(k.out[8], 99);
  EXPECT_TRUE(
      k.faults(copy + "call void @llvm.amdgcn.s.waitcnt(i32 3953)\n" + readPartner(1), Race, 3));
}

} // namespace
} // namespace nereid::simulator::test
