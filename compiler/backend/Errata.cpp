#include "compiler/backend/Errata.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/PatternMatch.h>

using namespace llvm;

namespace nereid::backend {
namespace {

/// A zero that ptxas does not know to be one.
Value *opaqueZero(Function &function) {
  IRBuilder<> builder(&*function.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
  auto *read = InlineAsm::get(FunctionType::get(builder.getInt32Ty(), false),
                              "mov.u32 $0, %nctaid.x;", "=r", /*hasSideEffects=*/false);
  return builder.CreateLShr(builder.CreateCall(read), 31);
}

/// When ptxas 13.0 fuses two integer minima or maxima into one three-way instruction, it drops a
/// negation of their operands: `max(-x)` over a tile came out wrong on an H100.
void hideNegations(Function &function) {
  using namespace PatternMatch;
  Value *zero = nullptr;
  for (Instruction &instruction : make_early_inc_range(instructions(function))) {
    Value *negated = nullptr;
    if (!instruction.getType()->isIntegerTy(32) ||
        !match(&instruction,
               m_CombineOr(m_Neg(m_Value(negated)), m_c_Mul(m_Value(negated), m_AllOnes()))) ||
        none_of(instruction.users(), IsaPred<MinMaxIntrinsic, ICmpInst, PHINode>))
      continue;
    zero = zero ? zero : opaqueZero(function);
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
void hideNegativeZeros(Function &function) {
  Value *zero = nullptr;
  for (Instruction &instruction : instructions(function)) {
    auto *insert = dyn_cast<InsertElementInst>(&instruction);
    if (!insert)
      continue;
    IRBuilder<> builder(insert);
    auto hidden = [&] {
      zero = zero ? zero : opaqueZero(function);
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

} // namespace

void avoidErrata(Module &module, const Target &target) {
  if (target.isNvidia())
    for (Function &function : module) {
      hideNegations(function);
      hideNegativeZeros(function);
    }
}

} // namespace nereid::backend
