// The launch plan may start another grid than the caller's, so a kernel cannot ask the hardware.
#include "compiler/schedule/Passes.h"

using namespace mlir;

namespace nereid {

void passGridSizes(tile::KernelOp kernel, KernelContext &context) {
  IRRewriter rewriter(kernel.getContext());
  for (auto size : collectOps<tile::NumProgramsOp>(kernel)) {
    PlanBuilder::Step step = context.plan.leaf(PlanBuilder::Op::Grid, size.getAxis());
    rewriter.setInsertionPoint(size);
    rewriter.replaceOpWithNewOp<wave::PlanArgumentOp>(size, size.getType(),
                                                      context.plan.addExtraArgument(step));
  }
}

} // namespace nereid
