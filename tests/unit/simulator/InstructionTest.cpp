// Inline assembly, and the instructions that move words between lanes.
#include "tests/unit/simulator/Harness.h"

#include <algorithm>
#include <functional>

namespace nereid::simulator::test {
namespace {

using enum Fault::Kind;

struct Assembly {
  const char *text;
  uint32_t x, expected;
};

std::string callAssembly(std::string_view text) {
  return "%r = call i32 asm \"" + std::string(text) +
         "\", \"=r,r\"(i32 %x) ; 2\nstore i32 %r, ptr addrspace(1) %to";
}

void check(Kernel k, std::initializer_list<Assembly> cases) {
  for (const Assembly &it : cases) {
    k.in[0] = it.x;
    EXPECT_TRUE(k.runs(callAssembly(it.text))) << it.text;
    EXPECT_EQ(k.out[0], it.expected) << it.text;
  }
}

TEST(InlineAssembly, RunsPtx) {
  check({},
        {
            {"lop3.b32 $0, $1, 0x000f000f, 0x64006400, 0xea;", 0x12345678, 0x64046408},
            {"prmt.b32 $0, $1, 0x64646464, 0x4a40;", 0x11823344, 0x64FF6444},
            {"bfe.s32 $0, $1, 4, 4;", 0xE0, -2U},
            {"bfi.b32 $0, $1, 0xffff, 4, 8;", 0x112, 0xF12F},
            {"shf.l.wrap.b32 $0, $1, 1, 4;", 0xA0000000, 0x1A},
            {"shr.s32 $0, $1, 99;", 0x80000000, -1U},
            {"mad.hi.u32 $0, $1, 16, 1;", 0x30000000, 4},
            {"dp4a.s32.u32 $0, $1, 0x01020304, 100;", 0xFF000001, 103},
            {"ex2.approx.ftz.f32 $0, $1;", 0x40400000, 0x41000000},
            {"ex2.approx.ftz.f32 $0, $1;", 0xC3020000, 0},
            {"tanh.approx.f32 $0, $1;", 0x42C80000, 0x3F800000},
            {"add.rp.f32 $0, $1, 1e-30;", 0x3F800000, 0x3F800001},
            {"fma.rn.f32 $0, $1, 0f40000000, -1.5;", 0x3F800000, 0x3F000000},
            {"sub.f16x2 $0, $1, 0x64086408;", 0x640F6400, 0x4700C800},
            {"cvt.rn.f16x2.f32 $0, $1, 2.0;", 0x3F800000, 0x3C004000},
            {"cvt.rni.s32.f32 $0, $1;", 0xC0200000, -2U},
            {"cvt.rna.tf32.f32 $0, $1;", 0x3F801000, 0x3F802000},
            {"cvt.sat.s8.s32 $0, $1;", -300U, -128U},
            {"{ .reg .b16 h; cvt.rn.satfinite.e4m3x2.f32 h, $1, 1.0; cvt.rn.f16x2.e4m3x2 $0, h; }",
             0x47000000, 0x5F003C00},
            {"{ .reg .b8 t<4>; mov.b32 {t0, t1, t2, t3}, $1; // swap\\0A mov.b32 $0, {t3, t2, t1, "
             "t0}; }",
             0x01020304, 0x04030201},
            {"{ .reg .pred p, q; setp.lt.s32 p|q, $1, 0; @p neg.s32 $0, $1; @q mov.b32 $0, 7; }",
             -4U, 4},
            {"{ .reg .pred p; mov.b32 $0, 1; setp.eq.u32 p, $1, 3; @p bra done; mov.b32 $0, 2; "
             "done: }",
             3, 1},
            {"{ .reg .pred p; mov.b32 $0, 1; setp.eq.u32 p, $1, 3; @p bra done; mov.b32 $0, 2; "
             "done: }",
             4, 2},
            {"{ .reg .u32 a; mov.u32 a, %laneid; redux.sync.add.s32 $0, a, -1; }", 0, 496},
            {"{ .reg .pred p; setp.ne.u32 p, $1, 0; vote.sync.ballot.b32 $0, !p, -1; }", 5,
             0xFFFFFFFE},
        });
}

TEST(InlineAssembly, RunsVectorAlu) {
  check({.target = "gfx1100"},
        {
            {"v_mul_f32 $0, $1, -2.0", 0x3F800000, 0xC0000000},
            {"v_exp_f32_e32 $0, $1", 0x40400000, 0x41000000},
            {"v_lshlrev_b32 $0, 4, $1\\0Av_or_b32 $0, 0x3, $0 ; low bits", 1, 19},
            {"v_cvt_f32_i32 $0, $1", -2U, 0xC0000000},
            {"v_pk_add_f16 $0, $1, $1", 0x3C004000, 0x40004400},
            {"v_perm_b32 $0, $1, 0, 0x0d0c0704", 0x11223344, 0xFF001144},
            {"v_bfe_i32 $0, $1, 4, 4", 0xE0, -2U},
        });
}

TEST(InlineAssembly, RefusesWhatItDoesNotKnow) {
  for (const char *text :
       {"sad.u32 $0, $1, $1, $1;", "prmt.b32.f4e $0, $1, $1, $1;", "add.s32 $0, $1;",
        "mov.u32 $0, %clock;", "mov.b32 $0, {$1", "mov.b32 $0, $7;", "again: bra again;",
        "mov.b32 [$0], $1;", ".reg .v9 a;"})
    EXPECT_TRUE(Kernel().faults(callAssembly(text), Unsupported, 2)) << text;
  for (const char *text :
       {"v_sad_u8 $0, $1, $1, $1", "v_mov_b32 v1, $1", "v_mov_b32 $0, $1 row_shr:1"})
    EXPECT_TRUE(Kernel{.target = "gfx1100"}.faults(callAssembly(text), Unsupported, 2, text));
}

/// Each lane offers its own number.
void expectSources(const char *target, unsigned lanes, const std::string &call,
                   const std::function<unsigned(unsigned)> &source) {
  Kernel k{.target = target, .threads = lanes};
  ASSERT_TRUE(k.runs(call + "\nstore i32 %r, ptr addrspace(1) %to")) << call;
  for (unsigned lane = 0; lane < lanes; ++lane)
    ASSERT_EQ(k.out[lane], source(lane)) << call << " in lane " << lane;
}

TEST(LaneExchange, Shuffles) {
  auto shuffle = [](const std::string &mode, const std::string &operands) {
    return "%r = call i32 @llvm.nvvm.shfl.sync." + mode + ".i32(i32 -1, i32 %t, " + operands + ")";
  };
  expectSources("sm_80", 32, shuffle("up", "i32 3, i32 0"),
                [](unsigned l) { return l < 3 ? l : l - 3; });
  expectSources("sm_80", 32, shuffle("down", "i32 3, i32 31"),
                [](unsigned l) { return l > 28 ? l : l + 3; });
  expectSources("sm_80", 32, shuffle("idx", "i32 2, i32 6175"),
                [](unsigned l) { return l / 8 * 8 + 2; });
}

std::string dpp(unsigned control, const std::string &masks = "i32 15, i32 15, i1 false") {
  return "%r = call i32 @llvm.amdgcn.update.dpp.i32(i32 99, i32 %t, i32 " +
         std::to_string(control) + ", " + masks + ") ; 2";
}

TEST(LaneExchange, Dpp) {
  expectSources("gfx942", 64, dpp(0x4E), [](unsigned l) { return l ^ 2; });
  expectSources("gfx942", 64, dpp(0x112), [](unsigned l) { return l % 16 < 2 ? 99 : l - 2; });
  expectSources("gfx942", 64, dpp(0x101, "i32 15, i32 15, i1 true"),
                [](unsigned l) { return l % 16 == 15 ? 0 : l + 1; });
  expectSources("gfx942", 64, dpp(0x121), [](unsigned l) { return l % 16 == 0 ? l + 15 : l - 1; });
  expectSources("gfx942", 64, dpp(0x140), [](unsigned l) { return l / 16 * 16 + 15 - l % 16; });
  expectSources("gfx942", 64, dpp(0x141), [](unsigned l) { return l / 8 * 8 + 7 - l % 8; });
  expectSources("gfx942", 64, dpp(0x142, "i32 10, i32 15, i1 false"),
                [](unsigned l) { return l / 16 % 2 ? l / 16 * 16 - 1 : 99; });
  expectSources("gfx1100", 32, dpp(0x165), [](unsigned l) { return l ^ 5; });
  EXPECT_TRUE((Kernel{.target = "gfx942", .threads = 64}).faults(dpp(0x165), Unsupported, 2));
  for (unsigned control : {0x100, 0x110, 0x120, 0x142})
    EXPECT_TRUE(Kernel{.target = "gfx1100"}.faults(dpp(control), Unsupported, 2)) << control;
}

TEST(LaneExchange, PermutesAcrossRows) {
  expectSources("gfx1201", 32,
                "%r = call i32 @llvm.amdgcn.permlanex16.i32(i32 99, i32 %t, i32 u0x76543210, i32 "
                "u0xFEDCBA98, i1 false, i1 false)",
                [](unsigned l) { return l ^ 16; });
  expectSources("gfx90a", 64, "%r = call i32 @llvm.amdgcn.ds.swizzle(i32 %t, i32 u0x401F)",
                [](unsigned l) { return l ^ 16; });
  expectSources("gfx90a", 64,
                "%a = mul i32 %t, 12\n%r = call i32 @llvm.amdgcn.ds.bpermute(i32 %a, i32 %t)",
                [](unsigned l) { return l * 3 % 64; });
  expectSources("gfx950", 64,
                "%u = add i32 %t, 100\n%v = call {i32, i32} @llvm.amdgcn.permlane32.swap(i32 %t, "
                "i32 %u, i1 false, i1 false)\n"
                "%r = extractvalue {i32, i32} %v, 0",
                [](unsigned l) { return l < 32 ? l : l + 68; });
  expectSources("gfx950", 64,
                "%u = add i32 %t, 100\n%v = call {i32, i32} @llvm.amdgcn.permlane16.swap(i32 %t, "
                "i32 %u, i1 false, i1 false)\n"
                "%r = extractvalue {i32, i32} %v, 1",
                [](unsigned l) { return l / 16 % 2 == 0 ? l + 16 : l + 100; });
}

TEST(LaneExchange, ReadsTransposed) {
  // Lane l holds the elements 4l to 4l + 3, so each 16 lanes hold four rows of 16.
  expectSources("gfx950", 64, R"(%a = getelementptr i64, ptr addrspace(3) @s, i32 %t
%wide = zext i32 %t to i64
%first = mul i64 %wide, u0x0004000400040004
%four = add i64 %first, u0x0003000200010000
store i64 %four, ptr addrspace(3) %a, align 8
%v = call <4 x i16> @llvm.amdgcn.ds.read.tr16.b64.v4i16(ptr addrspace(3) %a)
%third = extractelement <4 x i16> %v, i32 2
%r = zext i16 %third to i32)",
                [](unsigned l) { return l / 16 * 64 + 2 * 16 + l % 16; });
}

/// As in AMD's rocjitsu emulator: byte `n` of lane `l` is byte `l % 8` of lane `2n + l / 8`,
/// counted within each 16 lanes.
TEST(LaneExchange, ReadsBytesTransposed) {
  // Lane l holds the bytes 8l to 8l + 7, modulo 256.
  std::string read = R"(%a = getelementptr i64, ptr addrspace(3) @s, i32 %t
%half = and i32 %t, 31
%wide = zext i32 %half to i64
%first = mul i64 %wide, u0x0808080808080808
%eight = add i64 %first, u0x0706050403020100
store i64 %eight, ptr addrspace(3) %a, align 8
%v = call <2 x i32> @llvm.amdgcn.ds.read.tr8.b64.v2i32(ptr addrspace(3) %a)
%bytes = bitcast <2 x i32> %v to <8 x i8>
%byte = extractelement <8 x i8> %bytes, i32 BYTE
%r = zext i8 %byte to i32)";
  for (unsigned n = 0; n < 8; ++n)
    expectSources("gfx950", 64, replaced(read, "BYTE", std::to_string(n)), [n](unsigned l) {
      unsigned source = l / 16 * 16 + 2 * n + l / 8 % 2;
      return (source * 8 + l % 8) % 256;
    });
}

