// The table of chips. Passes ask a Target for a capability and never for its name.
#pragma once

#include <nereid/error.h>

#include <cstdint>
#include <span>
#include <string_view>

namespace nereid {

enum class Vendor : uint8_t { Nvidia, Amd };

/// Which set of matrix instructions a chip has.
enum class MatrixFamily : uint8_t {
  Ampere,
  Ada,
  Hopper,
  Cdna2,
  Cdna3,
  Cdna4,
  Rdna3,
  Rdna4,
  Cdna5,        ///< WMMA on waves of 32 lanes, in an instruction set that descends from RDNA4's.
  Blackwell,    ///< Ada's, and `tcgen05`.
  BlackwellRtx, ///< Ada's, and block-scaled `mma.sync`.
};

/// The fp8 encoding that the chip converts in hardware.
enum class Fp8Encoding : uint8_t { None, Ocp, Fnuz };

enum Feature : uint64_t {
  AsyncCopy = 1ULL << 0,        ///< `cp.async`.
  MatrixLoad = 1ULL << 1,       ///< `ldmatrix`.
  MatrixStore = 1ULL << 2,      ///< `stmatrix`.
  BulkCopy = 1ULL << 3,         ///< TMA, `mbarrier` transactions and `setmaxnreg`.
  PackedBf16Cast = 1ULL << 4,   ///< One instruction rounds two floats to bfloat16.
  Bf16Arithmetic = 1ULL << 5,   ///< bfloat16 add and multiply.
  VectorAtomics = 1ULL << 6,    ///< Float atomics on up to 16 bytes.
  WaveReduce = 1ULL << 7,       ///< `redux.sync` on integers.
  DefaultTf32 = 1ULL << 8,      ///< A float32 dot means TF32 unless the source says otherwise.
  BufferAccess = 1ULL << 9,     ///< Loads and stores through a buffer resource.
  DirectToShared = 1ULL << 10,  ///< Loads of 16 bytes a lane that land in LDS.
  TransposingRead = 1ULL << 11, ///< `ds_read_tr`.
  PermlaneSwap = 1ULL << 12,    ///< `permlane16_swap` and `permlane32_swap`.
  RowXorMask = 1ULL << 13,      ///< DPP `row_xmask` and `permlanex16`.
  PackedFloat = 1ULL << 14,     ///< One instruction adds or multiplies two pairs of floats.
  MatrixRegisters =
      1ULL << 15,            ///< Half of the registers serve only matrix instructions and memory.
  ShortFp8Sums = 1ULL << 16, ///< Products of fp8 accumulate with about 14 bits of precision.
  FlushingProducts = 1ULL << 17, ///< Products of 16-bit floats take subnormal operands for zero.
  FastDoubles = 1ULL << 18,      ///< Float64 runs at half the rate of float32 or better.
  FullBarrier = 1ULL << 19,      ///< Every barrier orders global memory too, at no extra cost.
  TallGrids = 1ULL << 20,        ///< Program ids along axes 1 and 2 have more than 16 bits.
  WarpGroups = 1ULL << 21,       ///< Four waves issue one asynchronous product together: `wgmma`.
  EmulatedFp8 = 1ULL << 22,      ///< One wave's fp8 product is conversions and a product of fp16.
  DependentLaunch = 1ULL << 23,  ///< A launch may start before the one in front of it has ended.
  MaskRegisters = 1ULL << 24,    ///< A condition is a word of lanes, so many can be live at once.
  PackedBf16Fma = 1ULL << 25,    ///< One instruction multiplies and adds two pairs of bfloat16.
  TensorMemory = 1ULL << 26,   ///< One thread issues products that sum in tensor memory: `tcgen05`.
  TensorIntegers = 1ULL << 27, ///< Those products take 8-bit integers too.
  ScaledProducts = 1ULL << 28, ///< Products of fp8 and fp4 with a power of two for each 32 along K.
  FineScales = 1ULL << 29,     ///< Products of fp4 with an E4M3 scale for each 16 along K.
  TensorCopy = 1ULL << 30, ///< A wave copies a tile to LDS by a descriptor in its registers: TDM.
  AsyncToShared = 1ULL << 31, ///< Each lane loads to its own place in LDS: `global_load_async`.
  SplitCounters = 1ULL << 32, ///< Each kind of access has its own wait, such as `s_wait_dscnt`.
  Fp4Casts = 1ULL << 33,      ///< One instruction converts a pair of fp4.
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
  uint32_t tensorColumns;   ///< Of a unit's tensor memory. Each has 128 lanes of 32 bits.
  uint64_t features;

  static constexpr uint32_t kMaxThreads = 1024;

  bool has(Feature feature) const { return (features & feature) != 0; }
  bool isNvidia() const { return vendor == Vendor::Nvidia; }
};

std::span<const Target> allTargets();

/// Accepts the spellings that people use, in any letter case: `sm_90`, `sm90`, `cuda:90:32`,
/// `hip:gfx942:64`, `gfx942:sramecc+:xnack-`. The suffix `a` matters only where the table has
/// a chip both with it and without.
Result<const Target *> findTarget(std::string_view spelling);

} // namespace nereid
