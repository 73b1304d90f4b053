#include "compiler/analysis/Survey.h"

#include "compiler/analysis/Affine.h"

using namespace mlir;

namespace nereid {

bool isSurvey(scf::ForOp loop) {
  if (!loop->hasAttr(kSurveyAttr) || loop.getNumResults() != 1 ||
      !loop.getResult(0).getType().isInteger(32) || constantValue(loop.getStep()) != 1)
    return false;
  Value old = loop.getRegionIterArg(0);
  auto next = loop.getYieldedValues()[0].getDefiningOp<arith::OrIOp>();
  if (!next || !next->hasOneUse() || !old.hasOneUse() || *old.user_begin() != next)
    return false;
  return llvm::all_of(collectOps<Operation *>(loop), [](Operation *op) {
    auto load = dyn_cast<tile::LoadOp>(op);
    return llvm::none_of(op->getOperands(), tile::isTile) &&
           llvm::none_of(op->getResults(), tile::isTile) &&
           (load ? !load.getIsVolatile()
                 : isa<scf::SCFDialect>(op->getDialect()) || isMemoryEffectFree(op));
  });
}

} // namespace nereid
