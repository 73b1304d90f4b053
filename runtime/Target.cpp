#include "runtime/Target.h"

#include <algorithm>
#include <cctype>
#include <string>

namespace nereid {
namespace {

constexpr uint32_t kKiB = 1024;
constexpr uint64_t kAmpere = AsyncCopy | MatrixLoad | PackedBf16Cast | WaveReduce | DefaultTf32 |
                             FullBarrier | PackedBf16Fma;
constexpr uint64_t kSm90 = kAmpere | MatrixStore | Bf16Arithmetic | VectorAtomics | DependentLaunch;
constexpr uint64_t kHopper =
    kSm90 | BulkCopy | WarpGroups | ShortFp8Sums | EmulatedFp8 | FastDoubles;
constexpr uint64_t kBlackwellRtx = kSm90 | BulkCopy | ScaledProducts | FineScales | Fp4Casts;
constexpr uint64_t kBlackwell = kBlackwellRtx | TensorMemory;
constexpr uint64_t kCdna =
    BufferAccess | MaskRegisters | PackedFloat | MatrixRegisters | FastDoubles | TallGrids;
constexpr uint64_t kCdna4 = kCdna | PackedBf16Cast | DirectToShared | TransposingRead |
                            PermlaneSwap | ScaledProducts | Fp4Casts;
constexpr uint64_t kRdna = BufferAccess | MaskRegisters | RowXorMask;
constexpr uint64_t kCdna5 = kRdna | PackedFloat | PackedBf16Cast | TransposingRead |
                            ScaledProducts | FineScales | TensorCopy | AsyncToShared |
                            SplitCounters | Fp4Casts;

using enum Vendor;
using enum MatrixFamily;
using enum Fp8Encoding;

// clang-format off
constexpr Target kTargets[] = {
  // name     vendor  matrix        fp8   wave shared      per unit    banks regs  per unit    waves blocks kept  rate  dies tick PTX TMEM
  {"sm_80",   Nvidia, Ampere,       None, 32,  163 * kKiB, 164 * kKiB, 32,   255,  64 * kKiB,  64,   32,    kKiB, 2048, 1,   1,   80, 0,   kAmpere | FastDoubles},
  {"sm_86",   Nvidia, Ampere,       None, 32,  99 * kKiB,  100 * kKiB, 32,   255,  64 * kKiB,  48,   16,    kKiB, 1024, 1,   1,   80, 0,   kAmpere},
  {"sm_89",   Nvidia, Ada,          Ocp,  32,  99 * kKiB,  100 * kKiB, 32,   255,  64 * kKiB,  48,   24,    kKiB, 1024, 1,   1,   84, 0,   kAmpere | ShortFp8Sums},
  {"sm_90a",  Nvidia, Hopper,       Ocp,  32,  227 * kKiB, 228 * kKiB, 32,   255,  64 * kKiB,  64,   32,    kKiB, 4096, 1,   1,   84, 0,   kHopper},
  {"sm_100",  Nvidia, Ada,          Ocp,  32,  227 * kKiB, 228 * kKiB, 32,   255,  64 * kKiB,  64,   32,    kKiB, 4096, 1,   1,   87, 0,   kSm90 | FastDoubles},
  {"sm_100a", Nvidia, Blackwell,    Ocp,  32,  227 * kKiB, 228 * kKiB, 32,   255,  64 * kKiB,  64,   32,    kKiB, 8192, 1,   1,   88, 512, kBlackwell | TensorIntegers | FastDoubles},
  {"sm_103a", Nvidia, Blackwell,    Ocp,  32,  227 * kKiB, 228 * kKiB, 32,   255,  64 * kKiB,  64,   32,    kKiB, 8192, 1,   1,   88, 512, kBlackwell},
  {"sm_120",  Nvidia, Ada,          Ocp,  32,  99 * kKiB,  100 * kKiB, 32,   255,  64 * kKiB,  48,   24,    kKiB, 1024, 1,   1,   87, 0,   kSm90},
  {"sm_120a", Nvidia, BlackwellRtx, Ocp,  32,  99 * kKiB,  100 * kKiB, 32,   255,  64 * kKiB,  48,   24,    kKiB, 1024, 1,   1,   88, 0,   kBlackwellRtx},
  {"sm_121a", Nvidia, BlackwellRtx, Ocp,  32,  99 * kKiB,  100 * kKiB, 32,   255,  64 * kKiB,  48,   24,    kKiB, 1024, 1,   1,   88, 0,   kBlackwellRtx},
  {"gfx90a",  Amd,    Cdna2,        None, 64,  64 * kKiB,  64 * kKiB,  32,   512,  128 * kKiB, 32,   32,    0,    1024, 1,   10,  0,  0,   kCdna | FlushingProducts},
  {"gfx942",  Amd,    Cdna3,        Fnuz, 64,  64 * kKiB,  64 * kKiB,  32,   512,  128 * kKiB, 32,   32,    0,    2048, 8,   10,  0,  0,   kCdna | DefaultTf32},
  {"gfx950",  Amd,    Cdna4,        Ocp,  64,  160 * kKiB, 160 * kKiB, 64,   512,  128 * kKiB, 32,   32,    0,    4096, 8,   10,  0,  0,   kCdna4},
  {"gfx1100", Amd,    Rdna3,        None, 32,  64 * kKiB,  128 * kKiB, 32,   256,  192 * kKiB, 64,   64,    0,    1024, 1,   10,  0,  0,   kRdna | TallGrids},
  {"gfx1101", Amd,    Rdna3,        None, 32,  64 * kKiB,  128 * kKiB, 32,   256,  192 * kKiB, 64,   64,    0,    1024, 1,   10,  0,  0,   kRdna | TallGrids},
  {"gfx1150", Amd,    Rdna3,        None, 32,  64 * kKiB,  128 * kKiB, 32,   256,  128 * kKiB, 64,   64,    0,    1024, 1,   10,  0,  0,   kRdna | TallGrids},
  {"gfx1151", Amd,    Rdna3,        None, 32,  64 * kKiB,  128 * kKiB, 32,   256,  192 * kKiB, 64,   64,    0,    1024, 1,   10,  0,  0,   kRdna | TallGrids},
  {"gfx1200", Amd,    Rdna4,        Ocp,  32,  64 * kKiB,  128 * kKiB, 32,   256,  192 * kKiB, 64,   64,    0,    2048, 1,   10,  0,  0,   kRdna},
  {"gfx1201", Amd,    Rdna4,        Ocp,  32,  64 * kKiB,  128 * kKiB, 32,   256,  192 * kKiB, 64,   64,    0,    2048, 1,   10,  0,  0,   kRdna},
  {"gfx1250", Amd,    Cdna5,        Ocp,  32,  320 * kKiB, 320 * kKiB, 64,   1024, 128 * kKiB, 64,   64,    0,    8192, 8,   10,  0,  0,   kCdna5},
};
// clang-format on

bool consumePrefix(std::string_view &text, std::string_view prefix) {
  if (!text.starts_with(prefix))
    return false;
  text.remove_prefix(prefix.size());
  return true;
}

/// Reduces a chip's name to what tells it apart: `sm_90a` and `90` both give `90`.
std::string_view chipKey(std::string_view name) {
  if (name.starts_with("gfx"))
    return name;
  if (!consumePrefix(name, "sm_"))
    consumePrefix(name, "sm");
  if (name.ends_with('a'))
    name.remove_suffix(1);
  return name;
}

} // namespace

std::span<const Target> allTargets() { return kTargets; }

Result<const Target *> findTarget(std::string_view spelling) {
  std::string lower;
  for (unsigned char c : spelling)
    if (!std::isspace(c))
      lower += static_cast<char>(std::tolower(c));
  std::string_view rest = lower;
  if (!consumePrefix(rest, "cuda:"))
    consumePrefix(rest, "hip:");
  std::string_view chip = rest.substr(0, rest.find(':'));
  std::string_view last = rest.substr(rest.rfind(':') + 1);
  bool namesWaveSize = last.size() < rest.size() && !last.empty() &&
                       std::isdigit(static_cast<unsigned char>(last.front()));

  std::string known;
  const Target *found = nullptr;
  for (const Target &target : kTargets) {
    known += " " + std::string(target.name);
    if (chipKey(target.name) == chipKey(chip) &&
        (!found || target.name.ends_with('a') == chip.ends_with('a')))
      found = &target;
  }
  if (!found)
    return Error("unknown target '" + std::string(spelling) + "'; the targets are" + known);
  if (namesWaveSize && last != std::to_string(found->waveSize))
    return Error("target '" + std::string(found->name) + "' has waves of " +
                 std::to_string(found->waveSize) + " lanes, not " + std::string(last));
  return found;
}

} // namespace nereid
