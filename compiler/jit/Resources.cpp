#include "compiler/jit/Resources.h"

#include "compiler/analysis/Occupancy.h"
#include "compiler/backend/Backend.h"

namespace nereid::jit {
namespace {

void computeOccupancy(KernelResources &resources, const Target &target) {
  unsigned waves = std::max(1U, resources.threads / target.waveSize);
  Occupancy occupancy =
      Occupancy::of(target, waves, resources.registers.value_or(0), resources.sharedBytes);
  resources.programsPerUnit = occupancy.blocks;
  resources.limitedBy = occupancy.limitedBy;
  resources.occupancy =
      static_cast<double>(resources.programsPerUnit * waves) / target.wavesPerUnit;
}

} // namespace

KernelResources measureResources(const KernelImage &image, const Target &target,
                                 std::string_view assembly, std::string_view assemblerLog) {
  backend::Usage usage = backend::readUsage(target, assembly, assemblerLog);
  KernelResources resources{image.threads, target.waveSize,
                            usage.sharedBytes.value_or(image.sharedBytes)};
  resources.registers = usage.registers;
  resources.spillBytes = usage.spillBytes;
  resources.matrixInstructions = std::move(usage.matrixInstructions);
  resources.assemblerNotes = std::move(usage.assemblerNotes);
  for (const PlanGuard &guard : image.plan.guards)
    resources.guards.push_back(guard.requirement);
  computeOccupancy(resources, target);
  return resources;
}

} // namespace nereid::jit
