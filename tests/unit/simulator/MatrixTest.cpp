// Matrix instructions, against AMD's lane tables and formulas and the PTX manual's fragments.
#include "tests/unit/simulator/Harness.h"

#include <algorithm>
#include <bit>
#include <fstream>
#include <functional>
#include <map>

namespace nereid::simulator::test {
namespace {

using enum Fault::Kind;

/// Small and irregular, so that every sum is exact and no misplacement cancels out.
int elementOf(char matrix, unsigned row, unsigned column) {
  return static_cast<int>((row * 131 + column * 71 + matrix) * 2654435761U >> 16) % 15 - 7;
}

int productAt(unsigned row, unsigned column, unsigned depth) {
  int sum = 0;
  for (unsigned step = 0; step < depth; ++step)
    sum += elementOf('A', row, step) * elementOf('B', step, column);
  return sum;
}

uint32_t floatOf(int value) { return std::bit_cast<uint32_t>(static_cast<float>(value)); }
uint32_t bfloatOf(int value) { return floatOf(value) >> 16; }
uint64_t doubleOf(int value) { return std::bit_cast<uint64_t>(static_cast<double>(value)); }
uint32_t wordOf(int value) { return value; }
uint32_t byteOf(int value) { return value & 0xFF; }

/// The bits below TF32's precision are all set. They are dropped, not rounded.
uint32_t tf32Of(int value) { return floatOf(value) | 0x1FFF; }

struct Entry {
  char matrix;
  unsigned lane, slot, row, column;
};

/// Each lane has 32 words: A from word 0, B from word 8, and C from word 16.
struct Operands {
  unsigned bits;
  std::function<uint64_t(int)> encodeA, encodeSum = floatOf, encodeB = encodeA;

