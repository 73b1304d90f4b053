// From per-thread LLVM IR to PTX or a linked code object, in process. Safe from many threads.
#pragma once

#include "compiler/backend/Usage.h"
#include "runtime/Target.h"

#include <llvm/IR/Module.h>

namespace nereid::backend {

/// An empty module with the target's triple, data layout and flags.
Result<std::unique_ptr<llvm::Module>> createModule(llvm::LLVMContext &context,
                                                   const Target &target);

/// Links and inlines the library functions that the module calls, then runs a short pipeline.
/// `fuses` allows multiplications and additions to become one instruction.
Status optimize(llvm::Module &module, const Target &target, bool fuses = true);

/// Whether `emitCode` gives the text of `emitAssembly`, which an assembler or the driver must
/// still turn into machine code.
bool needsAssembler(const Target &target);

/// PTX text or a linked code object. Changes the module.
Result<std::string> emitCode(llvm::Module &module, const Target &target);

/// PTX or AMDGCN text. Changes the module.
Result<std::string> emitAssembly(llvm::Module &module, const Target &target);

/// Reads the text of `emitAssembly`, and what the assembler printed for it if one has run.
Usage readUsage(const Target &target, llvm::StringRef assembly, llvm::StringRef assemblerLog);

} // namespace nereid::backend
