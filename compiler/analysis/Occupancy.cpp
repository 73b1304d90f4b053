#include "compiler/analysis/Occupancy.h"

#include <llvm/Support/MathExtras.h>

namespace nereid {
namespace {

/// A multiprocessor, a CDNA compute unit and an RDNA work-group processor each have four
/// schedulers, which divide the registers between them.
constexpr unsigned kSchedulers = 4;
constexpr unsigned kSharedGranule = 128;

} // namespace

Occupancy Occupancy::of(const Target &target, unsigned waves, unsigned registers,
                        unsigned sharedBytes) {
  Occupancy result{target.wavesPerUnit / waves, "waves"};
  auto limit = [&](unsigned blocks, const char *cause) {
    if (blocks < result.blocks)
      result = {blocks, cause};
  };
  if (unsigned perWave = llvm::alignTo(registers, kRegisterGranule) * target.waveSize)
    limit(target.registersPerUnit / kSchedulers / perWave * kSchedulers / waves, "registers");
  if (unsigned bytes = llvm::alignTo(sharedBytes + target.reservedShared, kSharedGranule))
    limit(target.sharedBytesPerUnit / bytes, "shared memory");
  limit(target.blocksPerUnit, "programs");
  return result;
}

unsigned registersFor(const Target &target, unsigned waves) {
  unsigned share = target.registersPerUnit / target.waveSize / llvm::alignTo(waves, kSchedulers);
  return std::min<unsigned>(llvm::alignDown(share, kRegisterGranule), target.registersPerThread);
}

unsigned sharedFor(const Target &target, unsigned blocks) {
  unsigned share = llvm::alignDown(target.sharedBytesPerUnit / blocks, kSharedGranule);
  return std::min(share - target.reservedShared, target.sharedBytes);
}

} // namespace nereid
