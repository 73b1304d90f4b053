// Carries source locations into the emitted code, for profilers and for the simulator's errors.
#pragma once

#include <llvm/IR/DIBuilder.h>
#include <mlir/IR/Location.h>

namespace nereid::codegen {

class LineTable {
public:
  LineTable(llvm::Function &function, mlir::Location where,
            llvm::DICompileUnit::DebugEmissionKind kind);

  /// A location that names no place in a file stands for the kernel's first line.
  llvm::DebugLoc translate(mlir::Location where);
  void finish() { builder.finalize(); }

private:
  llvm::DIBuilder builder;
  llvm::DISubprogram *subprogram = nullptr;
  llvm::DenseMap<mlir::Attribute, llvm::DIScope *> scopes;
};

} // namespace nereid::codegen
