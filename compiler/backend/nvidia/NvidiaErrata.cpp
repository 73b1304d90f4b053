// Ways round the faults of ptxas and of NVIDIA's driver.
#include "compiler/backend/Errata.h"
#include "compiler/backend/nvidia/NvidiaToolchain.h"

#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/PatternMatch.h>

using namespace llvm;

namespace nereid::backend {
namespace {

/// A grid's width is below 2^31, which ptxas does not use.
Value *makeZero(IRBuilder<> &builder) {
  auto *read = InlineAsm::get(FunctionType::get(builder.getInt32Ty(), false),
                              "mov.u32 $0, %nctaid.x;", "=r", /*hasSideEffects=*/false);
  return builder.CreateLShr(builder.CreateCall(read), 31);
}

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

} // namespace

void NvidiaToolchain::avoidErrata(Function &function) const {
  OpaqueZero zero(function, makeZero);
  hideNegativeZeros(function, zero);
  hideNegations(function, zero);
}

} // namespace nereid::backend
