#include "compiler/backend/Conditions.h"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/Instructions.h>

using namespace llvm;

namespace nereid::backend {
namespace {

/// Whether an instruction is part of a condition, and may run anywhere after its operands.
bool isMovable(const Instruction &instruction) {
  if (!instruction.getType()->isIntegerTy(1) || instruction.mayHaveSideEffects() ||
      instruction.mayReadFromMemory())
    return false;
  if (const auto *call = dyn_cast<CallInst>(&instruction))
    return call->isInlineAsm() && !call->isConvergent();
  return isa<CmpInst>(instruction) || instruction.isBitwiseLogicOp();
}

/// Visits the instructions from the last to the first, so that users have moved already.
class Sinker {
public:
  explicit Sinker(Function &function) : tree(function), loops(tree) {}

  void visit(Instruction &instruction) {
    Place place{places.size() + 1, dyn_cast<SelectInst>(&instruction)};
    if (Place use = isMovable(instruction) ? firstUse(instruction) : Place(); use.select) {
      Instruction *&head = heads.try_emplace(use.select, use.select).first->second;
      instruction.moveBefore(head->getIterator());
      head = &instruction;
      place = use;
    }
    places[&instruction] = place;
  }

private:
  struct Place {
    unsigned number = 0; ///< From the end. All that has moved to a select shares its number.
    Instruction *select = nullptr;
  };

  /// Has no select unless all uses are in one block, which is in the same loop.
  Place firstUse(const Instruction &instruction) const {
    Place first;
    const BasicBlock *block = nullptr;
    for (const User *user : instruction.users()) {
      const BasicBlock *own = cast<Instruction>(user)->getParent();
      Place use = places.lookup(user);
      if (use.number == 0 || (block && own != block))
        return {};
      block = own;
      first = use.number > first.number ? use : first;
    }
    return loops.getLoopFor(block) == loops.getLoopFor(instruction.getParent()) ? first : Place();
  }

  DominatorTree tree;
  LoopInfo loops;
  DenseMap<const User *, Place> places;
  /// For each select, the first of the instructions that have moved to it.
  DenseMap<Instruction *, Instruction *> heads;
};

} // namespace

void sinkConditions(Function &function) {
  if (function.isDeclaration())
    return;
  Sinker sinker(function);
  for (BasicBlock &block : reverse(function))
    for (Instruction &instruction : make_early_inc_range(reverse(block)))
      sinker.visit(instruction);
}

} // namespace nereid::backend
