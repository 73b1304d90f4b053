// Generic LLVM IR: values, control flow, global memory, and programs that wait for each other.
#include "tests/unit/simulator/Harness.h"

#include <utility>

namespace nereid::simulator::test {
namespace {

using enum Fault::Kind;

TEST(Execution, ComputesScalars) {
  struct Case {
    const char *code;
    uint32_t x, expected;
  };
  const Case cases[] = {
      {"%r = sdiv i32 %x, 2", -7U, -3U},
      {"%r = srem i32 %x, 2", -7U, -1U},
      {"%r = sdiv i32 %x, -1", 0x80000000, 0x80000000},
      {"%r = ashr i32 %x, 4", 0x80000000, 0xF8000000},
      {"%a = trunc i32 %x to i8\n%b = mul i8 %a, 3\n%r = sext i8 %b to i32", 50, -106U},
      {"%c = icmp slt i32 %x, 1\n%r = sext i1 %c to i32", -1U, -1U},
      {"%c = icmp ult i32 %x, 1\n%r = zext i1 %c to i32", -1U, 0},
      {"%r = call i32 @llvm.fshl.i32(i32 %x, i32 %x, i32 40)", 0x12345678, 0x34567812},
      {"%r = call i32 @llvm.bswap.i32(i32 %x)", 0x12345678, 0x78563412},
      {"%r = call i32 @llvm.ctlz.i32(i32 %x, i1 false)", 5, 29},
      {"%r = call i32 @llvm.usub.sat.i32(i32 %x, i32 9)", 5, 0},
      {"%a = call {i32, i1} @llvm.smul.with.overflow.i32(i32 %x, i32 -2)\n"
       "%b = extractvalue {i32, i1} %a, 1\n%r = zext i1 %b to i32",
       0x40000000, 0},
      {"%f = bitcast i32 %x to float\n%c = fcmp ult float %f, 0.0\n%r = zext i1 %c to i32",
       0x7FC00000, 1},
      {"%f = bitcast i32 %x to float\n%c = call i1 @llvm.is.fpclass.f32(float %f, i32 16)\n"
       "%r = zext i1 %c to i32",
       0x80000001, 1},
      {"%f = bitcast i32 %x to float\n%r = call i32 @llvm.fptosi.sat.i32.f32(float %f)", 0xCF800000,
       0x80000000},
      // 2048 + 1 ties to even, and 2050 + 1 ties upwards.
      {"%v = bitcast i32 %x to <2 x half>\n%w = fadd <2 x half> %v, splat (half 1.0)\n"
       "%r = bitcast <2 x half> %w to i32",
       0x68016800, 0x68026800},
      // 1.5 * (1 + 2^-7) is a tie in bfloat16, which a tiny addend breaks.
      {"%v = bitcast i32 %x to <2 x bfloat>\n%w = call <2 x bfloat> @llvm.fma.v2bf16(<2 x bfloat> "
       "%v, "
       "<2 x bfloat> splat (bfloat 1.5), <2 x bfloat> <bfloat 0xR8080, bfloat 0.0>)\n"
       "%r = bitcast <2 x bfloat> %w to i32",
       0x3F813F81, 0x3FC23FC1},
      {"%v = bitcast i32 %x to <4 x i8>\n"
       "%w = shufflevector <4 x i8> %v, <4 x i8> zeroinitializer, <4 x i32> <i32 3, i32 4, i32 0, "
       "i32 0>\n"
       "%r = bitcast <4 x i8> %w to i32",
       0x11223344, 0x44440011},
      {"%r = extractelement <4 x i32> <i32 5, i32 6, i32 7, i32 8>, i32 %x", 2, 7},
      {"%a = getelementptr i32, ptr addrspace(4) @table, i32 %x\n%r = load i32, ptr addrspace(4) "
       "%a",
       1, 22},
      {"%a = alloca [4 x i32]\n%b = getelementptr i32, ptr %a, i32 %x\nstore i32 9, ptr %b\n%r = "
       "load i32, ptr %b",
       0, 9},
  };
  for (const Case &it : cases) {
    Kernel k{.globals = "@table = addrspace(4) constant [2 x i32] [i32 11, i32 22]"};
    k.in[3] = it.x;
    ASSERT_TRUE(k.runs(std::string(it.code) + "\nstore i32 %r, ptr addrspace(1) %to")) << it.code;
    EXPECT_EQ(k.out[3], it.expected) << it.code;
  }
}

TEST(Execution, LanesLeaveALoopApartAndMeetAgain) {
  Kernel k;
  ASSERT_TRUE(k.runs(R"(br label %loop
loop:
  %i = phi i32 [0, %entry], [%next, %odd], [%next, %even]
  %b = phi i32 [1, %entry], [%sum, %odd], [%sum, %even]
  %a = phi i32 [0, %entry], [%b, %odd], [%b, %even]
  %done = icmp eq i32 %i, %t
  br i1 %done, label %after, label %body
body:
  %sum = add i32 %a, %b
  %next = add i32 %i, 1
  %isOdd = trunc i32 %t to i1
  br i1 %isOdd, label %odd, label %even
odd:
  br label %loop
even:
  br label %loop
after:
  %r = call i32 @llvm.nvvm.shfl.sync.bfly.i32(i32 -1, i32 %a, i32 31, i32 31)
  store i32 %r, ptr addrspace(1) %to)"));
  for (uint32_t lane = 0, a = 0, b = 1; lane < 32; ++lane, a = std::exchange(b, a + b))
    EXPECT_EQ(k.out[31 - lane], a);
}

TEST(Execution, ReportsAnAccessPastTheEnd) {
  Kernel k{.out = Words(31)};
  EXPECT_TRUE(k.faults(
      "store i32 1, ptr addrspace(1) %to ; 7", OutOfBounds, 7,
      "kernel.py:7:5: error: out of bounds: thread 31 writes 4 bytes at byte 124 of 'out'"));
  EXPECT_EQ(k.out[30], 1);
}

TEST(Execution, ReportsAMisalignedAccess) {
  EXPECT_TRUE(Kernel().faults("%v = load <2 x i32>, ptr addrspace(1) %to, align 8 ; 4", Misaligned,
                              4, "thread 1"));
}

constexpr const char *kStridedStore = R"(%row = mul i32 %x, %x ; 3
%offset = add i32 %row, %t ; 4
%wide = sext i32 %offset to i64
%a = getelementptr i32, ptr addrspace(1) %out, i64 %wide
%keep = icmp ult i32 %t, 8
br i1 %keep, label %write, label %end
write:
store i32 1, ptr addrspace(1) %a ; 5
br label %end
end:)";

TEST(Execution, ReportsAnOverflowWhereItHappened) {
  Kernel k;
  k.in[2] = 50000;
  EXPECT_TRUE(k.faults(kStridedStore, OffsetOverflow, 3, "kernel.py:5:5: note:"));
  k.in[2] = 65536; // Wraps all the way back into the allocation.
  EXPECT_TRUE(k.faults(kStridedStore, OffsetOverflow, 3));
}

TEST(Execution, AllowsAnOverflowThatReachesNoAccess) {
  Kernel k;
  k.in[20] = 50000;
  EXPECT_TRUE(k.runs(kStridedStore));
  k.in = Words(32, 1);
  EXPECT_TRUE(k.runs(R"(%hash = mul i32 %t, 2654435761
%slot = and i32 %hash, 255
%before = add i32 %x, 268435455
%row = shl i32 %before, 4
%offset = add i32 %row, %slot
%a = getelementptr i32, ptr addrspace(1) %out, i32 %offset
store i32 1, ptr addrspace(1) %a)"));
}

/// Thread 0 waits until `out[0]` is its turn, and then passes the turn on.
constexpr const char *kTakeTurns = R"(%leads = icmp eq i32 %t, 0
%turn = sub i32 LAST, %p
br i1 %leads, label %spin, label %meet
spin:
%seen = atomicrmw add ptr addrspace(1) %out, i32 0 acquire ; 8
%ready = icmp eq i32 %seen, %turn
br i1 %ready, label %pass, label %spin
pass:
%old = atomicrmw add ptr addrspace(1) %out, i32 1 release
br label %meet
meet:
call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0))";

TEST(Execution, ProgramsMayWaitForLaterOnes) {
  Kernel k{.threads = 64, .programs = 5};
  ASSERT_TRUE(k.runs(replaced(kTakeTurns, "LAST", "4")));
  EXPECT_EQ(k.out[0], 5);
}

TEST(Execution, ReportsAWaitThatNoProgramEnds) {
  EXPECT_TRUE((Kernel{.threads = 64, .programs = 3})
                  .faults(replaced(kTakeTurns, "LAST", "3"), Deadlock, 8));
}

TEST(Execution, ALongLoopIsNoDeadlock) {
  EXPECT_TRUE(Kernel().runs(R"(br label %loop
loop:
%i = phi i32 [0, %entry], [%next, %loop]
%seen = load volatile i32, ptr addrspace(1) %out
%next = add i32 %i, 1
%more = icmp ult i32 %next, 70000
br i1 %more, label %loop, label %end
end:)"));
}

TEST(Execution, AtomicsSeeEachOther) {
  Kernel k{.target = "gfx942", .threads = 128, .programs = 2};
  ASSERT_TRUE(k.runs(
      "%v = atomicrmw fadd ptr addrspace(1) %out, <2 x half> <half 1.0, half -2.0> monotonic"));
  EXPECT_EQ(k.out[0], halfOf(256) | halfOf(-512) << 16);
}

TEST(Execution, ReportsATrap) {
  EXPECT_TRUE(Kernel().faults("call void @llvm.trap() ; 9", Trap, 9));
}

TEST(Execution, RefusesWhatItDoesNotModel) {
  EXPECT_TRUE(Kernel().faults("%c = call i64 @llvm.readcyclecounter() ; 3", Unsupported, 3,
                              "llvm.readcyclecounter"));
  EXPECT_TRUE(
      Kernel().faults("call void @llvm.amdgcn.s.barrier() ; 3", Unsupported, 3, "on sm_90a"));
  EXPECT_TRUE(Kernel().faults("not IR", Unsupported, 0, "cannot read"));
}

} // namespace
} // namespace nereid::simulator::test
