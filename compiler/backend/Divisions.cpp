#include "compiler/backend/Divisions.h"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>

namespace nereid::backend {

void hoistDivisions(llvm::Function &function) {
  if (function.isDeclaration())
    return;
  llvm::DominatorTree dominators(function);
  llvm::LoopInfo loops(dominators);
  llvm::SmallVector<llvm::Loop *, 4> outerFirst = loops.getLoopsInPreorder();
  for (llvm::Loop *loop : llvm::reverse(outerFirst)) {
    llvm::BasicBlock *before = loop->getLoopPredecessor();
    if (!before)
      continue;
    for (llvm::BasicBlock *block : loop->blocks()) {
      for (llvm::Instruction &division : llvm::make_early_inc_range(*block)) {
        bool changed = false;
        auto hoist = [&](llvm::Value *operand) {
          return loop->makeLoopInvariant(operand, changed, before->getTerminator());
        };
        if (division.isIntDivRem() && !llvm::isa<llvm::Constant>(division.getOperand(1)) &&
            llvm::all_of(division.operand_values(), hoist))
          division.moveBefore(before->getTerminator()->getIterator());
      }
    }
  }
}

} // namespace nereid::backend
