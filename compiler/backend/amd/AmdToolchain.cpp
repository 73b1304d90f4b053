#include "compiler/backend/amd/AmdToolchain.h"

#include "compiler/backend/MathLibrary.h"
#include "compiler/backend/amd/Linker.h"

#include <llvm/Support/TargetSelect.h>

NEREID_EMBED(nereidAmdMath, "amdgcn-amd-amdhsa.bc");

namespace nereid::backend {

void AmdToolchain::initialize() const {
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTarget();
  LLVMInitializeAMDGPUTargetMC();
  LLVMInitializeAMDGPUAsmPrinter();
  LLVMInitializeAMDGPUAsmParser();
  // It would drop each `readfirstlane` of a uniform value, even where a vector instruction
  // computes that value.
  setFlag("amdgpu-enable-uniform-intrinsic-combine", false);
}

std::string AmdToolchain::features(const Target &target) const {
  return "+wavefrontsize" + std::to_string(target.waveSize);
}

void AmdToolchain::addModuleFlags(llvm::Module &module) const {
  // Version 6 needs ROCm 6.3.
  constexpr unsigned kCodeObjectVersion = 500;
  module.addModuleFlag(llvm::Module::Error, "amdhsa_code_object_version", kCodeObjectVersion);
}

llvm::StringRef AmdToolchain::mathLibrary() const {
  return llvm::StringRef(nereidAmdMath, nereidAmdMathEnd - nereidAmdMath);
}

bool AmdToolchain::skipsPass(llvm::StringRef name, const Target &target) const {
  // Its extra induction variables make a loop of products spill where operands are held twice.
  return name == "loop-reduce" && target.matrix == MatrixFamily::Rdna3;
}

Result<std::string> AmdToolchain::link(std::string product) const {
  return linkCodeObject(product);
}

/// The assembly ends with the code object's metadata.
Usage AmdToolchain::readUsage(llvm::StringRef assembly, llvm::StringRef) const {
  return {.registers = numberAfter(assembly, ".vgpr_count:"),
          .spillBytes = numberAfter(assembly, ".private_segment_fixed_size:"),
          .sharedBytes = numberAfter(assembly, ".group_segment_fixed_size:"),
          .matrixInstructions = findOpcodes(assembly, {"v_mfma", "v_wmma"})};
}

} // namespace nereid::backend
