#include "compiler/frontend/typing/Transforms.h"

using namespace mlir;

namespace nereid::frontend {

void forEachInput(Operation *op, function_ref<void(Value)> visit) {
  op->walk([&](Operation *inner) {
    for (Value operand : inner->getOperands()) {
      // A block that is still being built has no op around it yet.
      Operation *owner = operand.getParentBlock()->getParentOp();
      if (!owner || !op->isAncestor(owner))
        visit(operand);
    }
  });
}

SmallVector<Operation *> opsBetween(ArrayRef<Value> sources, Value result,
                                    function_ref<bool(Operation *)> isCut) {
  SmallVector<Operation *> ordered;
  DenseSet<Value> reached(sources.begin(), sources.end());
  DenseSet<Operation *> seen;
  // The flag says that an op's inputs have been visited. Chains are too long to recurse on.
  SmallVector<std::pair<Operation *, bool>> work;
  auto enter = [&](Value value) {
    if (Operation *op = value.getDefiningOp(); op && !reached.contains(value))
      work.emplace_back(op, false);
  };
  enter(result);
  while (!work.empty()) {
    auto [op, isReady] = work.pop_back_val();
    if (isReady) {
      bool depends = false;
      forEachInput(op, [&](Value input) { depends |= reached.contains(input); });
      if (depends) {
        ordered.push_back(op);
        reached.insert_range(op->getResults());
      }
    } else if (seen.insert(op).second && !(isCut && isCut(op))) {
      work.emplace_back(op, true);
      forEachInput(op, enter);
    }
  }
  return ordered;
}

bool dependsOn(Value result, Value source) {
  return result == source || !opsBetween(source, result).empty();
}

bool dependsThroughMemory(Value result, Value source) {
  return !llvm::all_of(opsBetween(source, result), isMemoryEffectFree);
}

} // namespace nereid::frontend
