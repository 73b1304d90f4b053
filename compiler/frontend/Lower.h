// From a kernel's source to the tile dialect.
#pragma once

#include "compiler/common/Remark.h"
#include "compiler/frontend/SourceModule.h"
#include "runtime/KernelImage.h"
#include "runtime/Target.h"

#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/OwningOpRef.h>

namespace nereid::frontend {

struct Lowered {
  mlir::OwningOpRef<mlir::ModuleOp> module; ///< Holds one `tile.kernel`.
  /// One for each block argument. A bool is an `i1` there, and a tuple's parts are `extra.0`, ...
  std::vector<KernelArgument> arguments;
  std::vector<Remark> remarks; ///< What ties the kernel to one vendor, or is emulated on `target`.
};

/// Folds constants, inlines calls, and loads the dialects that it needs into `context`. Every op
/// has a `FileLineColLoc`, inside `CallSiteLoc`s where it was inlined; an op of a builtin has the
/// location of the user's call. Safe to call from many threads, each with its own context.
/// `numWarps` is what the kernel is told if it asks, whatever the compiler goes on to choose.
Result<Lowered> lower(mlir::MLIRContext &context, const SourceModule &module,
                      std::string_view kernel, const Signature &signature, const Target &target,
                      unsigned numWarps);

/// All that `lower` gives, as bytes. The rest of the compiler sees nothing else of the source, so
/// this covers every file, define and environment variable that had a say in the code.
Result<std::string> describeLowering(const SourceModule &module, std::string_view kernel,
                                     const Signature &signature, const Target &target,
                                     unsigned numWarps);

} // namespace nereid::frontend
