#include "compiler/simulator/decode/ExactOffsets.h"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/IR/CFG.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>

namespace nereid::simulator {
namespace {

using llvm::Instruction;
using llvm::Value;
using InstructionSet = llvm::DenseSet<Instruction *>;

constexpr unsigned kNarrowBits = 32;

bool isNarrow(const Value *value) { return value->getType()->isIntegerTy(kNarrowBits); }

bool isGlobalPointer(const Value *value) {
  return value->getType()->isPointerTy() && value->getType()->getPointerAddressSpace() == 1;
}

/// The operands whose wrapping shows in the result.
llvm::MutableArrayRef<llvm::Use> carriedOperands(Instruction &it) {
  if (!isNarrow(&it) && !it.getType()->isIntegerTy(64) && !isGlobalPointer(&it))
    return {};
  llvm::MutableArrayRef<llvm::Use> all(it.op_begin(), it.op_end());
  switch (it.getOpcode()) {
  case Instruction::Or:
    return llvm::cast<llvm::PossiblyDisjointInst>(it).isDisjoint() ? all : all.take_front(0);
  case Instruction::Add:
  case Instruction::Sub:
  case Instruction::Mul:
  case Instruction::PHI:
  case Instruction::Freeze:
  case Instruction::GetElementPtr:
    return all;
  case Instruction::Shl:
    return all.take_front();
  case Instruction::SExt:
  case Instruction::ZExt:
    return all.take_front(isNarrow(all[0]) ? 1 : 0);
  case Instruction::Select:
    return all.drop_front();
  case Instruction::Call: {
    llvm::Intrinsic::ID id = llvm::cast<llvm::CallInst>(it).getIntrinsicID();
    return all.take_front(isGlobalPointer(&it) && id == llvm::Intrinsic::amdgcn_readfirstlane ? 1
                                                                                              : 0);
  }
  default:
    return {};
  }
}

bool canWrap(const Instruction &it) {
  return isNarrow(&it) && it.isBinaryOp() && it.getOpcode() != Instruction::Or;
}

/// The instructions between a 32-bit operation that can wrap and a global access.
InstructionSet findAffected(llvm::Function &kernel) {
  InstructionSet leading, affected;
  llvm::SmallVector<Instruction *> work, wrapping;
  auto reach = [&](Value *value) {
    auto *it = llvm::dyn_cast<Instruction>(value);
    if (it && !carriedOperands(*it).empty() && leading.insert(it).second)
      work.push_back(it);
  };
  for (llvm::BasicBlock &block : kernel)
    for (Instruction &it : block)
      if (it.mayReadOrWriteMemory() || llvm::isa<llvm::CallInst>(it))
        for (Value *operand : it.operands())
          if (isGlobalPointer(operand))
            reach(operand);
  while (!work.empty()) {
    Instruction *it = work.pop_back_val();
    if (canWrap(*it) && affected.insert(it).second)
      wrapping.push_back(it);
    for (Value *operand : carriedOperands(*it))
      reach(operand);
  }
  while (!wrapping.empty()) {
    for (llvm::User *user : wrapping.pop_back_val()->users()) {
      auto *it = llvm::cast<Instruction>(user);
      if (leading.contains(it) && affected.insert(it).second)
        wrapping.push_back(it);
    }
  }
  return affected;
}

/// How many upper bits of an operand are multiplied away. LLVM may fill those with anything, and
/// turns `(x - 1) << 4` into `(x + 0x0FFFFFFF) << 4`.
unsigned ignoredBits(const llvm::Use &use) {
  unsigned bits = 0;
  for (const llvm::Use *at = &use; bits < kNarrowBits; at = &*at->getUser()->use_begin()) {
    auto *user = llvm::cast<Instruction>(at->getUser());
    if (!isNarrow(user) || llvm::isa<llvm::PHINode>(user) || carriedOperands(*user).empty())
      break;
    if (user->isBinaryOp() && at->getOperandNo() == 0) {
      auto *factor = llvm::dyn_cast<llvm::ConstantInt>(user->getOperand(1));
      if (factor && user->getOpcode() == Instruction::Shl)
        bits += factor->getLimitedValue(kNarrowBits);
      else if (factor && user->getOpcode() == Instruction::Mul)
        bits += factor->getValue().countr_zero();
    }
    if (!user->hasOneUse())
      break;
  }
  return std::min(bits, kNarrowBits - 1);
}

class Widener {
public:
  explicit Widener(llvm::Function &kernel) : builder(kernel.getContext()) {}

