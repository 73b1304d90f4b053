// A loop that carries a tile of pointers or indices, and only ever adds scalars to it, can carry
// the sum of those scalars instead. The tile is then free: it takes no registers across
// iterations, and the analyses see through it.
#include "compiler/analysis/Affine.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"

using namespace mlir;

namespace nereid {
namespace {

/// The scalars that are added to `start` to give `end`, if that is all that happens to it.
std::optional<SmallVector<Value>> incrementsBetween(Value start, Value end) {
  SmallVector<Value> increments;
  while (end != start) {
    Operation *op = end.getDefiningOp();
    if (!isa_and_nonnull<tile::AddPtrOp, arith::AddIOp>(op))
      return std::nullopt;
    unsigned side = splatSource(op->getOperand(1)) || isa<tile::AddPtrOp>(op) ? 1 : 0;
    Value increment = splatSource(op->getOperand(side));
    if (!increment)
      return std::nullopt;
    increments.push_back(increment);
    end = op->getOperand(1 - side);
  }
  return increments;
}

Value moved(OpBuilder &builder, Value tile, Value offset) {
  Value all = splatAs(builder, offset, tile::withElement(tile.getType(), offset.getType()));
  if (isa<tile::PointerType>(getElementTypeOrSelf(tile)))
    return tile::AddPtrOp::create(builder, tile.getLoc(), tile, all);
  return arith::AddIOp::create(builder, tile.getLoc(), tile, all);
}

scf::ForOp carryOffset(scf::ForOp loop, unsigned index, ArrayRef<Value> increments) {
  Value init = loop.getInitArgs()[index];
  OpBuilder builder(loop);
  bool isPointer = isa<tile::PointerType>(getElementTypeOrSelf(init));
  Type type = isPointer ? builder.getI64Type() : getElementTypeOrSelf(init);
  loop = addCarried(loop, constantInt(builder, loop.getLoc(), type, 0));

  Operation *yield = loop.getBody()->getTerminator();
  Value offset = loop.getRegionIterArgs().back();
  builder.setInsertionPointToStart(loop.getBody());
  loop.getRegionIterArg(index).replaceAllUsesWith(moved(builder, init, offset));
  builder.setInsertionPoint(yield);
  for (Value increment : increments)
    offset = arith::AddIOp::create(builder, yield->getOperand(index).getLoc(), offset,
                                   isPointer ? toI64(builder, increment) : increment);
  yield->setOperand(yield->getNumOperands() - 1, offset);
  // Left unchanged and unused, the tile is dropped from the loop by `simplify`.
  yield->setOperand(index, loop.getRegionIterArg(index));
  builder.setInsertionPointAfter(loop);
  loop.getResult(index).replaceAllUsesWith(moved(builder, init, loop.getResults().back()));
  return loop;
}

} // namespace

bool carryOffsets(tile::KernelOp kernel, KernelContext &context) {
  bool changed = false;
  for (scf::ForOp loop : loopsOf(kernel)) {
    for (unsigned index = 0, count = loop.getNumResults(); index < count; ++index) {
      if (!tile::isTile(loop.getResult(index)))
        continue;
      auto increments =
          incrementsBetween(loop.getRegionIterArg(index), loop.getYieldedValues()[index]);
      if (!increments || increments->empty())
        continue;
      loop = carryOffset(loop, index, *increments);
      changed = true;
    }
  }
  return changed;
}

} // namespace nereid