  void check(Kernel k, const std::vector<Entry> &entries, unsigned depth,
             const std::string &body) const {
    k.in = k.out = Words(size_t{k.threads} * 32);
    Words expected = k.out;
    auto put = [&](Words &words, const Entry &it, unsigned first, int value) {
      const auto &encode = it.matrix == 'A' ? encodeA : it.matrix == 'B' ? encodeB : encodeSum;
      unsigned width = it.matrix == 'D' ? std::max(bits, 32U) : bits;
      unsigned bit = (it.lane * 32 + first) * 32 + it.slot * width;
      words[bit / 32] |= encode(value) << bit % 32;
      if (width == 64)
        words[bit / 32 + 1] = encode(value) >> 32;
    };
    for (const Entry &it : entries) {
      int value = elementOf(it.matrix, it.row, it.column);
      put(k.in, it, it.matrix == 'A' ? 0 : it.matrix == 'B' ? 8 : 16, value);
      if (it.matrix == 'D')
        put(expected, it, 0, value + productAt(it.row, it.column, depth));
    }
    ASSERT_TRUE(k.runs("%pa = getelementptr [32 x i32], ptr addrspace(1) %in, i32 %t\n"
                       "%pb = getelementptr i32, ptr addrspace(1) %pa, i32 8\n"
                       "%pc = getelementptr i32, ptr addrspace(1) %pa, i32 16\n"
                       "%pd = getelementptr [32 x i32], ptr addrspace(1) %out, i32 %t\n" +
                       body));
    ASSERT_EQ(k.out, expected) << k.target << "\n" << body;
  }
};

/// A call of `llvm.amdgcn.<name>` on operands of type `in` and sums of type `sum`.
std::string amdCall(const std::string &name, const std::string &in, const std::string &sum) {
  std::string body = R"(%a = load IN, ptr addrspace(1) %pa, align 4
%b = load IN, ptr addrspace(1) %pb, align 4
%c = load SUM, ptr addrspace(1) %pc, align 4
%d = call SUM @llvm.amdgcn.NAME(ARGUMENTS)
store SUM %d, ptr addrspace(1) %pd, align 4)";
  std::string arguments = "IN %a, IN %b, SUM %c";
  if (name.ends_with("iu8"))
    arguments = "i1 true, IN %a, i1 true, IN %b, SUM %c, i1 false";
  else if (name.ends_with("f8f6f4"))
    arguments += ", i32 CBSZ, i32 BLGP, i32 0, i32 0, i32 0, i32 0";
  else if (name.starts_with("mfma"))
    arguments += ", i32 0, i32 0, i32 0";
  body = replaced(replaced(body, "ARGUMENTS", arguments), "NAME", name);
  return replaced(replaced(body, "IN", in), "SUM", sum);
}

std::string vectorOf(unsigned count, const std::string &element) {
  return "<" + std::to_string(count) + " x " + element + ">";
}

std::vector<Entry> readTable(const std::string &name) {
  std::ifstream file(NEREID_SOURCE_DIR "/tests/unit/simulator/layouts/" + name + ".csv");
  std::string header;
  std::getline(file, header);
  std::vector<Entry> entries;
  char comma = 0;
  for (Entry it{}; file >> it.matrix >> comma >> it.lane >> comma >> it.slot >> comma >> it.row >>
                   comma >> it.column;)
    entries.push_back(it);
  return entries;
}

TEST(Matrix, AmdFollowsTheLaneTables) {
  struct Case {
    const char *target, *table;
    unsigned depth;
    const char *half, *bfloat;
  };
  const Case cases[] = {
      {"gfx90a", "cdna2_v_mfma_f32_16x16x16f16", 16, "mfma.f32.16x16x16f16",
       "mfma.f32.16x16x16bf16.1k"},
      {"gfx90a", "cdna2_v_mfma_f32_32x32x8f16", 8, "mfma.f32.32x32x8f16",
       "mfma.f32.32x32x8bf16.1k"},
      {"gfx942", "cdna3_v_mfma_f32_16x16x16_f16", 16, "mfma.f32.16x16x16f16",
       "mfma.f32.16x16x16bf16.1k"},
      {"gfx942", "cdna3_v_mfma_f32_32x32x8_f16", 8, "mfma.f32.32x32x8f16",
       "mfma.f32.32x32x8bf16.1k"},
      {"gfx950", "cdna4_v_mfma_f32_16x16x32_f16", 32, "mfma.f32.16x16x32.f16",
       "mfma.f32.16x16x32.bf16"},
      {"gfx950", "cdna4_v_mfma_f32_32x32x16_f16", 16, "mfma.f32.32x32x16.f16",
       "mfma.f32.32x32x16.bf16"},
      {"gfx1100", "rdna3_v_wmma_f32_16x16x16_f16", 16, "wmma.f32.16x16x16.f16",
       "wmma.f32.16x16x16.bf16"},
      {"gfx1201", "rdna4_v_wmma_f32_16x16x16_f16", 16, "wmma.f32.16x16x16.f16",
       "wmma.f32.16x16x16.bf16"},
  };
  for (const Case &it : cases) {
    std::vector<Entry> entries = readTable(it.table);
    unsigned lanes = (*findTarget(it.target))->waveSize;
    std::map<char, unsigned> counts;
    for (const Entry &entry : entries)
      ++counts[entry.matrix];
    ASSERT_NE(counts['D'], 0) << it.table;
    for (bool isHalf : {true, false}) {
      std::string element = isHalf ? "half" : it.target == std::string("gfx950") ? "bfloat" : "i16";
      Operands{16, isHalf ? halfOf : bfloatOf}.check(
          {it.target, lanes}, entries, it.depth,
          amdCall(isHalf ? it.half : it.bfloat, vectorOf(counts['A'] / lanes, element),
                  vectorOf(counts['D'] / lanes, "float")));
    }
  }
}

/// CDNA3 ISA 7.1.4.1 "Input layout" and 7.1.4.2 "Output layout", for one square block. `height` is
/// the manual's H. A lane with more than 16 bytes of an operand, which only the f8f6f4 forms have,
/// takes K in chunks of 16, as `input_loc` of AMD's rocjitsu emulator has it.
std::vector<Entry> mfmaEntries(unsigned side, unsigned depth, unsigned height) {
  std::vector<Entry> entries;
  unsigned groups = 64 / side, perLane = depth / groups;
  for (unsigned i = 0; i < side; ++i) {
    for (unsigned k = 0; k < depth; ++k) {
      unsigned lane = i + side * (perLane > 16 ? k / 16 % groups : k / perLane);
      unsigned item = perLane > 16 ? k / 16 / groups * 16 + k % 16 : k % perLane;
      entries.insert(entries.end(), {{'A', lane, item, i, k}, {'B', lane, item, k, i}});
    }
    for (unsigned j = 0; j < side; ++j)
      entries.push_back({'D', j + side * (i / height % groups),
                         i % height + height * (i / (height * groups)), i, j});
  }
  return entries;
}

/// Checks the 32x32xK instruction with this `depth` and its 16x16x2K twin. `name` has SHAPE in it.
void checkMfma(const char *target, const Operands &operands, const std::string &name,
               unsigned depth, const std::string &in, unsigned cbsz = 0, unsigned blgp = 0) {
  for (auto [side, k] : {std::pair{32U, depth}, std::pair{16U, 2 * depth}}) {
    std::string shape = (side == 32 ? "32x32x" : "16x16x") + std::to_string(k);
    std::string body = amdCall(replaced(name, "SHAPE", shape), in,
                               vectorOf(side * side / 64, name.ends_with("i8") ? "i32" : "float"));
    operands.check(
        {target, 64}, mfmaEntries(side, k, 4), k,
        replaced(replaced(body, "CBSZ", std::to_string(cbsz)), "BLGP", std::to_string(blgp)));
  }
}

TEST(Matrix, MfmaOfIntegersFollowsTheManual) {
  Operands bytes{8, byteOf, wordOf};
  checkMfma("gfx90a", bytes, "mfma.i32.SHAPEi8", 8, "i32");
  checkMfma("gfx942", bytes, "mfma.i32.SHAPE.i8", 16, "i64");
  checkMfma("gfx950", bytes, "mfma.i32.SHAPE.i8", 16, "i64");
  checkMfma("gfx950", bytes, "mfma.i32.SHAPE.i8", 32, "<4 x i32>");
}

TEST(Matrix, MfmaOfWideFloatsFollowsTheManual) {
  for (const char *target : {"gfx90a", "gfx942", "gfx950"}) {
    checkMfma(target, {32, floatOf}, "mfma.f32.SHAPEf32", 2, "float");
    Operands{64, doubleOf, doubleOf}.check(
        {target, 64}, mfmaEntries(16, 4, 1), 4,
        amdCall("mfma.f64.16x16x4f64", "double", "<4 x double>"));
  }
  checkMfma("gfx942", {32, tf32Of}, "mfma.f32.SHAPE.xf32", 4, "<2 x float>");
}

/// A pair of AMD's eight-bit floats. Format 0 is fp8 (E4M3) and 1 is bf8 (E5M2), as in the CBSZ and
/// BLGP of CDNA4 ISA 7.1.5 "8-bit and Smaller Matrix Operations and Layouts".
struct Fp8Pair {
  unsigned a, b;

