// What a pass gets beside its kernel.
#pragma once

#include "compiler/analysis/Plan.h"
#include "compiler/analysis/Remarks.h"
#include "compiler/common/CompileOptions.h"
#include "compiler/layout/Layout.h"

namespace nereid {

/// It lasts for one pass. All that a later pass needs is in the IR.
struct KernelContext {
  /// Takes the plan from the kernel, and the number of waves too once that has been settled.
  KernelContext(tile::KernelOp kernel, const CompileOptions &options, Remarks &remarks);
  /// Puts the plan back.
  void save(tile::KernelOp kernel) const;

  const Target &target() const { return *options.target; }
  ThreadShape threadShape() const {
    return {llvm::Log2_32(target().waveSize), llvm::Log2_32(options.numWarps)};
  }
  unsigned computeThreads() const { return options.numWarps * target().waveSize; }
  /// The most that a thread can have in a block of these waves alone.
  unsigned registerLimit() const;

  void applied(mlir::Operation *op, const llvm::Twine &text) { remarks->applied(op, text); }
  void missed(mlir::Operation *op, const llvm::Twine &text) { remarks->missed(op, text); }

  CompileOptions options;
  PlanBuilder plan;
  Remarks *remarks;
};

/// Sets the kernel's `wave.resources`.
void setResources(tile::KernelOp kernel, unsigned waves, unsigned shared, unsigned registers,
                  unsigned blocks);

} // namespace nereid
