// The rules of tensor memory. Its layouts are tested against others' code, in tests/oracle.
#include "tests/unit/simulator/Harness.h"

#include <bit>
#include <map>

namespace nereid::simulator::test {
namespace {

using enum Fault::Kind;

/// The steps of a correct kernel, by their lines.
enum Line : uint8_t {
  Allocate = 1,
  Initialize,
  ProxyFence,
  FirstBarrier,
  Store,
  AwaitStore,
  FenceBefore,
  SecondBarrier,
  FenceAfterBarrier,
  Multiply,
  MultiplyAgain,
  Commit,
  AwaitCommit,
  FenceAfterCommit,
  Load,
  AwaitLoad,
  LastBarrier,
  Free,
};

/// 128 x 16 x 16 in fp16, summed in fp32.
constexpr uint32_t kProduct = 8 << 24 | 2 << 17 | 1 << 4;

std::string product(std::string_view sums, uint32_t description, bool adds) {
  return "@$0 tcgen05.mma.cta_group::1.kind::f16 [$3" + std::string(sums) + "], [$3+16], $5, " +
         std::to_string(description) + (adds ? ", 1;" : ", 0;");
}

/// Four waves store A to tensor memory, one thread multiplies twice, and all read the sums.
struct TensorMemoryTest : testing::Test {
  std::string body() const {
    std::string text = R"(
      store i32 %x, ptr addrspace(3) %mine
      %leader = icmp eq i32 %t, 0
      %first = icmp ult i32 %t, 32
      %s = ptrtoint ptr addrspace(3) @s to i32
      %field = lshr i32 %s, 4
      %start = zext i32 %field to i64
      %b = or i64 %start, u0x400000080000
    )";
    for (const auto &[line, step] : steps) {
      bool isEarly = line <= FirstBarrier;
      text += "%v" + std::to_string(line) + " = call i32 asm sideeffect \"" + renumbered(step) +
              "\", \"=r,b,b,r,r,r,l,r\"(i1 %leader, i1 %first, i32 %s, " +
              (isEarly ? "i32 0, i32 0" : "i32 %base, i32 %own") + ", i64 %b, i32 %x) ; " +
              std::to_string(line) + "\n";
      if (line == FirstBarrier)
        text += R"(
          %base = load i32, ptr addrspace(3) getelementptr (i8, ptr addrspace(3) @s, i32 520)
          %lane = and i32 %t, 96
          %high = shl i32 %lane, 16
          %own = add i32 %base, %high
        )";
    }
    return text + "store i32 %v" + std::to_string(Load) + ", ptr addrspace(1) %to\n";
  }

  /// A step names its inputs from `$0`, and its result `$r`.
  static std::string renumbered(std::string step) {
    for (int input = 6; input >= 0; --input)
      step = replaced(step, "$" + std::to_string(input), "$" + std::to_string(input + 1));
    return replaced(step, "$r", "$0");
  }

  testing::AssertionResult faultsWith(Line line, const std::string &step, Fault::Kind kind,
                                      Line where, std::string_view words) {
    std::string before = std::exchange(steps[line], step);
    testing::AssertionResult result = kernel.faults(body(), kind, where, words);
    steps[line] = before;
    return result;
  }

  testing::AssertionResult racesWithout(Line line, Line where, std::string_view missing) {
    return faultsWith(line, "", Race, where, "with no " + std::string(missing) + " in between");
  }

