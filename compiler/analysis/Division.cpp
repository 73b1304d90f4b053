#include "compiler/analysis/Division.h"

#include <llvm/ADT/SetVector.h>

using namespace mlir;

namespace nereid {

bool dividesExactly(Operation *division) {
  if (auto given = division->getAttrOfType<BoolAttr>(kExactAttr))
    return given.getValue();
  constexpr StringRef kRoundings[] = {"floor",  "ceil",    "trunc",        "round", "rint",
                                      "llrint", "llround", "float2int_rn", "fmod",  "remainder"};
  llvm::SetVector<Operation *> reached;
  reached.insert(division);
  for (size_t i = 0; i < reached.size(); ++i)
    for (Operation *user : reached[i]->getUsers()) {
      auto math = dyn_cast<tile::MathOp>(user);
      if (isa<arith::FPToSIOp, arith::FPToUIOp, arith::RemFOp>(user) ||
          (math && llvm::is_contained(kRoundings, math.getFunction())))
        return true;
      bool isExact = !math || math.getFunction() == "abs" || math.getFunction() == "fma";
      if (isExact && isPure(user) && user->getNumRegions() == 0 && user->getNumResults() != 0 &&
          !isa<tile::DotOp>(user) && isa<FloatType>(getElementTypeOrSelf(user->getResult(0))))
        reached.insert(user);
    }
  return false;
}

} // namespace nereid
