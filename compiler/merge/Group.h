// Gives each block a group of neighbouring programs.
#pragma once

#include "compiler/merge/Partners.h"

namespace nereid::merging {

/// Until `stackMembers` has run, the kernel is written as what one member does.
struct Group {
  /// Rewrites the positions and the keys in `copy`, which `mapping` made of the partners' kernel,
  /// and gives it its grid and guards.
  static std::optional<Group> form(const Partners &partners, unsigned size, tile::KernelOp copy,
                                   const mlir::IRMapping &mapping, PlanBuilder &plan);

  /// What another member has for a value that is a pure function of the member's number.
  mlir::Value valueAt(mlir::OpBuilder &builder, mlir::Value value, mlir::Value number) const;

  unsigned size;
  mlir::Value member; ///< A stand-in for the member's number, from 0.
  mlir::Value count;  ///< How many members there really are; null if that is always `size`.
  /// Whether the keys are compared on the device, which leaves some programs to the plain kernel.
  bool hasLeftovers;
};

/// Makes the plain kernel's programs end at once where a merged block takes them.
void keepLeftovers(const Partners &partners, unsigned size, tile::KernelOp plain,
                   PlanBuilder &plan);

/// Lets the plain kernel start on its leftovers while the last merged blocks run. Both kernels are
/// scheduled.
void overlapLaunches(tile::KernelOp merged, tile::KernelOp plain);

} // namespace nereid::merging
