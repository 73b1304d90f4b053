// Matrix instructions, against AMD's lane tables and the PTX manual's fragments.
#include "tests/unit/simulator/Harness.h"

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

struct Entry {
  char matrix;
  unsigned lane, slot, row, column;
};

/// Each lane has 32 words: A from word 0, B from word 8, and C from word 16.
struct Operands {
  unsigned bits;
  std::function<uint32_t(int)> encode, encodeSum = floatOf;

  void check(Kernel k, const std::vector<Entry> &entries, unsigned depth,
             const std::string &body) const {
    k.in = k.out = Words(size_t{k.threads} * 32);
    for (const Entry &it : entries) {
      int value = elementOf(it.matrix, it.row, it.column);
      unsigned bit = it.slot * bits + (it.matrix == 'B' ? 256 : 0);
      if (it.matrix == 'D')
        k.in[it.lane * 32 + 16 + it.slot] = encodeSum(value);
      else
        k.in[it.lane * 32 + bit / 32] |= encode(value) << bit % 32;
    }
    ASSERT_TRUE(k.runs("%pa = getelementptr [32 x i32], ptr addrspace(1) %in, i32 %t\n"
                       "%pb = getelementptr i32, ptr addrspace(1) %pa, i32 8\n"
                       "%pc = getelementptr i32, ptr addrspace(1) %pa, i32 16\n"
                       "%pd = getelementptr [32 x i32], ptr addrspace(1) %out, i32 %t\n" +
                       body));
    for (const Entry &it : entries) {
      if (it.matrix != 'D')
        continue;
      ASSERT_EQ(k.out[it.lane * 32 + it.slot],
                encodeSum(elementOf('D', it.row, it.column) + productAt(it.row, it.column, depth)))
          << body;
    }
  }
};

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
      std::string body = R"(%a = load IN, ptr addrspace(1) %pa, align 4
%b = load IN, ptr addrspace(1) %pb, align 4
%c = load SUM, ptr addrspace(1) %pc, align 4
%d = call SUM @llvm.amdgcn.NAME(IN %a, IN %b, SUM %c REST)
store SUM %d, ptr addrspace(1) %pd, align 4)";
      body =
          replaced(body, "IN", "<" + std::to_string(counts['A'] / lanes) + " x " + element + ">");
      body = replaced(body, "SUM", "<" + std::to_string(counts['D'] / lanes) + " x float>");
      body = replaced(body, "REST", it.half[0] == 'm' ? ", i32 0, i32 0, i32 0" : "");
      Operands{16, isHalf ? halfOf : bfloatOf}.check(
          {it.target, lanes}, entries, it.depth,
          replaced(body, "NAME", isHalf ? it.half : it.bfloat));
    }
  }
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
  Operands{8, [](int v) { return v & 0xFF; }, [](int v) { return v; }}.check(
      {}, mmaEntries(4), 32, mma("m16n8k32.row.col.s32.s8.s8.s32"));
  // The bits below TF32's precision are dropped, not rounded.
  Operands{32, [](int v) { return floatOf(v) | 0x1FFF; }}.check(
      {}, mmaEntries(1), 8, mma("m16n8k8.row.col.f32.tf32.tf32.f32"));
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

  void fill(const Placement &byteOf) {
    k.in = Words(k.sharedBytes / 4);
    auto put = [&](unsigned byte, int value) { k.in[byte / 4] |= halfOf(value) << byte % 4 * 8; };
    for (unsigned depth = 0; depth < 16; ++depth) {
      for (unsigned outer = 0; outer < 64; ++outer)
        put(byteOf(outer, depth), elementOf('A', outer, depth));
      for (unsigned outer = 0; outer < 8; ++outer)
        put(8192 + byteOf(outer, depth), elementOf('B', depth, outer));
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
