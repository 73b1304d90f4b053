// The table of chips. Passes ask a Target for a capability and never for its name.
#pragma once

#include <nereid/error.h>

#include <cstdint>
#include <span>
#include <string_view>

namespace nereid {

enum class Vendor : uint8_t { Nvidia, Amd };

/// Which set of matrix instructions a chip has.
enum class MatrixFamily : uint8_t { Ampere, Ada, Hopper, Cdna2, Cdna3, Cdna4, Rdna3, Rdna4 };

/// The fp8 encoding that the chip converts in hardware.
enum class Fp8Encoding : uint8_t { None, Ocp, Fnuz };

enum Feature : uint32_t {
  AsyncCopy = 1U << 0,         ///< `cp.async`.
  MatrixLoad = 1U << 1,        ///< `ldmatrix`.
  MatrixStore = 1U << 2,       ///< `stmatrix`.
  BulkCopy = 1U << 3,          ///< TMA, `mbarrier` transactions and `setmaxnreg`.
  PackedBf16Cast = 1U << 4,    ///< One instruction rounds two floats to bfloat16.
  Bf16Arithmetic = 1U << 5,    ///< bfloat16 add and multiply.
  VectorAtomics = 1U << 6,     ///< Float atomics on up to 16 bytes.
  WaveReduce = 1U << 7,        ///< `redux.sync` on integers.
  DefaultTf32 = 1U << 8,       ///< A float32 dot means TF32 unless the source says otherwise.
  BufferAccess = 1U << 9,      ///< Loads and stores through a buffer resource.
  DirectToShared = 1U << 10,   ///< Loads of 16 bytes a lane that land in LDS.
  TransposingRead = 1U << 11,  ///< `ds_read_tr`.
  PermlaneSwap = 1U << 12,     ///< `permlane16_swap` and `permlane32_swap`.
  RowXorMask = 1U << 13,       ///< DPP `row_xmask` and `permlanex16`.
  PackedFloat = 1U << 14,      ///< One instruction adds or multiplies two pairs of floats.
  MatrixRegisters = 1U << 15,  ///< Half of the registers serve only matrix instructions and memory.
  ShortFp8Sums = 1U << 16,     ///< Products of fp8 accumulate with about 14 bits of precision.
  FlushingProducts = 1U << 17, ///< Products of 16-bit floats take subnormal operands for zero.
  FastDoubles = 1U << 18,      ///< Float64 runs at half the rate of float32 or better.
  FullBarrier = 1U << 19,      ///< Every barrier orders global memory too, at no extra cost.
  TallGrids = 1U << 20,        ///< Program ids along axes 1 and 2 have more than 16 bits.
  WarpGroups = 1U << 21,       ///< Four waves issue one asynchronous product together: `wgmma`.
  EmulatedFp8 = 1U << 22,      ///< One wave's fp8 product is conversions and a product of fp16.
  DependentLaunch = 1U << 23,  ///< A launch may start before the one in front of it has ended.
  MaskRegisters = 1U << 24,    ///< A condition is a word of lanes, so many can be live at once.
  PackedBf16Fma = 1U << 25,    ///< One instruction multiplies and adds two pairs of bfloat16.
};

struct Target {
  std::string_view name; ///< Also LLVM's processor name.
  Vendor vendor;
  MatrixFamily matrix;
  Fp8Encoding fp8;
  uint32_t waveSize;
  uint32_t sharedBytes;        ///< The most that one program may use.
  uint32_t sharedBytesPerUnit; ///< Of one multiprocessor or compute unit.
  uint32_t sharedBanks;        ///< Each is four bytes wide.
  uint32_t registersPerThread; ///< The most that a thread can address.
  uint32_t registersPerUnit;   ///< 32-bit registers of one multiprocessor or compute unit.
  uint32_t wavesPerUnit;
  uint32_t blocksPerUnit;
  uint32_t reservedShared;  ///< What the driver keeps of a unit's shared memory for each block.
  uint32_t matrixRate;      ///< Operations on 16-bit floats that a unit does in a cycle.
  uint32_t chiplets;        ///< Dies with their own L2, over which programs are dealt in turn.
  uint32_t tickNanoseconds; ///< Of the steady counter, at its fastest.
  uint32_t ptxVersion;      ///< Times ten; 0 on AMD.
  uint32_t features;

  static constexpr uint32_t kMaxThreads = 1024;

  bool has(Feature feature) const { return (features & feature) != 0; }
  bool isNvidia() const { return vendor == Vendor::Nvidia; }
};

std::span<const Target> allTargets();

/// Accepts the spellings that people use, in any letter case: `sm_90`, `sm90`, `cuda:90:32`,
/// `hip:gfx942:64`, `gfx942:sramecc+:xnack-`.
Result<const Target *> findTarget(std::string_view spelling);

} // namespace nereid
