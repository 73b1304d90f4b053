// The same loop comes in several spellings, and the analyses read only one.
//
// 1. `while i < n: ...; i += s` is a `for`, if `n` does not change and `s` is a positive constant.
//    So is one that counts down. It is marked `tile.ordered`, since nothing in the source expects
//    it to be pipelined.
// 2. A carried integer that starts a constant away from the counter, and takes the same step, is
//    the counter plus that constant.
#include "compiler/analysis/Affine.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"

#include <llvm/Support/CheckedArithmetic.h>

using namespace mlir;

namespace nereid {
namespace {

/// The other operand, if `sum` adds something to `term`.
Value addedTo(Value sum, Value term) {
  auto add = sum.getDefiningOp<arith::AddIOp>();
  return !add                   ? Value()
         : add.getLhs() == term ? add.getRhs()
         : add.getRhs() == term ? add.getLhs()
                                : Value();
}

/// `value - start`, if that is a constant.
std::optional<int64_t> distance(Value value, Value start) {
  if (value == start)
    return 0;
  if (auto difference = value.getDefiningOp<arith::SubIOp>();
      difference && difference.getLhs() == start)
    if (std::optional<int64_t> number = constantValue(difference.getRhs()))
      return llvm::checkedSub<int64_t>(0, *number);
  Value offset = addedTo(value, start);
  return offset ? constantValue(offset) : std::nullopt;
}

bool makeCounted(scf::WhileOp loop) {
  scf::ConditionOp test = loop.getConditionOp();
  auto compare = test.getCondition().getDefiningOp<arith::CmpIOp>();
  if (!compare || !llvm::hasNItems(*loop.getBeforeBody(), 2) ||
      !llvm::equal(test.getArgs(), loop.getBeforeArguments()))
    return false;
  using enum arith::CmpIPredicate;
  unsigned side = loop.isDefinedOutsideOfLoop(compare.getLhs()) ? 1 : 0;
  auto counter = dyn_cast<BlockArgument>(compare->getOperand(side));
  Value bound = compare->getOperand(1 - side);
  if (!llvm::is_contained({slt, sgt}, compare.getPredicate()) || !counter ||
      counter.getOwner() != loop.getBeforeBody() || !loop.isDefinedOutsideOfLoop(bound) ||
      tile::elementBytes(bound.getType()) < sizeof(int32_t))
    return false;
  unsigned index = counter.getArgNumber();
  bool rises = (compare.getPredicate() == slt) == (side == 0);
  int64_t step =
      distance(loop.getYieldOp().getOperand(index), loop.getAfterArguments()[index]).value_or(0);
  if (!llvm::isInt<31>(step) || (rises ? step <= 0 : step >= 0))
    return false;

  IRRewriter rewriter(loop);
  Location where = loop.getLoc();
  Value start = loop.getInits()[index];
  auto counted = scf::ForOp::create(rewriter, where, rises ? start : bound, rises ? bound : start,
                                    constantInt(rewriter, where, bound.getType(), std::abs(step)),
                                    loop.getInits());
  counted->setAttr(tile::kOrderedAttr, rewriter.getUnitAttr());
  rewriter.setInsertionPointToStart(counted.getBody());
  SmallVector<Value> arguments(counted.getRegionIterArgs());
  arguments[index] = counted.getInductionVar();
  if (!rises)
    arguments[index] =
        arith::SubIOp::create(rewriter, where, start,
                              rewriter.createOrFold<arith::SubIOp>(where, arguments[index], bound));
  rewriter.mergeBlocks(loop.getAfterBody(), counted.getBody(), arguments);
  rewriter.replaceOp(loop, counted);
  return true;
}

bool mergeCounters(scf::ForOp loop) {
  bool changed = false;
  for (auto [argument, init, next] :
       llvm::zip(loop.getRegionIterArgs(), loop.getInitArgs(), loop.getYieldedValues())) {
    if (addedTo(next, argument) != loop.getStep())
      continue;
    std::optional<int64_t> offset = distance(init, loop.getLowerBound());
    // `tile = first - step` outside and `tile += step` inside is common, with any step.
    auto behind = init.getDefiningOp<arith::SubIOp>();
    bool lagsOneStep =
        behind && behind.getLhs() == loop.getLowerBound() && behind.getRhs() == loop.getStep();
    if (!offset && !lagsOneStep)
      continue;
    auto builder = ImplicitLocOpBuilder::atBlockBegin(next.getLoc(), loop.getBody());
    Value counter = loop.getInductionVar();
    Value now = lagsOneStep ? builder.createOrFold<arith::SubIOp>(counter, loop.getStep())
                            : builder.createOrFold<arith::AddIOp>(
                                  counter, constantInt(builder, next.getLoc(), counter.getType(),
                                                       offset.value_or(0)));
    argument.replaceAllUsesWith(now); // `simplify` folds `counter - step + step`.
    changed = true;
  }
  return changed;
}

} // namespace

bool normalizeLoops(tile::KernelOp kernel, KernelContext &context) {
  bool changed = false;
  for (scf::WhileOp loop : collectOps<scf::WhileOp>(kernel))
    changed |= makeCounted(loop);
  for (scf::ForOp loop : loopsOf(kernel))
    changed |= mergeCounters(loop);
  return changed;
}

} // namespace nereid
