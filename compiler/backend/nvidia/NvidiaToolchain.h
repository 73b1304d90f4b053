// LLVM's NVPTX back end, whose PTX goes on to ptxas or the driver.
#pragma once

#include "compiler/backend/Toolchain.h"

namespace nereid::backend {

class NvidiaToolchain final : public Toolchain {
public:
  void initialize() const override;
  llvm::StringRef triple() const override { return "nvptx64-nvidia-cuda"; }
  std::string features(const Target &target) const override;
  llvm::StringRef mathLibrary() const override;
  void adaptLibraryFunction(llvm::Function &function) const override;
  void adaptLibraryTables(llvm::Module &module) const override;
  void avoidErrata(llvm::Function &function) const override;
  bool skipsPass(llvm::StringRef name, const Target &target) const override;
  bool needsAssembler() const override { return true; }
  Usage readUsage(llvm::StringRef assembly, llvm::StringRef assemblerLog) const override;
};

} // namespace nereid::backend