  std::string suffix() const { return std::string(a ? ".bf8" : ".fp8") + (b ? ".bf8" : ".fp8"); }

  /// CDNA3's biases are one above OCP's (CDNA3 ISA 7.2 "BF8 and FP8 Formats and Conversions").
  Operands operands(bool isCdna3) const {
    auto encoder = [=](unsigned format) {
      unsigned fraction = format ? 2 : 3, bias = (format ? 15 : 7) + isCdna3;
      return [=](int value) -> uint32_t {
        uint32_t magnitude = (floatOf(value) & 0x7FFFFFFF) >> (23 - fraction);
        return value == 0 ? 0 : (value < 0 ? 0x80 : 0) | (magnitude - ((127 - bias) << fraction));
      };
    };
    return {8, encoder(a), floatOf, encoder(b)};
  }
};
constexpr Fp8Pair kFp8Pairs[] = {{0, 0}, {0, 1}, {1, 0}, {1, 1}};

TEST(Matrix, MfmaOfEightBitFloatsFollowsTheManual) {
  for (const Fp8Pair &pair : kFp8Pairs) {
    checkMfma("gfx942", pair.operands(true), "mfma.f32.SHAPE" + pair.suffix(), 16, "i64");
    checkMfma("gfx950", pair.operands(false), "mfma.f32.SHAPE" + pair.suffix(), 16, "i64");
    checkMfma("gfx950", pair.operands(false), "mfma.scale.f32.SHAPE.f8f6f4", 64, "<8 x i32>",
              pair.a, pair.b);
  }
}

/// The mapping of `InstCalcGfx11` in AMD's instruction calculator: both halves of the wave hold all
/// of A and B, and they take turns at the rows of D.
TEST(Matrix, Rdna3WmmaOfBytesFollowsTheCalculator) {
  std::vector<Entry> entries;
  for (unsigned row = 0; row < 16; ++row)
    for (unsigned column = 0; column < 16; ++column)
      entries.insert(entries.end(), {{'A', row, column, row, column},
                                     {'A', row + 16, column, row, column},
                                     {'B', column, row, row, column},
                                     {'B', column + 16, row, row, column},
                                     {'D', row % 2 * 16 + column, row / 2, row, column}});
  Operands{8, byteOf, wordOf}.check({"gfx1100"}, entries, 16,
                                    amdCall("wmma.i32.16x16x16.iu8", "<4 x i32>", "<8 x i32>"));
}

/// RDNA4 ISA 7.12.2 "Matrix Element Storage in VGPRs", for 8-bit data in wave32.
TEST(Matrix, Rdna4WmmaOfBytesFollowsTheManual) {
  std::vector<Entry> entries;
  for (unsigned row = 0; row < 16; ++row)
    for (unsigned column = 0; column < 16; ++column)
      entries.insert(entries.end(), {{'A', column >> 3 << 4 | row, column & 7, row, column},
                                     {'B', row >> 3 << 4 | column, row & 7, row, column},
                                     {'D', row >> 3 << 4 | column, row & 7, row, column}});
  Operands{8, byteOf, wordOf}.check({"gfx1201"}, entries, 16,
                                    amdCall("wmma.i32.16x16x16.iu8", "<2 x i32>", "<8 x i32>"));
  for (const Fp8Pair &pair : kFp8Pairs)
    pair.operands(false).check(
        {"gfx1201"}, entries, 16,
        amdCall("wmma.f32.16x16x16" + pair.suffix(), "<2 x i32>", "<8 x float>"));
}

TEST(Matrix, Rdna3NeedsBothHalvesToAgree) {
  EXPECT_TRUE(Kernel{.target = "gfx1100"}.faults(
      "%a = insertelement <4 x i32> zeroinitializer, i32 %t, i32 0\n"
      "%d = call <8 x i32> @llvm.amdgcn.wmma.i32.16x16x16.iu8(i1 true, <4 x i32> %a, i1 true, <4 x "
      "i32> %a, "
      "<8 x i32> zeroinitializer, i1 false) ; 2",
      Illegal, 2, "both halves"));
}

/// The manual's fragments of the m16n8 shapes, register by register.
std::vector<Entry> mmaEntries(unsigned perWord) {
  std::vector<Entry> entries;
  for (unsigned lane = 0; lane < 32; ++lane) {
    unsigned group = lane >> 2, thread = lane % 4;
    for (unsigned i = 0; i < perWord; ++i) {
      unsigned near = thread * perWord + i, far = near + 4 * perWord;
      entries.insert(entries.end(), {{'A', lane, i, group, near},
                                     {'A', lane, perWord + i, group + 8, near},
                                     {'A', lane, 2 * perWord + i, group, far},
                                     {'A', lane, 3 * perWord + i, group + 8, far},
                                     {'B', lane, i, near, group},
                                     {'B', lane, perWord + i, far, group}});
    }
    for (unsigned i = 0; i < 4; ++i)
      entries.push_back({'D', lane, i, i < 2 ? group : group + 8, thread * 2 + (i & 1)});
  }
  return entries;
}

std::string mma(const std::string &form) {
  return ptx("{.reg .b32 a<4>, b<2>, c<4>; ld.global.v4.b32 {a0,a1,a2,a3}, [$0]; ld.global.v2.b32 "
             "{b0,b1}, [$0+32];"
             "ld.global.v4.b32 {c0,c1,c2,c3}, [$0+64]; mma.sync.aligned." +
                 form +
                 " {c0,c1,c2,c3}, {a0,a1,a2,a3}, {b0,b1}, {c0,c1,c2,c3}; st.global.v4.b32 [$1], "
                 "{c0,c1,c2,c3};}",
             {"ptr addrspace(1) %pa", "ptr addrspace(1) %pd"});
}

TEST(Matrix, MmaFollowsTheManual) {
  Operands{16, halfOf}.check({}, mmaEntries(2), 16, mma("m16n8k16.row.col.f32.f16.f16.f32"));
  Operands{16, bfloatOf}.check({}, mmaEntries(2), 16, mma("m16n8k16.row.col.f32.bf16.bf16.f32"));
  Operands{8, [](int v) { return halfOf(v) >> 8; }}.check(
      {}, mmaEntries(4), 32, mma("m16n8k32.row.col.f32.e5m2.e5m2.f32"));
  Operands{8, byteOf, wordOf}.check({}, mmaEntries(4), 32, mma("m16n8k32.row.col.s32.s8.s8.s32"));
  Operands{32, tf32Of}.check({}, mmaEntries(1), 8, mma("m16n8k8.row.col.f32.tf32.tf32.f32"));
}

TEST(Matrix, LoadsWhatItStoredTransposed) {
  Kernel k;
  for (uint32_t lane = 0; lane < 32; ++lane)
    k.in[lane] = 2 * lane | (2 * lane + 1) << 16;
  ASSERT_TRUE(k.runs(R"(%row = getelementptr <4 x i32>, ptr addrspace(3) @s, i32 %t
call void @llvm.nvvm.stmatrix.sync.aligned.m8n8.x1.b16.p3(ptr addrspace(3) %row, i32 %x)
%r = call i32 @llvm.nvvm.ldmatrix.sync.aligned.m8n8.x1.trans.b16.p3(ptr addrspace(3) %row)
store i32 %r, ptr addrspace(1) %to)"));
  for (uint32_t lane = 0; lane < 32; ++lane) {
    uint32_t first = lane % 4 * 16 + lane / 4;
    EXPECT_EQ(k.out[lane], first | (first + 8) << 16);
  }
}

/// `m64n8k16` with A at byte 0 of shared memory and B at byte 8192. Shared memory begins as `in`.
class GroupMultiply : public testing::Test {
protected:
  using Placement = std::function<unsigned(unsigned outer, unsigned depth)>;

  void fill(const Placement &place) {
    k.in = Words(k.sharedBytes / 4);
    auto put = [&](unsigned byte, int value) { k.in[byte / 4] |= halfOf(value) << byte % 4 * 8; };
    for (unsigned depth = 0; depth < 16; ++depth) {
      for (unsigned outer = 0; outer < 64; ++outer)
        put(place(outer, depth), elementOf('A', outer, depth));
      for (unsigned outer = 0; outer < 8; ++outer)
        put(8192 + place(outer, depth), elementOf('B', depth, outer));
    }
  }

  static std::string kernel(uint64_t mode, uint64_t leading, uint64_t stride, bool transposed) {
    uint64_t descriptor = mode << 62 | stride / 16 << 32 | leading / 16 << 16 | 1024 / 16;
    std::string body = R"(%source = getelementptr [32 x i32], ptr addrspace(1) %in, i32 %t
%target = getelementptr [32 x i32], ptr addrspace(3) @s, i32 %t
%words = load <32 x i32>, ptr addrspace(1) %source, align 16
store <32 x i32> %words, ptr addrspace(3) %target, align 16
call void asm sideeffect "fence.proxy.async; bar.sync 0; wgmma.fence.sync.aligned;", ""()
%d = call SUMS asm sideeffect "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {$0,$1,$2,$3}, $4, $5, 0, 1, 1, FLAG, FLAG;", "=f,=f,=f,=f,l,l"(i64 LHS, i64 RHS) ; 2
call void asm sideeffect "wgmma.commit_group.sync.aligned;", ""()
%early = extractvalue SUMS %d, 3
;between
%late = call float asm sideeffect "wgmma.wait_group.sync.aligned 0;", "=f,0"(float %early)
store float %late, ptr addrspace(1) %to ; 4
)";
    body = replaced(replaced(body, "SUMS", "{float, float, float, float}"), "FLAG",
                    transposed ? "1" : "0");
    return replaced(replaced(body, "LHS", std::to_string(descriptor)), "RHS",
                    std::to_string(descriptor + 8192 / 16));
  }

  void expectProduct(const std::string &body) {
    ASSERT_TRUE(k.runs(body));
    for (unsigned t = 0; t < k.threads; ++t)
      ASSERT_EQ(k.out[t], floatOf(productAt(t / 32 * 16 + t % 32 / 4 + 8, t % 4 * 2 + 1, 16)))
          << body;
  }

  Kernel k{.threads = 128, .sharedBytes = 16384};
};

TEST_F(GroupMultiply, ReadsKMajorOperands) {
  fill([](unsigned m, unsigned d) { return m * 128 + (d / 8 ^ m % 8) * 16 + d % 8 * 2; });
  expectProduct(kernel(1, 0, 1024, false));
  fill([](unsigned m, unsigned d) { return m * 64 + (d / 8 ^ m / 2 % 4) * 16 + d % 8 * 2; });
  expectProduct(kernel(2, 0, 512, false));
  fill([](unsigned m, unsigned d) { return m * 32 + (d / 8 ^ m / 4 % 2) * 16 + d % 8 * 2; });
  expectProduct(kernel(3, 0, 256, false));
  fill([](unsigned m, unsigned d) { return m / 8 * 256 + d / 8 * 128 + m % 8 * 16 + d % 8 * 2; });
  expectProduct(kernel(0, 128, 256, false));
}

TEST_F(GroupMultiply, ReadsTransposedOperands) {
  fill([](unsigned m, unsigned d) { return d * 128 + (m / 8 ^ d % 8) * 16 + m % 8 * 2; });
  expectProduct(kernel(1, 0, 1024, true));
  fill([](unsigned m, unsigned d) {
    return m / 32 * 2048 + d * 64 + (m / 8 % 4 ^ d / 2 % 4) * 16 + m % 8 * 2;
  });
  expectProduct(kernel(2, 2048, 512, true));
  fill([](unsigned m, unsigned d) { return m / 8 * 256 + d / 8 * 128 + d % 8 * 16 + m % 8 * 2; });
  expectProduct(kernel(0, 128, 256, true));
}

TEST_F(GroupMultiply, NeedsItsFencesAndItsWait) {
  fill([](unsigned m, unsigned d) { return m * 128 + d * 2; });
  std::string body = kernel(1, 0, 1024, false);
  EXPECT_TRUE(k.faults(replaced(body, "fence.proxy.async;", ""), Race, 2, "fence.proxy.async"));
  EXPECT_TRUE(k.faults(replaced(body, "wgmma.fence.sync.aligned;", ""), Illegal, 2));
  EXPECT_TRUE(k.faults(replaced(body, "aligned 0", "aligned 1"), Race, 4, "before a wait"));
  EXPECT_TRUE(k.faults(replaced(body, "store float %late", "store float %early"), Race, 4));
  std::string overwrite = ptx("bar.sync 0;") + "store i32 5, ptr addrspace(3) %mine ; 3\n";
  EXPECT_TRUE(k.faults(replaced(body, ";between", overwrite), Race, 3, "a wgmma"));
  EXPECT_TRUE(k.runs(body + overwrite));
}

} // namespace
} // namespace nereid::simulator::test
