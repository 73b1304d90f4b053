#include "compiler/backend/nvidia/NvidiaToolchain.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/TargetSelect.h>

namespace nereid::backend {

void NvidiaToolchain::initialize() const {
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  setFlag("nvptx-short-ptr", true);
}

std::string NvidiaToolchain::features(const Target &target) const {
  return "+ptx" + std::to_string(target.ptxVersion);
}

bool NvidiaToolchain::skipsPass(llvm::StringRef name, const Target &) const {
  // ptxas does the work of these again.
  constexpr llvm::StringLiteral kRepeated[] = {
      "loop-reduce", "canon-freeze",          "speculative-execution", "early-cse",
      "consthoist",  "load-store-vectorizer", "machine-cse",           "machine-sink"};
  return llvm::is_contained(kRepeated, name);
}

/// PTX has only virtual registers, so the figures come from the log of `ptxas -v`.
Usage NvidiaToolchain::readUsage(llvm::StringRef assembly, llvm::StringRef assemblerLog) const {
  Usage usage{.registers = numberAfter(assemblerLog, ": Used"),
              .spillBytes = numberAfter(assemblerLog, "bytes stack frame,"),
              .matrixInstructions =
                  findOpcodes(assembly, {"tcgen05.mma", "wgmma.mma_async", "mma.sync"})};
  for (llvm::StringRef line : llvm::split(assemblerLog, '\n'))
    if (line.contains("(C75") || line.contains("warning"))
      usage.assemblerNotes.push_back(line.split(':').second.trim().str());
  return usage;
}

} // namespace nereid::backend
