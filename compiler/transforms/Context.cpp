#include "compiler/transforms/Context.h"

#include "compiler/analysis/Occupancy.h"

using namespace mlir;

namespace nereid {

KernelContext::KernelContext(tile::KernelOp kernel, const CompileOptions &given, Remarks &remarks)
    : options(given), plan(wave::planOf(kernel), given.speculate), remarks(&remarks) {
  options.reassociate &= options.fuse && options.optimize;
  if (wave::ResourcesAttr resources = wave::resourcesOf(kernel))
    options.numWarps = resources.getWaves();
}

void KernelContext::save(tile::KernelOp kernel) const {
  if (LaunchPlan finished = plan.finish(); finished != wave::planOf(kernel))
    kernel->setAttr(wave::kPlanAttr, wave::PlanAttr::get(kernel.getContext(), finished));
}

unsigned KernelContext::registerLimit() const {
  unsigned limit = registersFor(target(), options.numWarps);
  return options.maxRegisters != 0 ? std::min(limit, options.maxRegisters) : limit;
}

void setResources(tile::KernelOp kernel, unsigned waves, unsigned shared, unsigned registers,
                  unsigned blocks) {
  kernel->setAttr(wave::kResourcesAttr,
                  wave::ResourcesAttr::get(kernel.getContext(), waves, shared, registers, blocks));
}

} // namespace nereid
