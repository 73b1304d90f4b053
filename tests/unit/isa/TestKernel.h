// A kernel that a test builds instruction by instruction, and then compiles for real.
#pragma once

#include "compiler/codegen/nvidia/NvidiaIsa.h"

#include <gtest/gtest.h>
#include <llvm/IR/Module.h>

namespace nereid::codegen {

class TestKernel {
public:
  explicit TestKernel(const Target &target, unsigned threads = 128, unsigned maxRegisters = 0);

  /// A value that LLVM knows nothing about.
  llvm::Value *input(llvm::Type *type);
  Scalars inputs(mlir::Type type, unsigned count);
  /// Keeps values alive.
  void output(llvm::ArrayRef<llvm::Value *> values);

  /// Parses `tile.kernel` text whose body is elementwise ops on the block's arguments, and emits
  /// each on `count` elements. Gives the first error, or nothing.
  std::string emitOps(llvm::StringRef arguments, llvm::StringRef body, unsigned count = 4);

  /// The text of the assembly. Also builds the code object, or has `ptxas` assemble the PTX; a
  /// complaint or a spill is an error. Without `ptxas` the test counts as skipped.
  Result<std::string> compile();

  NvidiaIsa &nvidia() { return static_cast<NvidiaIsa &>(*isa); }

  const Target &target;
  mlir::MLIRContext types{mlir::MLIRContext::Threading::DISABLED};
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module;
  Builder builder;
  std::unique_ptr<Isa> isa;
  llvm::Function *function;

private:
  llvm::Value *nextPlace();

  unsigned places = 0;
};

const Target &targetNamed(std::string_view name);

/// Succeeds if the kernel compiles and its assembly holds each of the texts.
testing::AssertionResult compilesTo(TestKernel &kernel, llvm::ArrayRef<llvm::StringRef> texts = {});

} // namespace nereid::codegen
