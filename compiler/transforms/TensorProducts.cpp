#include "compiler/transforms/TensorProducts.h"

using namespace mlir;

namespace nereid {
namespace {

/// PTX ISA, "Valid combinations of scale_vectorsize with types and MMA-Kind".
bool takesScales(tile::DotOp dot, const Product &product) {
  Type scale = getElementTypeOrSelf(dot.getScales()[0]);
  unsigned block = 1U << product.coarse(Role::LhsScale);
  if (scale != getElementTypeOrSelf(dot.getScales()[1]) ||
      block != 1U << product.coarse(Role::RhsScale) ||
      tile::elementBytes(dot.getLhs().getType()) != 1 ||
      tile::elementBytes(dot.getRhs().getType()) != 1)
    return false;
  if (dot.isPacked(0) && dot.isPacked(1) && block == 16)
    return scale.isInteger(8) || isa<Float8E4M3FNType>(scale);
  return block == 32 && scale.isInteger(8);
}

} // namespace

const char *tensorObstacle(tile::DotOp dot, const CompileOptions &options) {
  const Target &target = *options.target;
  Product product = Product::of(dot);
  if (dot.getType().getRank() != 2)
    return "it is a batch of products";
  if (1U << product.m < (dot.isScaled() ? TensorCells::kLanes : WarpGroup::kRows))
    return "it has too few rows";
  if (options.numWarps < WarpGroup::kWaves)
    return "it takes four waves to read the sum";
  if (dot.isScaled() && !takesScales(dot, product))
    return "the scales do not suit the operands";
  if (!dot.isScaled() && getElementTypeOrSelf(dot.getLhs()).isInteger() &&
      !target.has(TensorIntegers))
    return "this chip has no integer products there";
  if (columnsOf(dot.getType()) + scaleColumnsOf(product) > target.tensorColumns)
    return "the sum does not fit";
  // The driver counts a block as resident while it still waits for its columns.
  if (options.cooperative)
    return "the blocks of a cooperative launch could wait for one another's columns";
  if (dot->hasAttr(tile::kInstructionAttr))
    return "it must round as one wave's instruction does";
  return nullptr;
}

bool isSpreadOut(const Product &product, Role role) {
  return product.coarse(role) > product.coarse(role == Role::Lhs ? Role::Rhs : Role::Lhs);
}

SharedOffsets spreadOffsets(uint32_t depthMask, uint32_t otherMask) {
  // The panels of a tile that has one more bit of depth, which is always zero.
  constexpr unsigned kRunBits = 3;
  unsigned gap = llvm::countr_zero(depthMask) + kRunBits;
  auto widen = [&](uint32_t mask) { return depositBits(mask, ~(1U << gap)); };
  SharedOffsets offsets = panelOffsets(widen(depthMask) | 1U << gap, widen(otherMask), 1);
  offsets.erase(offsets.begin() + gap);
  return offsets;
}

bool mayHoldInTensorMemory(tile::DotOp dot, const Target &target) {
  Operation *source = dot.getLhs().getDefiningOp();
  return !dot.isScaled() && source && source->getBlock() == dot->getBlock() &&
         columnsOf(dot.getType()) + columnsOf(dot.getLhs().getType()) <= target.tensorColumns;
}

} // namespace nereid