  void addTwin(Instruction &it) {
    builder.SetInsertPoint(llvm::isa<llvm::PHINode>(it) ? &it : it.getNextNode());
    builder.SetCurrentDebugLocation(it.getDebugLoc());
    Value *twin = makeTwin(it);
    result.twins[&it] = twin;
    if (canWrap(it) && llvm::isa<Instruction>(twin))
      result.widened.insert(twin);
  }

  ExactOffsets finish() {
    for (auto [phi, twin] : phis) {
      for (llvm::Use &use : phi->incoming_values()) {
        builder.SetInsertPoint(phi->getIncomingBlock(use)->getTerminator());
        twin->addIncoming(widen(use), phi->getIncomingBlock(use));
      }
    }
    return std::move(result);
  }

private:
  Value *widen(const llvm::Use &use) {
    Value *value = use.get();
    if (Value *twin = result.twins.lookup(value))
      return twin;
    if (!isNarrow(value))
      return value;
    bool mayBeRewritten = llvm::isa<llvm::Constant, llvm::ZExtInst, llvm::LShrOperator>(value);
    if (unsigned ignored = mayBeRewritten ? ignoredBits(use) : 0)
      value = builder.CreateTrunc(value, builder.getIntNTy(kNarrowBits - ignored));
    return builder.CreateSExt(value, builder.getInt64Ty());
  }

  Value *makeTwin(Instruction &it) {
    llvm::Type *type = isNarrow(&it) ? builder.getInt64Ty() : it.getType();
    auto operand = [&](unsigned index) { return widen(it.getOperandUse(index)); };
    switch (it.getOpcode()) {
    case Instruction::PHI:
      return phis.emplace_back(llvm::cast<llvm::PHINode>(&it), builder.CreatePHI(type, 2)).second;
    case Instruction::SExt:
    case Instruction::Freeze:
      return operand(0);
    case Instruction::ZExt: {
      // The operands may have been unsigned, so whatever fits either reading has not overflowed.
      Value *exact = operand(0), *shifted = builder.CreateAdd(exact, builder.getInt64(1U << 31));
      return builder.CreateSelect(builder.CreateICmpULT(shifted, builder.getInt64(3ULL << 31)), &it,
                                  exact);
    }
    case Instruction::Select: {
      Value *ifSet = operand(1);
      return builder.CreateSelect(it.getOperand(0), ifSet, operand(2));
    }
    case Instruction::Call:
    case Instruction::GetElementPtr: {
      Instruction *twin = it.clone();
      for (unsigned index = 0; index < it.getNumOperands(); ++index)
        if (Value *exact = result.twins.lookup(it.getOperand(index)))
          twin->setOperand(index, exact);
      return builder.Insert(twin);
    }
    default:
      auto opcode = static_cast<Instruction::BinaryOps>(it.getOpcode());
      Value *lhs = operand(0);
      Value *rhs =
          opcode == Instruction::Shl ? builder.CreateZExt(it.getOperand(1), type) : operand(1);
      return builder.CreateBinOp(opcode == Instruction::Or ? Instruction::Add : opcode, lhs, rhs);
    }
  }

  llvm::IRBuilder<> builder;
  ExactOffsets result;
  llvm::SmallVector<std::pair<llvm::PHINode *, llvm::PHINode *>> phis;
};

} // namespace

ExactOffsets addExactOffsets(llvm::Function &kernel) {
  InstructionSet affected = findAffected(kernel);
  Widener widener(kernel);
  for (llvm::BasicBlock *block : llvm::ReversePostOrderTraversal(&kernel))
    for (Instruction &it : llvm::make_early_inc_range(*block))
      if (affected.contains(&it))
        widener.addTwin(it);
  return widener.finish();
}

} // namespace nereid::simulator
