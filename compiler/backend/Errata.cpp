#include "compiler/backend/Errata.h"

#include <llvm/IR/InstIterator.h>

using namespace llvm;

namespace nereid::backend {
namespace {

bool isNarrowNegativeZero(Value *value) {
  auto *constant = dyn_cast_or_null<Constant>(value);
  return constant && constant->getType()->getPrimitiveSizeInBits() == 16 &&
         constant->isMinSignedValue();
}

} // namespace

OpaqueZero::operator Value *() {
  if (!zero) {
    IRBuilder<> builder(&*function.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
    zero = make(builder);
  }
  return zero;
}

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

} // namespace nereid::backend
