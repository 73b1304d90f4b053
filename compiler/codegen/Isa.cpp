#include "compiler/codegen/Isa.h"

#include "compiler/codegen/amd/AmdIsa.h"
#include "compiler/codegen/nvidia/NvidiaIsa.h"

namespace nereid::codegen {

llvm::Value *Isa::testBit(llvm::Value *word, unsigned bit) {
  return builder.CreateIsNotNull(builder.CreateAnd(word, 1U << bit));
}

void Isa::storeMatrices(llvm::Value *, llvm::ArrayRef<llvm::Value *>, bool) {
  llvm_unreachable("the target lacks MatrixStore");
}

void Isa::copyRows(llvm::Value *, const GlobalRows &) {
  llvm_unreachable("the target lacks TensorCopy");
}

CopyEngine &Isa::copyEngine() { llvm_unreachable("the target lacks BulkCopy"); }

WarpGroupUnit &Isa::warpGroups() { llvm_unreachable("the target lacks WarpGroups"); }

TensorUnit &Isa::tensorUnit() { llvm_unreachable("the target lacks TensorMemory"); }

std::unique_ptr<Isa> makeIsa(Builder &builder, const Target &target) {
  if (target.vendor == Vendor::Nvidia)
    return std::make_unique<NvidiaIsa>(builder, target);
  return std::make_unique<AmdIsa>(builder, target);
}

} // namespace nereid::codegen
