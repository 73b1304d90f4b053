// From the wave dialect to per-thread LLVM IR, in one walk.
#pragma once

#include "compiler/analysis/Remarks.h"
#include "dialects/wave/Wave.h"
#include "runtime/Target.h"

#include <llvm/IR/Module.h>

namespace nereid::codegen {

/// Adds the kernel's entry point to `module`, and the texts that it may log to `messages`. A
/// failure has been reported on an op.
mlir::LogicalResult emitKernel(tile::KernelOp kernel, const Target &target, llvm::Module &module,
                               std::vector<DeviceMessage> &messages, Remarks &remarks);

/// The entry point's name in the code: the kernel's own, as far as every assembler takes it.
std::string symbolFor(llvm::StringRef name);

} // namespace nereid::codegen
