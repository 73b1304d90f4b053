// Layouts are chosen once, from anchors, rather than inserted and then removed: first the results
// of dots, then their computed operands, then memory accesses by size.
#include "compiler/analysis/Memory.h"
#include "compiler/layout/Exchange.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Products.h"
#include "compiler/transforms/Rewriting.h"

using namespace mlir;

namespace nereid {
namespace {

/// Whether a tile is a few integer ops away from broadcasts, so that computing it again costs less
/// than converting it.
bool isCheapToRepeat(Value value, FreeTiles &free, unsigned depth = 0) {
  Operation *op = value.getDefiningOp();
  if (free.contains(value) || isa_and_nonnull<tile::BroadcastOp>(op))
    return true;
  return op && depth < 4 && op->hasTrait<OpTrait::Elementwise>() &&
         !isa<FloatType>(getElementTypeOrSelf(value)) &&
         llvm::all_of(
             op->getOperands(),
             [&](Value operand) { return isCheapToRepeat(operand, free, depth + 1); });
}

/// Gives each use its own copy of such a tile. The copies that end up alike are shared again.
void repeatCheapTiles(tile::KernelOp kernel) {
  FreeTiles free;
  SmallVector<Operation *> cheap;
  kernel.walk([&](Operation *op) {
    if (op->getNumResults() == 1 && !free.contains(op->getResult(0)) &&
        isCheapToRepeat(op->getResult(0), free))
      cheap.push_back(op);
  });
  for (Operation *op : llvm::reverse(cheap)) {
    OpBuilder builder(op);
    for (OpOperand &use : llvm::make_early_inc_range(llvm::drop_begin(op->getUses())))
      use.set(builder.clone(*op)->getResult(0));
  }
}

void recordContiguity(tile::KernelOp kernel, KernelContext &context) {
  StrideAnalysis strides;
  kernel.walk([&](Operation *op) {
    Value pointer = pointerOf(op);
    if (!pointer || indexBits(pointer.getType()) == 0)
      return;
    Contiguity contiguity = strides.contiguityOf(op);
    contiguity.record(op);
    unsigned unit =
        tile::elementBytes(cast<tile::PointerType>(getElementTypeOrSelf(pointer)).getPointee());
    if (contiguity.bits.empty())
      context.missed(op, "uncoalesced: no dimension is known to have a stride of 1");
    else if (contiguity.vectorBits < contiguity.bits.size() &&
             (unit << contiguity.vectorBits) < kVectorBytes)
      context.missed(op, "accesses are " + Twine(unit << contiguity.vectorBits) +
                             " bytes wide; 16 need the start, the strides and the mask's bound to "
                             "be known multiples (`:16` in the signature, or tl.multiple_of)");
  });
}

} // namespace

void assignLayouts(tile::KernelOp kernel, KernelContext &context) {
  transposeUnpackingProducts(kernel, context);
  widenForeignOperands(kernel, context);
  recordContiguity(kernel, context);
  repeatCheapTiles(kernel);

  Placement placement(kernel, context);
  ProductLowering products(kernel, context, placement);
  products.anchor();
  placement.anchorTheRest();
  placement.rewrite();
  products.lower();
  shareAndClean(kernel);
}

} // namespace nereid
