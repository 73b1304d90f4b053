// Finds the axis of the grid along which neighbouring programs share an operand.
#pragma once

#include "compiler/transforms/Context.h"

namespace nereid::merging {

/// A scalar that is expected to grow by `step` from each member to the next. Programs are merged
/// only where all keys do.
struct Key {
  mlir::Value value;
  int64_t step;
};

struct Partners {
  /// Says in a remark why there are none.
  static std::optional<Partners> find(tile::KernelOp kernel, KernelContext &context);

  /// Computes the keys of one program, in any copy of the kernel.
  llvm::SmallVector<mlir::Value> keysAt(mlir::ImplicitLocOpBuilder &builder, tile::KernelOp copy,
                                        mlir::Value position) const;
  /// Makes sure, by guards, that the keys hold in every aligned group of `size` programs. If that
  /// cannot be done, the plan stays as it is.
  bool requireAgreement(unsigned size, PlanBuilder &plan) const;

  tile::KernelOp kernel;
  unsigned axis;
  unsigned mostMembers;
  int64_t side = 0; ///< The longest side of a product along which the members would stack.
  llvm::SmallVector<Key> keys;
};

} // namespace nereid::merging