  Kernel kernel{.target = "sm_100a", .threads = 128, .in = Words(128, halfOf(1) | halfOf(2) << 16)};
  std::map<unsigned, std::string> steps{
      {Allocate, "@$1 tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [$2+520], 32;"},
      {Initialize, "@$0 mbarrier.init.shared::cta.b64 [$2+512], 1;"},
      {ProxyFence, "fence.proxy.async;"},
      {FirstBarrier, "bar.sync 0;"},
      {Store, "tcgen05.st.sync.aligned.32x32b.x8.b32 [$4+16], {$6,$6,$6,$6,$6,$6,$6,$6};"},
      {AwaitStore, "tcgen05.wait::st.sync.aligned;"},
      {FenceBefore, "tcgen05.fence::before_thread_sync;"},
      {SecondBarrier, "bar.sync 0;"},
      {FenceAfterBarrier, "tcgen05.fence::after_thread_sync;"},
      {Multiply, product("", kProduct, false)},
      {MultiplyAgain, product("", kProduct, true)},
      {Commit,
       "@$0 tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [$2+512];"},
      {AwaitCommit, "{.reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [$2+512], 0;}"},
      {FenceAfterCommit, "tcgen05.fence::after_thread_sync;"},
      {Load, "tcgen05.ld.sync.aligned.32x32b.x1.b32 {$r}, [$4];"},
      {AwaitLoad, "tcgen05.wait::ld.sync.aligned;"},
      {LastBarrier, "bar.sync 0;"},
      {Free, "@$1 tcgen05.dealloc.cta_group::1.sync.aligned.b32 $3, 32;"},
  };
};

TEST_F(TensorMemoryTest, ACorrectKernelRunsInEachProgram) {
  kernel.programs = 2;
  ASSERT_TRUE(kernel.runs(body()));
  for (unsigned thread = 0; thread < kernel.threads; ++thread)
    EXPECT_EQ(std::bit_cast<float>(kernel.out[thread]), 2 * 8 * (1 + 4));
}

TEST_F(TensorMemoryTest, EachWaitIsNeeded) {
  EXPECT_TRUE(racesWithout(AwaitStore, Multiply, "tcgen05.wait::st"));
  EXPECT_TRUE(racesWithout(AwaitLoad, Free, "tcgen05.wait::ld"));
  steps[AwaitCommit] = "bar.sync 0;";
  EXPECT_TRUE(kernel.faults(body(), Race, Load, "with no wait on the mbarrier of its commit"));
}

TEST_F(TensorMemoryTest, TheCommitIsNeeded) {
  EXPECT_TRUE(faultsWith(Commit, "", Deadlock, AwaitCommit, "arrivals at an mbarrier"));
  EXPECT_TRUE(faultsWith(Commit, "@$0 mbarrier.arrive.shared::cta.b64 _, [$2+512];", Race, Load,
                         "with no tcgen05.commit"));
}

TEST_F(TensorMemoryTest, ACommitCoversOnlyItsOwnThread) {
  std::string byAnother = "{.reg .pred p; .reg .b32 t; mov.u32 t, %tid.x; setp.eq.u32 p, t, 1;" +
                          replaced(steps[Commit], "@$0", "@p") + "}";
  EXPECT_TRUE(faultsWith(Commit, byAnother, Race, Load, "with no tcgen05.commit"));
}

TEST_F(TensorMemoryTest, EachFenceIsNeeded) {
  EXPECT_TRUE(racesWithout(ProxyFence, Multiply, "fence.proxy.async"));
  EXPECT_TRUE(racesWithout(FenceBefore, Multiply, "tcgen05.fence::before_thread_sync"));
  EXPECT_TRUE(racesWithout(FenceAfterBarrier, Multiply, "tcgen05.fence::after_thread_sync"));
  EXPECT_TRUE(racesWithout(FenceAfterCommit, Load, "tcgen05.fence::after_thread_sync"));
}

TEST_F(TensorMemoryTest, EachBarrierIsNeeded) {
  EXPECT_TRUE(faultsWith(SecondBarrier, "", Race, Multiply, "with no barrier"));
  EXPECT_TRUE(faultsWith(LastBarrier, "", OutOfBounds, Load, "which is not allocated"));
}

TEST_F(TensorMemoryTest, AnOperandInSharedMemoryIsInUseUntilTheCommit) {
  EXPECT_TRUE(faultsWith(MultiplyAgain, "@$0 st.shared.b32 [$2], 0;", Race, MultiplyAgain,
                         "read by a tcgen05 instruction"));
}

TEST_F(TensorMemoryTest, ProductsKeepOrderOnlyWithOneAccumulatorAndShape) {
  constexpr uint32_t kShort = kProduct - (4 << 24);
  for (const std::string &other : {product("+4", kProduct, true), product("", kShort, true)})
    EXPECT_TRUE(faultsWith(MultiplyAgain, other, Race, MultiplyAgain, "with no tcgen05.commit"));
  steps[Allocate] = replaced(steps[Allocate], " 32;", " 64;");
  steps[Free] = replaced(steps[Free], " 32;", " 64;");
  steps[MultiplyAgain] = product("+32", kProduct, false);
  EXPECT_TRUE(kernel.runs(body()));
}

