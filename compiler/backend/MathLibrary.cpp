#include "compiler/backend/MathLibrary.h"

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/InstrTypes.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Transforms/Utils/Cloning.h>

namespace nereid::backend {
namespace {

Error internalError(const llvm::Twine &message) {
  return Error(("the math library: " + message).str(), Error::Kind::Internal);
}

Status linkLibrary(llvm::Module &module, const Toolchain &toolchain) {
  auto library =
      llvm::getLazyBitcodeModule({toolchain.mathLibrary(), "libclc"}, module.getContext());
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

bool isLibraryFunction(const llvm::Function &function) {
  return !function.isIntrinsic() && function.getCallingConv() == llvm::CallingConv::C;
}

} // namespace

Status inlineMathLibrary(llvm::Module &module, const Toolchain &toolchain) {
  if (llvm::none_of(module, isLibraryFunction))
    return {};
  if (Status linked = linkLibrary(module, toolchain); !linked)
    return linked;
  for (llvm::Function &function : module)
    if (isLibraryFunction(function))
      toolchain.adaptLibraryFunction(function);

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
  toolchain.adaptLibraryTables(module);
  for (llvm::GlobalVariable &table : module.globals())
    if (table.isConstant())
      table.setLinkage(llvm::GlobalValue::InternalLinkage);
  return {};
}

} // namespace nereid::backend
