#include "compiler/backend/Fusion.h"

#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>

using namespace llvm;

namespace nereid::backend {
namespace {

bool isSum(const Instruction *instruction) {
  return is_contained({Instruction::FAdd, Instruction::FSub}, instruction->getOpcode()) &&
         instruction->hasAllowContract() &&
         instruction->getOperand(0) != instruction->getOperand(1);
}

bool isOnlySummed(const Instruction &product) {
  return product.getOpcode() == Instruction::FMul && product.hasAllowContract() &&
         all_of(product.users(), [&](const User *user) {
           const auto *sum = cast<Instruction>(user);
           return isSum(sum) && sum->getParent() == product.getParent();
         });
}

void fuse(Instruction &sum, unsigned side) {
  auto *product = cast<Instruction>(sum.getOperand(side));
  IRBuilder<> builder(&sum);
  Value *factor = product->getOperand(1), *addend = sum.getOperand(1 - side);
  if (sum.getOpcode() == Instruction::FSub) {
    Value *&negated = side == 1 ? factor : addend;
    negated = builder.CreateFNeg(negated);
  }
  sum.replaceAllUsesWith(builder.CreateFMA(product->getOperand(0), factor, addend));
  sum.eraseFromParent();
}

} // namespace

void fuseMultiplyAdds(Function &function, bool fuses) {
  DenseSet<Value *> products;
  for (Instruction &instruction : instructions(function))
    if (fuses && isOnlySummed(instruction))
      products.insert(&instruction);
  for (Instruction &sum : make_early_inc_range(instructions(function))) {
    if (!isSum(&sum))
      continue;
    if (products.contains(sum.getOperand(1)))
      fuse(sum, 1);
    else if (products.contains(sum.getOperand(0)))
      fuse(sum, 0);
  }
  for (Instruction &instruction : make_early_inc_range(instructions(function))) {
    if (products.contains(&instruction) && instruction.use_empty())
      instruction.eraseFromParent();
    else if (isa<FPMathOperator>(instruction))
      instruction.setHasAllowContract(false);
  }
}

Multiplications multiplicationsOf(const Module &module) {
  Multiplications found;
  for (const Function &function : module) {
    for (const Instruction &instruction : instructions(function)) {
      const auto *call = dyn_cast<IntrinsicInst>(&instruction);
      bool isFused = call && call->getIntrinsicID() == Intrinsic::fma;
      const DILocation *place = instruction.getDebugLoc();
      if (place && (isFused || instruction.getOpcode() == Instruction::FMul))
        found.emplace(place->getFilename(), place->getLine(), place->getColumn(), isFused);
    }
  }
  return found;
}

} // namespace nereid::backend