/// Lane `t` loads word `t` of a buffer over `in`, from a scalar offset of `scalar` bytes.
std::string bufferLoad(unsigned size, unsigned scalar, unsigned flags) {
  return "%b = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(ptr addrspace(1) %in, "
         "i16 0, i64 " +
         std::to_string(size) + ", i32 " + std::to_string(flags) +
         ") ; 2\n%offset = shl i32 %t, 2\n"
         "%r = call i32 @llvm.amdgcn.raw.ptr.buffer.load.i32(ptr addrspace(8) %b, i32 %offset, "
         "i32 " +
         std::to_string(scalar) + ", i32 0)\nstore i32 %r, ptr addrspace(1) %to";
}

TEST(Buffers, CheckTheirRangeAsEachFamilyDoes) {
  auto inRange = [](const std::string &target, unsigned size, unsigned scalar) {
    Kernel k{.target = target, .threads = 64, .in = Words(1024, 1)};
    EXPECT_TRUE(k.runs(bufferLoad(size, scalar, target == "gfx942" ? 0x27000 : 0x30027000)));
    return std::ranges::count(k.out, 1);
  };
  EXPECT_EQ(inRange("gfx942", 20, 8), 5);
  EXPECT_EQ(inRange("gfx942", 20, 400), 5);
  EXPECT_EQ(inRange("gfx942", 17, 0), 5);
  for (const char *target : {"gfx1100", "gfx1201"}) {
    EXPECT_EQ(inRange(target, 20, 8), 3);
    EXPECT_EQ(inRange(target, 20, 400), 0);
    EXPECT_EQ(inRange(target, 19, 0), 4);
  }
}

