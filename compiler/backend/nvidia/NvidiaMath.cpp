// libclc for NVPTX, and what must change in it.
#include "compiler/backend/MathLibrary.h"
#include "compiler/backend/nvidia/NvidiaToolchain.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/ReplaceConstant.h>

NEREID_EMBED(nereidNvidiaMath, "nvptx64--.bc");

namespace nereid::backend {
namespace {

/// The library indexes its tables with a converted argument and discards the entry if that was NaN.
/// On NVIDIA a NaN converts to the most negative integer, so such an index is replaced by 0.
void boundTableIndices(llvm::GlobalVariable &table) {
  const llvm::DataLayout &layout = table.getDataLayout();
  for (llvm::User *user : table.users()) {
    auto *entry = llvm::dyn_cast<llvm::GetElementPtrInst>(user);
    if (!entry || entry->hasAllConstantIndices())
      continue;
    llvm::Use &index = entry->getOperandUse(entry->getNumOperands() - 1);
    uint64_t count = layout.getTypeAllocSize(table.getValueType()) /
                     layout.getTypeAllocSize(entry->getResultElementType());
    llvm::IRBuilder<> builder(entry);
    llvm::Value *given = builder.CreateFreeze(index);
    llvm::Value *fits =
        builder.CreateICmpULT(given, llvm::ConstantInt::get(given->getType(), count));
    index.set(builder.CreateSelect(fits, given, llvm::Constant::getNullValue(given->getType())));
  }
}

} // namespace

llvm::StringRef NvidiaToolchain::mathLibrary() const {
  return llvm::StringRef(nereidNvidiaMath, nereidNvidiaMathEnd - nereidNvidiaMath);
}

/// The library is written for OpenCL, whose float division and square root may be off by 2.5 and 3
/// units in the last place. NVPTX would round them exactly, and ptxas makes a branch and a call of
/// each: a tile's worth took it minutes.
void NvidiaToolchain::adaptLibraryFunction(llvm::Function &function) const {
  for (llvm::Instruction &instruction : llvm::make_early_inc_range(llvm::instructions(function))) {
    auto *call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
    bool isRoot = call && call->getIntrinsicID() == llvm::Intrinsic::sqrt;
    if (!instruction.getType()->isFloatTy() ||
        (!isRoot && instruction.getOpcode() != llvm::Instruction::FDiv))
      continue;
    llvm::IRBuilder<> builder(&instruction);
    llvm::Value *first = instruction.getOperand(0);
    instruction.replaceAllUsesWith(
        isRoot ? builder.CreateIntrinsic(llvm::Intrinsic::nvvm_sqrt_approx_f, {first})
               : builder.CreateIntrinsic(llvm::Intrinsic::nvvm_div_full,
                                         {first, instruction.getOperand(1)}));
    instruction.eraseFromParent();
  }
}

/// NVIDIA's constant cache serves one address at a time, and each lane reads its own entry of a
/// table, so the tables move to global memory. No pointer to a table is ever stored, so changing
/// the types is all it takes.
void NvidiaToolchain::adaptLibraryTables(llvm::Module &module) const {
  constexpr unsigned kGlobalSpace = 1, kConstantSpace = 4;
  llvm::Type *constant = llvm::PointerType::get(module.getContext(), kConstantSpace);
  llvm::Type *global = llvm::PointerType::get(module.getContext(), kGlobalSpace);
  for (llvm::GlobalVariable &table : module.globals()) {
    if (table.getType() != constant)
      continue;
    llvm::convertUsersOfConstantsToInstructions({&table});
    boundTableIndices(table);
    table.mutateType(global);
  }
  for (llvm::Function &function : module)
    for (llvm::Instruction &instruction : llvm::instructions(function))
      if (instruction.getType() == constant)
        instruction.mutateType(global);
}

} // namespace nereid::backend
