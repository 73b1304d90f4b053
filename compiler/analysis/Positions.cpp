#include "compiler/analysis/Positions.h"

#include "compiler/analysis/Affine.h"
#include "compiler/analysis/Flow.h"

#include <llvm/ADT/SetVector.h>

using namespace mlir;

namespace nereid {

bool DeadPositions::holdFor(Value tile, unsigned start) const {
  llvm::SetVector<std::pair<Value, unsigned>> reached;
  auto reach = [&](ValueRange values, unsigned along) {
    for (Value value : values)
      reached.insert({value, along});
    return true;
  };
  auto follow = [&](OpOperand &use, unsigned dimension) {
    Operation *user = use.getOwner();
    unsigned number = use.getOperandNumber();
    if (isa<tile::StoreOp, tile::AtomicOp>(user))
      return number == 1 && hides(user, dimension);
    if (user->hasTrait<OpTrait::Elementwise>())
      return reach(user->getResults(), dimension);
    if (std::optional<SmallVector<int>> sources = sourceDimensions(user))
      // A side of one may be dropped on the way.
      return llvm::is_contained(*sources, static_cast<int>(dimension)) &&
             reach(user->getResults(), llvm::find(*sources, dimension) - sources->begin());
    if (auto dot = dyn_cast<tile::DotOp>(user)) {
      unsigned last = dot.getType().getRank() - 1;
      bool isContracted = number != 2 && dimension == last - number % 3;
      return !isContracted && reach(dot.getResult(), dimension);
    }
    if (auto reduce = dyn_cast<tile::ReduceOp>(user))
      return reduce.getAxis() != dimension &&
             reach(reduce.getResults(), dimension - (reduce.getAxis() < dimension ? 1 : 0));
    Operation *control = user->hasTrait<OpTrait::IsTerminator>() ? user->getParentOp() : user;
    auto loop = dyn_cast<LoopLikeOpInterface>(control);
    return isa<RegionBranchOpInterface>(control) && (!loop || survive(loop)) &&
           reach(flowsFrom(use), dimension);
  };
  reach(tile, start);
  for (size_t next = 0; next < reached.size(); ++next) {
    auto [value, dimension] = reached[next];
    for (OpOperand &use : value.getUses())
      if (!follow(use, dimension))
        return false;
  }
  return true;
}

} // namespace nereid
