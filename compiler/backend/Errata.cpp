#include "compiler/backend/Errata.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/PatternMatch.h>

using namespace llvm;

namespace nereid::backend {
namespace {

/// An `i32` zero that neither LLVM nor ptxas knows to be one, made when it is first asked for.
class OpaqueZero {
public:
  OpaqueZero(Function &function, const Target &target) : function(function), target(target) {}

  operator Value *() {
    if (zero)
      return zero;
    IRBuilder<> builder(&*function.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
    Type *word = builder.getInt32Ty();
    if (!target.isNvidia())
      return zero =
                 builder.CreateCall(InlineAsm::get(FunctionType::get(word, word, false), "", "=s,0",
                                                   /*hasSideEffects=*/false),
                                    builder.getInt32(0));
    auto *read = InlineAsm::get(FunctionType::get(word, false), "mov.u32 $0, %nctaid.x;", "=r",
                                /*hasSideEffects=*/false);
    return zero = builder.CreateLShr(builder.CreateCall(read), 31);
  }

private:
  Function &function;
  const Target &target;
  Value *zero = nullptr;
};

/// When ptxas 13.0 fuses two integer minima or maxima into one three-way instruction, it drops a
/// negation of their operands: `max(-x)` over a tile came out wrong on an H100.
void hideNegations(Function &function, OpaqueZero &zero) {
  using namespace PatternMatch;
  for (Instruction &instruction : make_early_inc_range(instructions(function))) {
    Value *negated = nullptr;
    if (!instruction.getType()->isIntegerTy(32) ||
        !match(&instruction,
               m_CombineOr(m_Neg(m_Value(negated)), m_c_Mul(m_Value(negated), m_AllOnes()))) ||
        none_of(instruction.users(), IsaPred<MinMaxIntrinsic, ICmpInst, PHINode>))
      continue;
    instruction.replaceAllUsesWith(IRBuilder<>(&instruction).CreateSub(zero, negated));
    instruction.eraseFromParent();
  }
}

bool isNarrowNegativeZero(Value *value) {
  auto *constant = dyn_cast_or_null<Constant>(value);
  return constant && constant->getType()->getPrimitiveSizeInBits() == 16 &&
         constant->isMinSignedValue();
}

/// Driver 580 crashes, and ptxas 13.1 gives up, on arithmetic with a pair of 16-bit floats of which
/// one is a variable and the other the constant -0. A half-precision `cumsum` starts from that.
/// LLVM 22's AMD back end builds such a pair with +0.
void hideNegativeZeros(Function &function, OpaqueZero &zero) {
  for (Instruction &instruction : instructions(function)) {
    auto *insert = dyn_cast<InsertElementInst>(&instruction);
    if (!insert)
      continue;
    IRBuilder<> builder(insert);
    auto hidden = [&] {
      Value *bits = builder.CreateTrunc(builder.CreateOr(zero, 0x8000), builder.getInt16Ty());
      return builder.CreateBitCast(bits, insert->getType()->getElementType());
    };
    if (isNarrowNegativeZero(insert->getOperand(1)))
      insert->setOperand(1, hidden());
    auto *start = dyn_cast<Constant>(insert->getOperand(0));
    for (unsigned i = 0; start && start->getAggregateElement(i); ++i)
      if (isNarrowNegativeZero(start->getAggregateElement(i)))
        insert->setOperand(0, builder.CreateInsertElement(insert->getOperand(0), hidden(), i));
  }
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

void avoidErrata(Module &module, const Target &target) {
  for (Function &function : module) {
    OpaqueZero zero(function, target);
    hideNegativeZeros(function, zero);
    if (target.isNvidia()) {
      hideNegations(function, zero);
    } else {
      hideMinuends(function, zero);
      keepSignsOfProducts(function, zero);
    }
  }
}

} // namespace nereid::backend