TEST_F(TensorMemoryTest, OnlyOneThreadIssuesAProduct) {
  EXPECT_TRUE(faultsWith(Multiply, replaced(steps[Multiply], "@$0", "@$1"), Race, Multiply,
                         "a tcgen05.mma of thread 1 writes"));
}

TEST_F(TensorMemoryTest, AWaveReachesOnlyItsOwnLanes) {
  EXPECT_TRUE(faultsWith(Load, replaced(steps[Load], "$4", "$3"), Illegal, Load,
                         "wave 1 can reach only lanes 32 to 63"));
  EXPECT_TRUE(faultsWith(Store, replaced(steps[Store], "+16", "+1048592"), Illegal, Store,
                         "can reach only lanes"));
  EXPECT_TRUE(faultsWith(Load, "@$0 " + steps[Load], Illegal, Load, "needs the whole wave"));
}

TEST_F(TensorMemoryTest, OnlyAllocatedColumnsAreUsed) {
  EXPECT_TRUE(faultsWith(Load, replaced(steps[Load], "$4", "$4+32"), OutOfBounds, Load,
                         "which is not allocated"));
  EXPECT_TRUE(faultsWith(Load, replaced(steps[Load], "$4", "$4-1"), OutOfBounds, Load,
                         "which is not allocated"));
}

TEST_F(TensorMemoryTest, AllocationsFollowTheManual) {
  EXPECT_TRUE(faultsWith(Free, "", Illegal, Allocate, "ends with no tcgen05.dealloc"));
  EXPECT_TRUE(faultsWith(Free, replaced(steps[Free], " 32;", " 64;"), Illegal, Free,
                         "names no allocation"));
  std::string allocate = steps[Allocate];
  auto of = [&](const char *columns) { return replaced(allocate, " 32;", columns); };
  EXPECT_TRUE(faultsWith(Allocate, of(" 96;"), Illegal, Allocate, "a power of two"));
  EXPECT_TRUE(
      faultsWith(Allocate, allocate + of(" 64;"), Illegal, Allocate, "more than the one before"));
  EXPECT_TRUE(faultsWith(Allocate, of(" 512;") + "bar.warp.sync -1;" + allocate, Deadlock, Allocate,
                         "columns of tensor memory"));
  EXPECT_TRUE(faultsWith(
      Allocate, "@$1 tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;" + allocate,
      Illegal, Allocate, "follows relinquish_alloc_permit"));
}

TEST_F(TensorMemoryTest, DescriptorsFollowTheManual) {
  const std::pair<uint32_t, const char *> kBroken[] = {
      {kProduct | 1 << 23, "reserved bits"},      {kProduct | 2 << 7, "types that belong"},
      {kProduct - (6 << 24), "an M of 128"},      {kProduct + (32 << 17), "an N of at most 256"},
      {kProduct + (1 << 17), "or of 16"},         {kProduct | 1 << 15, "K-major operands"},
      {kProduct | 1 << 3, "integers to saturate"}};
  for (auto [description, words] : kBroken)
    EXPECT_TRUE(faultsWith(Multiply, product("", description, false), Illegal, Multiply, words));
  EXPECT_TRUE(kernel.faults(replaced(body(), "u0x4000", "u0x0000"), Illegal, Multiply,
                            "1 in bits 46 to 48"));
}

TEST_F(TensorMemoryTest, ScalesAreInEveryQuarter) {
  constexpr uint32_t kScaled = 1 << 27 | 1 << 23 | 2 << 17;
  steps[Multiply] =
      "@$0 tcgen05.mma.cta_group::1.kind::mxf8f6f4.block_scale.block32 [$3], [$3+16], $5, " +
      std::to_string(kScaled) + ", [$3+16], [$3+16], 0;";
  steps[MultiplyAgain] = "";
  ASSERT_TRUE(kernel.runs(body()));
  kernel.in[64] += 1;
  EXPECT_TRUE(kernel.faults(body(), Illegal, Multiply, "must hold the same scales"));
}

