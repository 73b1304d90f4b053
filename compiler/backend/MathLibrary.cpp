#include "compiler/backend/MathLibrary.h"

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/ReplaceConstant.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Transforms/Utils/Cloning.h>

#define NEREID_EMBED(symbol, file)                                                                 \
  asm(".pushsection .rodata\n.balign 16\n" #symbol ":\n.incbin \"" NEREID_BITCODE_DIR "/" file     \
      "\"\n" #symbol "End:\n.popsection");                                                         \
  extern "C" __attribute__((visibility("hidden"))) const char(symbol)[], symbol##End[]

NEREID_EMBED(nereidNvidiaMath, "nvptx64--.bc");
NEREID_EMBED(nereidAmdMath, "amdgcn-amd-amdhsa.bc");

namespace nereid::backend {
namespace {

Error internalError(const llvm::Twine &message) {
  return Error(("the math library: " + message).str(), Error::Kind::Internal);
}

Status linkLibrary(llvm::Module &module, const Target &target) {
  const char *begin = target.isNvidia() ? nereidNvidiaMath : nereidAmdMath;
  const char *end = target.isNvidia() ? nereidNvidiaMathEnd : nereidAmdMathEnd;
  auto library = llvm::getLazyBitcodeModule({llvm::StringRef(begin, end - begin), "libclc"},
                                            module.getContext());
  if (!library)
    return internalError(llvm::toString(library.takeError()));
  (*library)->setTargetTriple(module.getTargetTriple());
  (*library)->setDataLayout(module.getDataLayout());
  // The library's flags and OpenCL version are not the kernel's.
  for (llvm::NamedMDNode &node : llvm::make_early_inc_range((*library)->named_metadata()))
    node.eraseFromParent();
  if (llvm::Linker::linkModules(module, std::move(*library), llvm::Linker::LinkOnlyNeeded))
    return internalError("linking failed");
  return {};
}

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

/// NVIDIA's constant cache serves one address at a time, and each lane reads its own entry of a
/// table. No pointer to a table is ever stored, so changing the types is all it takes.
void moveTablesToGlobalMemory(llvm::Module &module) {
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

/// The library is written for OpenCL, whose float division and square root may be off by 2.5 and 3
/// units in the last place. NVPTX would round them exactly, and ptxas makes a branch and a call of
/// each: a tile's worth took it minutes.
void relaxRounding(llvm::Function &function) {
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

bool isLibraryFunction(const llvm::Function &function) {
  return !function.isIntrinsic() && function.getCallingConv() == llvm::CallingConv::C;
}

} // namespace

Status inlineMathLibrary(llvm::Module &module, const Target &target) {
  if (llvm::none_of(module, isLibraryFunction))
    return {};
  if (Status linked = linkLibrary(module, target); !linked)
    return linked;
  for (llvm::Function &function : module)
    if (target.isNvidia() && isLibraryFunction(function))
      relaxRounding(function);

  // A body that is inlined may bring calls of its own, so repeat until no function is left.
  while (true) {
    auto callee = llvm::find_if(module, [](const llvm::Function &function) {
      return !function.isIntrinsic() && !function.hasKernelCallingConv();
    });
    if (callee == module.end())
      break;
    if (callee->isDeclaration())
      return internalError("there is no function " + callee->getName());
    callee->setAttributes({});
    for (llvm::User *call : llvm::to_vector(callee->users())) {
      llvm::InlineFunctionInfo info;
      llvm::InlineResult result = llvm::InlineFunction(*llvm::cast<llvm::CallBase>(call), info);
      if (!result.isSuccess())
        return internalError(result.getFailureReason());
    }
    callee->eraseFromParent();
  }
  if (target.isNvidia())
    moveTablesToGlobalMemory(module);
  for (llvm::GlobalVariable &table : module.globals())
    if (table.isConstant())
      table.setLinkage(llvm::GlobalValue::InternalLinkage);
  return {};
}

} // namespace nereid::backend