TEST(Buffers, NeedADataFormat) {
  EXPECT_TRUE(Kernel{.target = "gfx1100"}.faults(bufferLoad(20, 0, 0x30000000), Unsupported, 2));
  EXPECT_TRUE(
      (Kernel{.target = "gfx942", .threads = 64}).faults(bufferLoad(20, 0, 0), Unsupported, 2));
}

TEST(Buffers, CheckEachDwordAgainstTheirSize) {
  std::string body =
      R"(%b = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(ptr addrspace(1) %in, i16 0, i64 20, i32 u0x27000)
%offset = shl i32 %t, 3
%v = call <2 x i32> @llvm.amdgcn.raw.ptr.buffer.load.v2i32(ptr addrspace(8) %b, i32 %offset, i32 400, i32 0) ; 2
%r = call i32 @llvm.vector.reduce.add.v2i32(<2 x i32> %v)
call void @llvm.amdgcn.raw.ptr.buffer.store.i32(i32 9, ptr addrspace(8) %b, i32 %offset, i32 800, i32 0)
store i32 %r, ptr addrspace(1) %to)";
  Kernel k{.target = "gfx942", .threads = 64, .in = Words(1024, 1)};
  ASSERT_TRUE(k.runs(body));
  EXPECT_EQ(Words(k.out.begin(), k.out.begin() + 4), (Words{2, 2, 1, 0}));
  EXPECT_EQ(k.in[204], 9);
  EXPECT_EQ(k.in[206], 1);
  k.in.resize(102);
  EXPECT_TRUE(k.faults(body, OutOfBounds, 2));
}

} // namespace
} // namespace nereid::simulator::test
