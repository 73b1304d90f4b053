// A softmax whose reference lags (`LagMaxima.cpp`) seldom moves it, so a step can take its weights
// against the old one at once. If they all came out small, no row would have moved, and the step is
// done with no maximum, no exchange between lanes and no rescaling. Otherwise the wave runs the
// step as it was written.
//
//     unless wary or a reference is huge:   p = exp(s - r);  done = each thread's sum(p) is small
//     unless done:                          the whole step;  wary = the quick one would have failed
//
// A reference starts at minus infinity, which is huge, so the first step wastes nothing. Nor do
// scores that keep rising, as under ALiBi, since they keep the wave wary.
//
// 1. The quick step is a copy of the whole one, with its rare conditions taken as false. So a row
//    gets the same bits from either, whatever its neighbours hold.
// 2. Waves may go different ways, so no other wave may have a part in the step.
// 3. The scores must stay in registers beside their weights.
#include "compiler/analysis/Floats.h"
#include "compiler/analysis/Registers.h"
#include "compiler/layout/Exchange.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"

#include <llvm/ADT/SetVector.h>

using namespace mlir;

namespace nereid {
namespace {

using Predicate = arith::CmpFPredicate;

/// Under this size of reference, rounding moves a weight by far less than the margin.
constexpr float kHugeReference = 0x1p16F, kMargin = 0.95F;
/// What a producer and the assembler take of a thread's registers.
constexpr unsigned kReserved = 24;

bool isRelabelling(Operation *op) {
  return isa_and_nonnull<tile::BroadcastOp, tile::ReshapeOp, tile::PermuteOp, wave::ConvertOp>(op);
}

Value pastRelabelling(Value value) {
  while (isRelabelling(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

bool staysInWave(Operation *op) {
  return (op->hasTrait<OpTrait::Elementwise>() || isRelabelling(op) ||
          isa<tile::ReduceOp, wave::PartialSumOp>(op)) &&
         isMemoryEffectFree(op) && op->getNumResults() == 1 &&
         wave::layoutAttrOf(op->getResult(0).getType()) && scratchBytes(op) == 0;
}

class Step {
public:
  explicit Step(arith::CmpFOp moves) : moves(moves), at(moves.getLoc(), moves.getOperation()) {
    auto isInside = [&](Value value) { return ops.contains(value.getDefiningOp()); };
    auto isEarly = [&](Value value) {
      Operation *source = value.getDefiningOp();
      return !end || !source || source->getBlock() != end->getBlock() ||
             source->isBeforeInBlock(end);
    };
    ops.insert(moves);
    for (Operation *op = moves->getNextNode(); op; op = op->getNextNode()) {
      if (llvm::none_of(collectOps<Operation *>(op),
                        [&](Operation *it) { return llvm::any_of(it->getOperands(), isInside); }))
        continue;
      if (staysInWave(op) &&
          llvm::all_of(op->getOperands(), [&](Value it) { return isInside(it) || isEarly(it); }))
        ops.insert(op);
      else if (!end)
        end = op;
    }
    for (Operation *op : ops) {
      if (op->hasAttr(tile::kLargestAttr) && !weights)
        weights = op->getResult(0);
      if (llvm::any_of(op->getUsers(), [&](Operation *user) { return !ops.contains(user); }))
        results.push_back(op->getResult(0));
    }
  }

  StringRef obstacle(tile::KernelOp kernel, const KernelContext &context) {
    if (!weights || !rise() || !staysInWave(moves) ||
        (Layout::of(weights.getType()).waveMask() &
         dimensionMask(tile::shapeOf(weights.getType()), 1)) != 0)
      return "several waves share a row";
    auto loop = cast<scf::ForOp>(moves->getParentOp());
    unsigned need = RegisterPressure(kernel, context.target()).within(loop) + wordsMadeEarly(loop);
    if (llvm::is_contained(results, weights) ||
        need + wordsPerThread(weights.getType()) / 2 + kReserved > context.registerLimit())
      return "the registers cannot hold the scores beside their weights";
    return {};
  }

  void speculate() {
    auto loop = cast<scf::ForOp>(moves->getParentOp());
    Value never = truth(at, false);
    never.getDefiningOp()->moveBefore(loop);
    loop = addCarried(loop, never);
    SmallVector<Type> types{at.getI1Type()};
    llvm::append_range(types, ValueRange(results).getTypes());

    at.setInsertionPoint(end);
    auto quick = scf::IfOp::create(at, types, never, /*withElseRegion=*/true);
    auto whole = scf::IfOp::create(at, types, quick.getResult(0), /*withElseRegion=*/true);
    at.setInsertionPointToEnd(quick.elseBlock());
    copyQuickly();
    at.setInsertionPointToEnd(quick.thenBlock());
    SmallVector<Value> nothing{never};
    for (Value result : results)
      nothing.push_back(
          splatAs(at, arith::ConstantOp::create(at, at.getZeroAttr(getElementTypeOrSelf(result))),
                  result.getType()));
    scf::YieldOp::create(at, nothing);

    at.setInsertionPoint(quick);
    Value skips = loop.getRegionIterArgs().back();
    doubts.push_back(isHuge(rise().getRhs()));
    for (Value doubt : doubts)
      hoist(doubt, quick);
    quick->setOperand(0, arith::OrIOp::create(at, skips, any(doubts)));

    for (auto [result, merged] : llvm::zip(results, whole.getResults().drop_front()))
      result.replaceUsesWithIf(merged,
                               [&](OpOperand &use) { return !ops.contains(use.getOwner()); });
    at.setInsertionPointToEnd(whole.thenBlock());
    // What passes unchanged must not count as a second tile.
    yield(never, llvm::map_to_vector(quick.getResults().drop_front(), [&](OpResult result) {
            Value given = quick.elseYield().getOperand(result.getResultNumber());
            return given.getParentBlock() == quick.elseBlock() ? result : given;
          }));
    for (Operation *op : ops)
      op->moveBefore(whole.elseBlock(), whole.elseBlock()->end());
    at.setInsertionPointToEnd(whole.elseBlock());
    yield(wouldHaveFailed(), results);
    Operation *terminator = loop.getBody()->getTerminator();
    terminator->setOperand(terminator->getNumOperands() - 1, whole.getResult(0));
    removeDeadOps(loop);
    sinkInto(whole);
  }

private:
  /// The step's maximum less the old reference.
  arith::SubFOp rise() { return moves.getLhs().getDefiningOp<arith::SubFOp>(); }

  static Value truth(ImplicitLocOpBuilder &at, bool value) {
    return arith::ConstantOp::create(at, at.getBoolAttr(value));
  }

  Value compare(Predicate predicate, Value tile, Value limit) {
    return arith::CmpFOp::create(at, predicate, tile, limit);
  }
  Value like(Value tile, double number) {
    OpBuilder before(moves->getParentOfType<scf::ForOp>());
    FloatAttr value = at.getF32FloatAttr(static_cast<float>(number));
    return splatAs(at, arith::ConstantOp::create(before, at.getLoc(), value), tile.getType());
  }
  Value isHuge(Value reference, Predicate predicate = Predicate::UGE) {
    return compare(predicate, tile::MathOp::create(at, reference.getType(), "abs", reference),
                   like(reference, kHugeReference));
  }

  /// One vote for each layout.
  Value any(ArrayRef<Value> conditions) {
    llvm::MapVector<Type, Value> joined;
    for (Value condition : conditions) {
      if (condition.getType() != moves.getType() &&
          indexBits(condition.getType()) == indexBits(moves.getType()))
        condition = reshapeTo(at, condition, tile::shapeOf(moves.getType()));
      Value &earlier = joined[condition.getType()];
      earlier = earlier ? arith::OrIOp::create(at, earlier, condition) : condition;
    }
    Value found = truth(at, false);
    for (Value condition : llvm::make_second_range(joined))
      found =
          at.createOrFold<arith::OrIOp>(wave::VoteOp::create(at, at.getI1Type(), condition), found);
    return found;
  }

  void yield(Value flag, ValueRange values) {
    SmallVector<Value> all{flag};
    llvm::append_range(all, values);
    scf::YieldOp::create(at, all);
  }

  /// Whether a thread's weights sum to too much to show that their row stays.
  Value areLarge(Value tested) {
    auto largest = weights.getDefiningOp()->getAttrOfType<FloatAttr>(tile::kLargestAttr);
    OpBuilder::InsertionGuard guard(at);
    at.setInsertionPointAfterValue(tested);
    Value sums = wave::PartialSumOp::create(at, partsAlong(tested.getType(), 1), tested, 1);
    return compare(Predicate::UGT, sums, like(sums, kMargin * largest.getValueAsDouble()));
  }

  /// Whether the quick step would have failed, leaving aside the rows that have only just started.
  Value wouldHaveFailed() {
    Value moved = arith::AndIOp::create(at, moves, isHuge(rise().getRhs(), Predicate::OLT));
    return any({moved, areLarge(weights)});
  }

  /// Rule 1. What it takes as false, and the weights will not show, goes to `doubts`.
  void copyQuickly() {
    IRMapping copies;
    DenseSet<Value> never{moves};
    for (Operation *op : ops) {
      auto operand = [&](unsigned number) {
        return copies.lookupOrDefault(op->getOperand(number));
      };
      auto isNever = [&] { return never.contains(pastRelabelling(op->getOperand(0))); };
      Value same;
      if (isa<arith::OrIOp>(op) && isNever()) {
        doubts.push_back(operand(1));
        never.insert(op->getResult(0));
      } else if (isa<arith::SelectOp>(op) && op->hasAttr(tile::kRareAttr) && !isNever()) {
        doubts.push_back(pastRelabelling(operand(0)));
        never.insert(pastRelabelling(op->getOperand(0)));
      }
      if (isa<arith::SelectOp>(op) && isNever())
        same = operand(2);
      else if (isa<arith::MulFOp>(op) && constantFloat(pastRelabelling(operand(1))) == 1)
        same = operand(0);
      if (!same) {
        at.clone(*op, copies);
        continue;
      }
      copies.map(op->getResult(0), same);
      // The op that is gone kept this product from fusing with a sum.
      if (auto product = pastRelabelling(same).getDefiningOp<arith::MulFOp>();
          product && product->getBlock() == at.getBlock())
        product->setAttr(tile::kRoundedAttr, at.getUnitAttr());
    }
    Value fails = any(areLarge(copies.lookup(weights)));
    yield(arith::XOrIOp::create(at, fails, truth(at, true)),
          llvm::map_to_vector(results, [&](Value result) { return copies.lookup(result); }));
  }

  /// Moves a value out of a branch, with all that it needs from there.
  static void hoist(Value value, Operation *branch) {
    Operation *op = value.getDefiningOp();
    if (!op || !branch->isProperAncestor(op))
      return;
    for (Value operand : op->getOperands())
      hoist(operand, branch);
    op->moveBefore(branch);
  }

  /// What only the whole step needs, which is above all the maximum, goes with it.
  static void sinkInto(scf::IfOp whole) {
    Region &arm = whole.getElseRegion();
    for (Operation *op = whole->getPrevNode(), *next; op; op = next) {
      next = op->getPrevNode();
      if (staysInWave(op) && llvm::all_of(op->getUsers(), [&](Operation *user) {
            return arm.isAncestor(user->getParentRegion());
          }))
        op->moveBefore(&arm.front().front());
    }
  }

  arith::CmpFOp moves;
  ImplicitLocOpBuilder at;
  llvm::SetVector<Operation *> ops; ///< Those that depend on whether a reference moves.
  Operation *end = nullptr;         ///< The first such op that cannot be part of the step.
  Value weights;
  SmallVector<Value> results, doubts;
};

} // namespace

void speculateSoftmax(tile::KernelOp kernel, KernelContext &context) {
  for (arith::CmpFOp moves : collectOps<arith::CmpFOp>(kernel)) {
    if (!moves->hasAttr(tile::kLagAttr) || !isa<scf::ForOp>(moves->getParentOp()) ||
        !wave::layoutAttrOf(moves.getType()))
      continue;
    Step step(moves);
    if (StringRef obstacle = step.obstacle(kernel, context); !obstacle.empty()) {
      context.missed(moves, "every step of the softmax takes its maximum: " + obstacle);
      continue;
    }
    context.applied(moves, "the softmax takes a maximum only where its weights come out large");
    step.speculate();
  }
}

} // namespace nereid
