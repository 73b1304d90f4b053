// A dot keeps its scales only if an instruction takes it, which needs
// 1. a row of the table for both formats, with the type and the block of both scales; and
// 2. a depth that fills the instruction's lanes, since only slots can be padded with zeros.
//
// Any other is decoded before the passes that follow see it.
#include "compiler/transforms/ScaledProducts.h"

#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Products.h"
#include "compiler/transforms/Rewriting.h"

#include <numeric>

using namespace mlir;

namespace nereid {
namespace {

/// The bits of an instruction's K that the lanes of some operand decide.
uint32_t laneDepthMask(const MatrixInstruction &instruction, ArrayRef<Role> roles) {
  uint32_t mask = 0;
  for (Role role : roles)
    for (MatrixBit bit : fragmentOf(instruction, role).lanes)
      mask |= bit.axis == MatrixBit::K ? 1U << bit.index : 0;
  return mask;
}

} // namespace

SmallVector<const MatrixInstruction *> scaledInstructionsFor(tile::DotOp dot,
                                                             const Target &target) {
  Product product = Product::of(dot);
  Type scale = getElementTypeOrSelf(dot.getScales()[0]);
  if (scale != getElementTypeOrSelf(dot.getScales()[1]) ||
      product.coarse(Role::LhsScale) != product.coarse(Role::RhsScale))
    return {};
  auto rows = findScaledInstructions(target, dot.getLhs().getType(), dot.getRhs().getType(), scale,
                                     1U << product.coarse(Role::LhsScale));
  llvm::erase_if(rows, [&](const MatrixInstruction *row) {
    return laneDepthMask(*row, {Role::Lhs, Role::Rhs, Role::LhsScale}) >> product.k != 0;
  });
  return rows;
}

bool hasScaledInstruction(tile::DotOp dot, const KernelContext &context) {
  return fitsWarpGroup(dot, context.options) ||
         !scaledInstructionsFor(dot, context.target()).empty();
}

BitList scaledDepthBits(const Product &product) {
  BitList bits(llvm::Log2_32(product.instruction->k), -1);
  std::iota(bits.begin(), bits.begin() + std::min<size_t>(bits.size(), product.k), 0);
  auto top = static_cast<int32_t>(product.k);
  for (int32_t bit : llvm::reverse(bitsOf(laneDepthMask(*product.instruction, Role::LhsScale))))
    bits[bit] = --top;
  return bits;
}

bool decodeScaledProducts(tile::KernelOp kernel, KernelContext &context) {
  bool changed = false;
  for (tile::DotOp dot : collectOps<tile::DotOp>(kernel)) {
    if (!dot.isScaled() || hasScaledInstruction(dot, context))
      continue;
    context.missed(dot, "no scaled instruction for these formats, blocks and sides; the operands "
                        "are decoded to 16 bits");
    decodeScales(dot, context.target());
    changed = true;
  }
  return changed;
}

} // namespace nereid
