// Prints, as lines of JSON, what NVIDIA's CuTe says of Blackwell's descriptors and layouts.
// test_cute.py builds it for the host.
#include <cute/tensor.hpp>

#include <cute/atom/copy_traits_sm100.hpp>
#include <cute/atom/mma_traits_sm100.hpp>
#include <cute/atom/mma_traits_sm120.hpp>

#include <iostream>

using namespace cute;
using UMMA::Major;

namespace {

template <class Place>
void printTable(const char *name, int rows, int columns, Place place) {
  std::cout << ", \"" << name << "\": [";
  for (int index = 0; index < rows * columns; ++index)
    std::cout << (index % columns != 0 ? ","
                  : index != 0         ? "],["
                                       : "[")
              << int64_t{place(index / columns, index % columns)};
  std::cout << "]]";
}

/// The descriptor of the first instruction's part of a tile at address 0, and each element's byte.
template <class T, class Atom, Major kMajor, int kRows>
void printOperand(const char *name) {
  alignas(1024) static char storage[1 << 16];
  constexpr int kDepth = 32 / sizeof(T);
  auto tile = make_tensor(make_smem_ptr(reinterpret_cast<T *>(storage)),
                          tile_to_shape(Atom{}, Shape<Int<kRows>, Int<4 * kDepth>>{}));
  auto part = local_tile(tile, Shape<Int<kRows>, Int<kDepth>>{}, make_coord(0, 0));
  uint64_t descriptor = UMMA::make_umma_desc<kMajor>(part);
  std::cout << ", \"" << name << "_descriptor\": " << descriptor;
  printTable(name, kRows, kDepth, [&](int row, int step) {
    return reinterpret_cast<char *>(&part(row, step)) - storage;
  });
}

template <class T, class Sum, int kM, class AtomA, Major kMajorA, class AtomB, Major kMajorB,
          UMMA::ScaleIn kSign = UMMA::ScaleIn::One>
void printProduct(const char *name, const char *kind, const char *type) {
  constexpr int kN = 64;
  uint32_t description = UMMA::make_instr_desc<T, T, Sum, kM, kN, kMajorA, kMajorB, kSign>().desc_;
  std::cout << "{\"name\": \"" << name << "\", \"kind\": \"" << kind << "\", \"type\": \"" << type
            << "\", \"sign\": " << (kSign == UMMA::ScaleIn::One ? 1 : -1)
            << ", \"description\": " << description;
  printOperand<T, AtomA, kMajorA, kM>("a");
  printOperand<T, AtomB, kMajorB, kN>("b");
  auto sums = UMMA::tmem_frg_1sm<Sum>::make(Shape<Shape<Int<kM>, Int<kN>>, _1, _1>{}).layout();
  printTable("d", kM, kN, [&](int row, int column) { return sums(make_coord(row, column), 0, 0); });
  std::cout << "}\n";
}

/// The address, in halves of a cell, of each half of each thread's registers.
template <class Operation>
void printLoad(const char *name) {
  using Traits = Copy_Traits<Operation>;
  typename Traits::DstLayout bits;
  std::cout << "{\"name\": \"" << name << "\"";
  printTable("halves", 32, size<1>(bits) / 16, [&](int thread, int half) {
    return typename Traits::ValID{}(bits(thread, half * 16)) / 16;
  });
  std::cout << "}\n";
}

/// The column-major index of each thread's elements.
template <class Operation>
void printScaledMma(const char *name) {
  using Traits = MMA_Traits<Operation>;
  auto print = [](const char *part, auto layout) {
    printTable(part, 32, size<1>(layout),
               [&](int thread, int slot) { return layout(thread, slot); });
  };
  std::cout << "{\"name\": \"" << name << "\"";
  print("a", typename Traits::ALayout{});
  print("b", typename Traits::BLayout{});
  print("d", typename Traits::CLayout{});
  print("a_scales", typename Traits::SFALayout{});
  print("b_scales", typename Traits::SFBLayout{});
  std::cout << "}\n";
}

} // namespace

int main() {
  using namespace UMMA;
  using H = half_t;
  using B = bfloat16_t;
  using T = tfloat32_t;
  using E = float_e5m2_t;
  using U = uint8_t;
  constexpr Major kK = Major::K, kMN = Major::MN;
  printProduct<H, float, 128, Layout_K_INTER_Atom<H>, kK, Layout_MN_INTER_Atom<H>, kMN>(
      "unswizzled", "f16", "float16");
  printProduct<B, float, 64, Layout_MN_SW32_Atom<B>, kMN, Layout_K_SW32_Atom<B>, kK, ScaleIn::Neg>(
      "swizzle 32", "f16", "bfloat16");
  printProduct<E, float, 128, Layout_K_SW64_Atom<E>, kK, Layout_MN_SW64_Atom<E>, kMN>(
      "swizzle 64", "f8f6f4", "float8_e5m2");
  printProduct<U, int32_t, 128, Layout_MN_SW128_Atom<U>, kMN, Layout_K_SW128_Atom<U>, kK>(
      "swizzle 128", "i8", "uint8");
  printProduct<T, float, 64, Layout_K_SW128_Atom<T>, kK, Layout_MN_SW128_32B_Atom<T>, kMN>(
      "wide atoms", "tf32", "float32");

  printLoad<SM100_TMEM_LOAD_32dp32b2x>("32x32b.x2");
  printLoad<SM100_TMEM_LOAD_16dp64b2x>("16x64b.x2");
  printLoad<SM100_TMEM_LOAD_16dp128b2x>("16x128b.x2");
  printLoad<SM100_TMEM_LOAD_16dp256b2x>("16x256b.x2");
  printLoad<SM100_TMEM_LOAD_32dp32b2x_16b>("32x32b.x2.pack::16b");
  printLoad<SM100_TMEM_LOAD_16dp256b2x_16b>("16x256b.x2.pack::16b");

  using namespace SM120::BLOCKSCALED;
  printScaledMma<SM120_16x8x32_TN_VS<float_e2m1_t, float_e4m3_t, float, float_ue8m0_t, 32>>(
      "m16n8k32");
  printScaledMma<SM120_16x8x64_TN_VS<float_e2m1_t, float_e2m1_t, float, float_ue8m0_t, 32>>(
      "m16n8k64");
}
