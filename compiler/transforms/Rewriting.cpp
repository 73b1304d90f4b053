#include "compiler/transforms/Rewriting.h"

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

Value splatSource(Value value) {
  auto splat = value.getDefiningOp<tile::SplatOp>();
  return splat ? splat.getSource() : Value();
}

Value reshapeTo(OpBuilder &builder, Value value, ArrayRef<int64_t> shape) {
  auto type = cast<RankedTensorType>(value.getType());
  if (type.getShape() == shape)
    return value;
  return tile::ReshapeOp::create(builder, value.getLoc(), type.clone(shape), value);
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

SmallVector<scf::ForOp> loopsOf(Operation *scope) { return collectOps<scf::ForOp>(scope); }

Operation *simpleCombiner(Operation *op) {
  Block &body = op->getRegion(0).front();
  Operation &first = body.front();
  bool isSimple = op->getNumOperands() == 1 && llvm::hasNItems(body, 2) &&
                  first.getNumOperands() == 2 && first.getOperand(0) != first.getOperand(1) &&
                  body.back().getOperand(0).getDefiningOp() == &first &&
                  llvm::all_of(first.getOperands(),
                               [&](Value operand) { return operand.getParentBlock() == &body; });
  return isSimple ? &first : nullptr;
}

unsigned wordsPerThread(Type placed) {
  return llvm::divideCeil(Layout::of(placed).registers() * tile::elementBytes(placed),
                          sizeof(uint32_t));
}

unsigned productWords(Operation *scope) {
  DenseMap<Block *, unsigned> held;
  unsigned most = 0;
  scope->walk([&](wave::MmaOp op) {
    unsigned &words = held[op->getBlock()];
    words += op.getAccumulator().getDefiningOp<wave::MmaOp>() ? 0 : wordsPerThread(op.getType());
    words += tile::isTile(op.getLhs()) ? wordsPerThread(op.getLhs().getType()) : 0;
    most = std::max(most, words);
  });
  return most;
}

} // namespace nereid
