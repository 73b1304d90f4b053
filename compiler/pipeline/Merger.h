// Makes, beside a kernel, one in which a block runs several programs. docs/merging.md explains it.
#pragma once

#include "compiler/merge/Group.h"
#include "compiler/merge/Rounding.h"
#include "compiler/pipeline/Pipeline.h"

namespace nereid {

class Merger {
public:
  struct Merged {
    mlir::OwningOpRef<tile::KernelOp> kernel; ///< Ready to emit.
    std::string tile;                         ///< With `keepText`.
    std::string remark;                       ///< For when it has been emitted.
    bool hasLeftovers = false;
  };

  /// Comes after the plain kernel's `Phase::Rewriting`, so that both kernels have its arithmetic.
  Merger(tile::KernelOp plain, Job &job);
  /// Comes after its `Phase::Placing`. It takes the largest group that fits and rounds alike, and
  /// after that one, if it can, a group that shares both operands.
  llvm::SmallVector<Merged, 2> finish();

private:
  struct Factors {
    unsigned size;
    unsigned steps = 1;
    bool isBothWays = false;
  };

  /// Whether each 64 rows should have a warp group, which then also has their vector work.
  bool stacksWarpGroups();
  /// Otherwise it sets `obstacle`.
  std::optional<Merged> attempt(const merging::Partners &found, const merging::Rounding &rounding,
                                Factors factors);

  tile::KernelOp plain;
  Job &job;
  mlir::OwningOpRef<tile::KernelOp> source;
  std::optional<merging::Partners> partners;
  std::string obstacle;
};

} // namespace nereid
