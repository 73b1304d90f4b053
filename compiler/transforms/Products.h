// Chooses each dot's instruction and the way in which its operands reach it.
#pragma once

#include "compiler/layout/Product.h"
#include "compiler/layout/SharedLayout.h"
#include "compiler/transforms/Placement.h"

namespace nereid {

/// Computes a short product with packed weights as its transpose. The weights are then the wide
/// operand, each wave unpacks its own, and the words of the other arrive in the order it needs.
void transposeUnpackingProducts(tile::KernelOp kernel, KernelContext &context);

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
    bool isGroup = false;
  };

  void chooseDepthBits(Choice &choice);
  void turnWhileStaging(const Choice &choice, Role role);
  mlir::Value route(Choice &choice, Role role);
  mlir::Value stage(const Choice &choice, Role role, mlir::Value operand);
  unsigned transitRegisters(mlir::Block *body) const;
  bool staysInRegisters(const Choice &choice, Role role, mlir::Value buffer);

  KernelContext &context;
  Placement &placement;
  llvm::SmallVector<Choice, 2> choices;
  llvm::DenseMap<mlir::Value, llvm::SmallVector<mlir::Value, 1>> staged;
  /// The loads that `turnWhileStaging` has laid out.
  llvm::DenseSet<mlir::Operation *> turned;
  /// The registers that the products of each loop body hold.
  llvm::DenseMap<mlir::Block *, unsigned> pressure;
};

} // namespace nereid
