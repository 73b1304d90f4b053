// LLVM's AMDGPU back end and LLD, which together give a code object.
#pragma once

#include "compiler/backend/Toolchain.h"

namespace nereid::backend {

class AmdToolchain final : public Toolchain {
public:
  void initialize() const override;
  llvm::StringRef triple() const override { return "amdgcn-amd-amdhsa"; }
  std::string features(const Target &target) const override;
  void addModuleFlags(llvm::Module &module) const override;
  llvm::StringRef mathLibrary() const override;
  void avoidErrata(llvm::Function &function) const override;
  bool skipsPass(llvm::StringRef name, const Target &target) const override;
  bool needsAssembler() const override { return false; }
  Result<std::string> link(std::string product) const override;
  Usage readUsage(llvm::StringRef assembly, llvm::StringRef assemblerLog) const override;
};

} // namespace nereid::backend
