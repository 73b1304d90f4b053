// The solver behind `assignLayouts`: spreads layouts from anchors, then rewrites the types.
#pragma once

#include "compiler/analysis/Affine.h"
#include "compiler/transforms/Context.h"

#include <llvm/ADT/SetVector.h>

#include <deque>

namespace nereid {

/// Each tile that is not free takes the first layout that reaches it. Layouts pass freely between
/// tiles of one size, and only downwards between sizes: from a broadcast to its source and from a
/// reduced tile to the result. A conversion appears where two layouts meet.
class Placement {
public:
  Placement(tile::KernelOp kernel, KernelContext &context);

  /// Gives a tile a layout if it has none yet. `spread` passes those on.
  void anchor(mlir::Value value, const Layout &layout);
  void spread();
  /// Gives a load or store this layout, unless it has one. Says whether it did.
  bool anchorAccess(mlir::Operation *access, const Layout &layout);
  /// Anchors what is left, the largest tiles first, and those at memory accesses before others.
  void anchorTheRest();

  bool isFree(mlir::Value value) const { return !placed.contains(value); }
  const Layout *layoutOf(mlir::Value value) const;

  /// Puts layouts into the types and converts where needed. The operands of a dot, apart from its
  /// accumulator, are left as they are.
  void rewrite();
  /// After `rewrite`: the value in a layout, for use by `user`.
  mlir::Value convert(mlir::Value value, const Layout &layout, mlir::Operation *user);

private:
  void link(mlir::ValueRange values);
  void linkControlFlow(mlir::Operation *op);
  void visit(mlir::Value value, const Layout &layout);
  void decideAccess(mlir::Operation *access, const Layout &wanted);
  const Layout *siblingLayout(mlir::Operation *access) const;
  Layout coalesced(mlir::Operation *access) const;
  Layout fallback(mlir::Value value) const;
  Layout wanted(mlir::Value value) const;
  std::optional<Layout> operandLayout(mlir::OpOperand &operand) const;
  Layout resultLayout(mlir::Value value) const;

  tile::KernelOp kernel;
  KernelContext &context;
  llvm::SetVector<mlir::Value> placed;
  llvm::SmallVector<mlir::Operation *> accesses;
  /// Values that gain from having one layout, and those that must.
  llvm::DenseMap<mlir::Value, llvm::SmallVector<mlir::Value, 4>> neighbours;
  llvm::DenseMap<mlir::Value, mlir::Value> twins;
  /// For operands of control flow: the value whose layout they must have.
  llvm::DenseMap<mlir::OpOperand *, mlir::Value> destinations;

  llvm::DenseMap<mlir::Value, Layout> layouts;
  llvm::DenseMap<mlir::Operation *, Layout> accessLayouts;
  std::deque<mlir::Value> fresh;
  std::deque<std::pair<mlir::Value, Layout>> deferred;
  llvm::DenseMap<std::pair<mlir::Value, mlir::Type>, mlir::Value> conversions;
};

} // namespace nereid
