#include "compiler/transforms/Rewriting.h"

#include "compiler/analysis/Affine.h"

#include <llvm/ADT/SetVector.h>
#include <mlir/IR/Dominance.h>
#include <mlir/IR/PatternMatch.h>
#include <mlir/Transforms/CSE.h>

using namespace mlir;

namespace nereid {

void removeDeadOps(Operation *scope) {
  for (Region &region : scope->getRegions())
    for (Block &block : region)
      for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
        removeDeadOps(&op);
        if (isOpTriviallyDead(&op))
          op.erase();
      }
}

void shareAndClean(Operation *scope) {
  removeDeadOps(scope);
  IRRewriter rewriter(scope->getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, scope);
}

Value splatAs(OpBuilder &builder, Value scalar, Type type) {
  auto tile = dyn_cast<RankedTensorType>(type);
  if (!tile)
    return scalar;
  Location where = scalar.getLoc();
  Value free = tile::SplatOp::create(builder, where, tile.dropEncoding(), scalar);
  return tile.getEncoding() ? wave::ConvertOp::create(builder, where, type, free) : free;
}

Value reshapeTo(OpBuilder &builder, Value value, ArrayRef<int64_t> shape) {
  auto type = cast<RankedTensorType>(value.getType());
  if (type.getShape() == shape)
    return value;
  return tile::ReshapeOp::create(builder, value.getLoc(), type.clone(shape), value);
}

RankedTensorType partsAlong(Type placed, unsigned axis) {
  auto type = cast<RankedTensorType>(placed);
  Layout layout = Layout::of(type);
  uint32_t own = dimensionMask(type.getShape(), axis) & layout.registerMask();
  unsigned dropped = llvm::popcount(own);
  SmallVector<int64_t> shape(type.getShape());
  shape[axis] >>= dropped;
  return layout.map(dropping(layout.bits, own), layout.bits - dropped).apply(type.clone(shape));
}

scf::ForOp addCarried(scf::ForOp loop, ValueRange inits) {
  // MLIR's own helper makes the block arguments anew, which leaves the caller's copies dangling.
  OpBuilder builder(loop);
  SmallVector<Value> all(loop.getInitArgs());
  llvm::append_range(all, inits);
  auto wider = scf::ForOp::create(builder, loop.getLoc(), loop.getLowerBound(),
                                  loop.getUpperBound(), loop.getStep(), all);
  wider->setAttrs(loop->getAttrs());
  wider.getRegion().takeBody(loop.getRegion());
  Operation *yield = wider.getBody()->getTerminator();
  for (Value init : inits)
    yield->insertOperands(yield->getNumOperands(),
                          wider.getBody()->addArgument(init.getType(), init.getLoc()));
  loop->replaceAllUsesWith(wider.getResults().drop_back(inits.size()));
  loop.erase();
  return wider;
}

void maskOff(tile::LoadOp load, Value valid) {
  OpBuilder builder(load);
  // A count that must be tested anyway can do that too. A buffer's own range check is better still.
  if (auto view = load.getPointer().getDefiningOp<tile::ViewOp>();
      view && !view->hasAttr(wave::kCompactAttr)) {
    for (auto [dimension, count] : llvm::enumerate(view.getCounts())) {
      if (constantValue(count))
        continue;
      Value none = constantInt(builder, load.getLoc(), count.getType(), 0);
      Value guarded = arith::SelectOp::create(builder, load.getLoc(), valid, count, none);
      auto copy = cast<tile::ViewOp>(builder.clone(*view));
      copy.getCountsMutable()[dimension].set(guarded);
      load.getPointerMutable().set(copy);
      return;
    }
  }
  Value mask = load.getMask();
  Type type = mask ? mask.getType() : tile::withElement(load.getType(), builder.getI1Type());
  if (auto tile = dyn_cast<RankedTensorType>(type); tile && !mask)
    type = tile.dropEncoding();
  Value all = splatAs(builder, valid, type);
  load.getMaskMutable().assign(mask ? arith::AndIOp::create(builder, load.getLoc(), mask, all)
                                    : all);
}

bool hoistBefore(Operation *op, Operation *point) {
  llvm::SetVector<Operation *> needed;
  needed.insert(op);
  for (size_t next = 0; next < needed.size(); ++next) {
    for (Value operand : needed[next]->getOperands()) {
      Operation *source = operand.getDefiningOp();
      if (!source || source->getBlock() != op->getBlock() || source->isBeforeInBlock(point))
        continue;
      if (source->getNumRegions() > 0 || !isMemoryEffectFree(source) ||
          source->hasAttr(wave::kOffsetAttr))
        return false;
      needed.insert(source);
    }
  }
  auto ordered = needed.takeVector();
  llvm::sort(ordered, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  for (Operation *moved : ordered) {
    if (moved == point)
      point = point->getNextNode();
    else
      moved->moveBefore(point);
  }
  return true;
}

SmallVector<scf::ForOp> loopsOf(Operation *scope) { return collectOps<scf::ForOp>(scope); }

std::optional<unsigned> fewIterations(scf::ForOp loop, unsigned most) {
  std::optional<APInt> count = loop.getStaticTripCount();
  if (!count || count->isZero() || count->ugt(most))
    return std::nullopt;
  return count->getZExtValue();
}

} // namespace nereid
