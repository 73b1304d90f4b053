// Ways round the faults of LLVM's AMDGPU back end.
#include "compiler/backend/Errata.h"
#include "compiler/backend/amd/AmdToolchain.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/PatternMatch.h>

using namespace llvm;

namespace nereid::backend {
namespace {

Value *makeZero(IRBuilder<> &builder) {
  Type *word = builder.getInt32Ty();
  auto *copy =
      InlineAsm::get(FunctionType::get(word, word, false), "", "=s,0", /*hasSideEffects=*/false);
  return builder.CreateCall(copy, builder.getInt32(0));
}

/// LLVM 22's AMD back end takes `0 - x` for `-x`, whose zero has the other sign.
void hideMinuends(Function &function, OpaqueZero &zero) {
  using namespace PatternMatch;
  for (Instruction &instruction : instructions(function)) {
    if (!match(&instruction, m_FSub(m_PosZeroFP(), m_Value())))
      continue;
    IRBuilder<> builder(&instruction);
    Type *type = instruction.getType();
    Value *bits =
        builder.CreateZExtOrTrunc(zero, builder.getIntNTy(type->getPrimitiveSizeInBits()));
    instruction.setOperand(0, builder.CreateBitCast(bits, type));
  }
}

/// It also rounds a product to fp16 by `v_fma_mixlo_f16 a, b, 0`, which turns -0 into +0
/// (llvm/llvm-project#214544). Adding -0 is the same instruction, and changes no number.
void keepSignsOfProducts(Function &function, OpaqueZero &zero) {
  SmallSetVector<Instruction *, 8> rounded;
  auto follow = [&](Instruction &user) {
    for (Value *operand : user.operands())
      if (isa<Instruction>(operand) && operand->getType()->getScalarType()->isFloatTy())
        rounded.insert(cast<Instruction>(operand));
  };
  for (Instruction &instruction : instructions(function))
    if (isa<FPTruncInst>(instruction) && instruction.getType()->getScalarType()->isHalfTy())
      follow(instruction);
  for (size_t next = 0; next < rounded.size(); ++next)
    if (isa<UnaryOperator, SelectInst, InsertElementInst, ExtractElementInst>(rounded[next]))
      follow(*rounded[next]);

  for (Instruction *product : rounded) {
    if (product->getOpcode() != Instruction::FMul)
      continue;
    IRBuilder<> builder(product);
    Value *addend = builder.CreateBitCast(builder.CreateOr(zero, 1U << 31), builder.getFloatTy());
    if (auto *pair = dyn_cast<VectorType>(product->getType()))
      addend = builder.CreateVectorSplat(pair->getElementCount(), addend);
    product->replaceAllUsesWith(
        builder.CreateFMA(product->getOperand(0), product->getOperand(1), addend));
    product->eraseFromParent();
  }
}

} // namespace

void AmdToolchain::avoidErrata(Function &function) const {
  OpaqueZero zero(function, makeZero);
  hideNegativeZeros(function, zero);
  hideMinuends(function, zero);
  keepSignsOfProducts(function, zero);
}

} // namespace nereid::backend
