// Chooses each dot's instruction and the way in which its operands reach it.
#pragma once

#include "compiler/layout/Product.h"
#include "compiler/layout/SharedLayout.h"
#include "compiler/transforms/Placement.h"

namespace nereid {

/// Swaps the operands of a product with few rows, and computes its transpose, in two cases.
/// 1. With packed weights, each wave then unpacks its own, and the other operand's words arrive in
///    the order it needs.
/// 2. With fp8, a warp group can then take it, where one wave would have to widen both operands.
///    Only if the sum starts from zero, since that accumulator is short.
void transposeShortProducts(tile::KernelOp kernel, KernelContext &context);

/// Whether the chip's asynchronous product would take a dot, in a block of `options.numWarps`.
bool fitsWarpGroup(tile::DotOp dot, const CompileOptions &options);

/// Whether a producer with a copy engine is to feed the products of single waves, since the chip
/// has no others.
bool feedsSingleWaves(const Target &target);

/// Widens the fp8 operands that the chip cannot multiply.
void widenForeignOperands(tile::KernelOp kernel, KernelContext &context);

class ProductLowering {
public:
  ProductLowering(tile::KernelOp kernel, KernelContext &context, Placement &placement);

  /// Anchors the layouts of the results, and then of the operands that are computed in registers.
  void anchor();
  /// After `Placement::rewrite`: replaces each dot by `wave.mma`.
  void lower();

private:
  struct Choice {
    tile::DotOp dot;
    Product product;
    Layout result;
    bool isWarpGroup = false;
  };

  bool sumsInTensorMemory(const Choice &choice) const;
  bool mustBeShared(const Choice &choice, Role role) const;
  /// The layout in which threads hold a scale; nothing if it goes through shared memory.
  std::optional<Layout> scaleLayout(const Choice &choice, Role role) const;
  void chooseDepthBits(Choice &choice);
  void turnWhileStaging(const Choice &choice, Role role);
  mlir::Value route(Choice &choice, Role role);
  mlir::Value routeScale(const Choice &choice, Role role, mlir::Value scale);
  SharedOffsets offsetsFor(const Choice &choice, Role role, BitList run,
                           const Layout &writer) const;
  mlir::Value stage(const Choice &choice, Role role, mlir::Value operand);

  KernelContext &context;
  Placement &placement;
  llvm::SmallVector<Choice, 2> choices;
  llvm::DenseMap<mlir::Value, llvm::SmallVector<mlir::Value, 1>> staged;
  /// The loads that `turnWhileStaging` has laid out.
  llvm::DenseSet<mlir::Operation *> turned;
};

} // namespace nereid
