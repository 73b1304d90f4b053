#include "compiler/jit/Resources.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/MathExtras.h>

namespace nereid::jit {
namespace {

using llvm::StringRef;

/// A multiprocessor, a CDNA compute unit and an RDNA work-group processor each have four
/// schedulers, which divide the registers between them.
constexpr unsigned kSchedulers = 4;
constexpr unsigned kRegisterGranule = 8;
constexpr unsigned kSharedGranule = 128;

std::optional<unsigned> numberAfter(StringRef text, StringRef label) {
  StringRef rest = text.split(label).second.ltrim();
  unsigned number = 0;
  return rest.consumeInteger(10, number) ? std::nullopt : std::optional(number);
}

std::vector<std::string> findMatrixInstructions(StringRef assembly) {
  std::vector<std::string> found;
  for (StringRef line : llvm::split(assembly, '\n')) {
    for (StringRef prefix : {"wgmma.mma_async", "mma.sync", "v_mfma", "v_wmma"}) {
      StringRef name = line.substr(line.find(prefix)).take_until(llvm::isSpace);
      if (!name.empty() && !llvm::is_contained(found, name))
        found.push_back(name.str());
    }
  }
  return found;
}

void computeOccupancy(KernelResources &resources, const Target &target) {
  unsigned waves = std::max(1U, resources.threads / target.waveSize);
  resources.programsPerUnit = target.wavesPerUnit / waves;
  resources.limitedBy = "waves";
  auto limit = [&](uint64_t programs, const char *cause) {
    if (programs < resources.programsPerUnit) {
      resources.programsPerUnit = programs;
      resources.limitedBy = cause;
    }
  };
  if (unsigned registers = resources.registers.value_or(0)) {
    uint64_t perWave = llvm::alignTo(registers, kRegisterGranule) * target.waveSize;
    limit(target.registersPerUnit / kSchedulers / perWave * kSchedulers / waves, "registers");
  }
  // The driver keeps for each program what a lone program cannot have.
  unsigned reserved = target.isNvidia() ? target.sharedBytesPerUnit - target.sharedBytes : 0;
  if (uint64_t bytes = llvm::alignTo(resources.sharedBytes + reserved, kSharedGranule))
    limit(target.sharedBytesPerUnit / bytes, "shared memory");
  if (target.isNvidia())
    limit(target.wavesPerUnit / 2, "programs");
  resources.occupancy =
      static_cast<double>(resources.programsPerUnit * waves) / target.wavesPerUnit;
}

} // namespace

KernelResources measureResources(const KernelImage &image, const Target &target,
                                 std::string_view assembly, std::string_view ptxasLog) {
  KernelResources resources{image.threads, target.waveSize, image.sharedBytes};
  if (target.isNvidia()) {
    resources.registers = numberAfter(ptxasLog, ": Used");
    resources.spillBytes = numberAfter(ptxasLog, "bytes stack frame,");
    for (StringRef line : llvm::split(StringRef(ptxasLog), '\n'))
      if (line.contains("(C75") || line.contains("warning"))
        resources.assemblerNotes.push_back(line.split(':').second.trim().str());
  } else {
    resources.registers = numberAfter(assembly, ".vgpr_count:");
    resources.spillBytes = numberAfter(assembly, ".private_segment_fixed_size:");
    resources.sharedBytes =
        numberAfter(assembly, ".group_segment_fixed_size:").value_or(image.sharedBytes);
  }
  resources.matrixInstructions = findMatrixInstructions(assembly);
  for (const PlanGuard &guard : image.plan.guards)
    resources.guards.push_back(guard.requirement);
  computeOccupancy(resources, target);
  return resources;
}

} // namespace nereid::jit
