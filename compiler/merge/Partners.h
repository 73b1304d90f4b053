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
  /// In a kernel whose blocks already run `size` of these partners, and so share one operand of its
  /// product: the blocks that share the other.
  std::optional<Partners> findAcross(tile::KernelOp merged, unsigned size) const;

  /// Computes the keys of one program, in any copy of the kernel.
  llvm::SmallVector<mlir::Value> keysAt(mlir::ImplicitLocOpBuilder &builder, tile::KernelOp copy,
                                        mlir::Value position) const;
  /// Makes sure, by guards, that the keys hold in every aligned group of `size` programs. If that
  /// cannot be done, the plan stays as it is.
  bool requireAgreement(unsigned size, PlanBuilder &plan) const;

  tile::KernelOp kernel;
  unsigned axis;
  int64_t stride; ///< From one member's position to the next's.
  unsigned mostMembers;
  bool paysAlone = true;   ///< Otherwise only together with partners across.
  bool isLong = false;     ///< Some loop that shares is not known to be short.
  bool isGathered = false; ///< Each step loads the shared operand's addresses.
  int64_t period = 0;      ///< After so many positions the shared operand changes; 0 if unknown.
  int64_t side = 0;        ///< The longest side of a product along which the members would stack.
  llvm::SmallVector<Key> keys;
};

} // namespace nereid::merging