TEST_F(TensorMemoryTest, OtherChipsHaveNone) {
  for (const char *target : {"sm_90a", "sm_100", "sm_120a"}) {
    kernel.target = target;
    EXPECT_TRUE(kernel.faults(body(), Unsupported, Allocate, "tcgen05 on"));
  }
}

TEST_F(TensorMemoryTest, IntrinsicsRunAsTheirInstructions) {
  ASSERT_TRUE(kernel.runs(R"(
    store i32 %x, ptr addrspace(3) %mine
    %place = getelementptr i8, ptr addrspace(3) @s, i32 520
    %done = getelementptr i8, ptr addrspace(3) @s, i32 512
    %first = icmp ult i32 %t, 32
    %leader = icmp eq i32 %t, 0
    call void asm sideeffect "@$0 mbarrier.init.shared.b64 [$1], 1;", "b,r"(i1 %leader, ptr addrspace(3) %done)
    call void @llvm.nvvm.fence.proxy.async()
    br i1 %first, label %allocate, label %meet
  allocate:
    call void @llvm.nvvm.tcgen05.alloc.shared.cg1(ptr addrspace(3) %place, i32 32)
    call void @llvm.nvvm.tcgen05.relinq.alloc.permit.cg1()
    br label %meet
  meet:
    call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)
    %base = load i32, ptr addrspace(3) %place
    %d = inttoptr i32 %base to ptr addrspace(6)
    br i1 %leader, label %issue, label %read
  issue:
    %s = ptrtoint ptr addrspace(3) @s to i64
    %start = lshr i64 %s, 4
    %matrix = or i64 %start, u0x400000080000
    %a = getelementptr i8, ptr addrspace(6) %d, i32 16
    call void @llvm.nvvm.tcgen05.cp.128x256b.cg1(ptr addrspace(6) %a, i64 %matrix)
    call void @llvm.nvvm.tcgen05.mma.tensor(ptr addrspace(6) %d, ptr addrspace(6) %a, i64 %matrix, i32 u0x08040010, i1 false, i32 0, i32 1, i32 0)
    call void @llvm.nvvm.tcgen05.mma.shared(ptr addrspace(6) %d, i64 %matrix, i64 %matrix, i32 u0x08040010, i1 true, i32 0, i32 1, i32 0)
    call void @llvm.nvvm.tcgen05.commit.shared.cg1(ptr addrspace(3) %done)
    br label %read
  read:
    call void asm sideeffect "{.reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [$0], 0;}", "r"(ptr addrspace(3) %done)
    call void @llvm.nvvm.tcgen05.fence.after.thread.sync()
    %lane = and i32 %t, 96
    %high = shl i32 %lane, 16
    %own = getelementptr i8, ptr addrspace(6) %d, i32 %high
    %sums = call <4 x i32> @llvm.nvvm.tcgen05.ld.32x32b.x4(ptr addrspace(6) %own, i1 false)
    call void @llvm.nvvm.tcgen05.wait.ld()
    call void @llvm.nvvm.tcgen05.st.16x32bx2.x4(ptr addrspace(6) %own, i64 8, <4 x i32> %sums, i1 true)
    call void @llvm.nvvm.tcgen05.wait.st()
    %again = call <4 x i32> @llvm.nvvm.tcgen05.ld.16x32bx2.x4(ptr addrspace(6) %own, i64 8, i1 true)
    call void @llvm.nvvm.tcgen05.wait.ld()
    %sum = extractelement <4 x i32> %again, i32 3
    store i32 %sum, ptr addrspace(1) %to
    call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)
    br i1 %first, label %free, label %end
  free:
    call void @llvm.nvvm.tcgen05.dealloc.cg1(ptr addrspace(6) %d, i32 32)
    br label %end
  end:
  )"));
  for (unsigned thread = 0; thread < kernel.threads; ++thread)
    EXPECT_EQ(std::bit_cast<float>(kernel.out[thread]), 2 * 8 * (1 + 4));
}

} // namespace
} // namespace nereid::simulator::test
