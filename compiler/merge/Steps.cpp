// With 32 keys in a step, attention multiplies at half the matrix unit's rate, and spends the rest
// waiting at barriers. So a loop takes several steps at once. A product that depends on no earlier
// step is stacked, like those of merged programs, and its result is taken apart again. All else
// runs once for each step, in order, so every sum keeps its bits:
//
//     s0, s1 = split(q @ k[j : j + 64])
//     m, acc = absorb(m, acc, s0, v[j : j + 32])
//     m, acc = absorb(m, acc, s1, v[j + 32 : j + 64])
//
// The steps that are left over run in a copy of the loop as it was.
//
// 1. The loop only loads and computes, holds no other loop, and has a constant step.
// 2. In the product just one operand changes with the step, through the counter or through scalars
//    that grow by a fixed amount.
// 3. It pays where products are asynchronous, that operand's side is short, and shared memory has
//    room. A loop that starts where another ends is an edge of a few steps, and is left alone.
#include "compiler/merge/Steps.h"

#include "compiler/analysis/Affine.h"
#include "compiler/analysis/Memory.h"
#include "compiler/merge/Parts.h"
#include "compiler/merge/Stack.h"
#include "compiler/transforms/Rewriting.h"

using namespace mlir;

namespace nereid::merging {
namespace {

/// On an `scf.for`: what its number of steps is a multiple of.
constexpr StringLiteral kMultipleAttr = "merge.multiple";
/// From this side on, a warp group's product runs at its full rate.
constexpr int64_t kFullSide = 64;
/// The scores of more steps than this would take the registers of a second block.
constexpr unsigned kSteps = 2;
/// Three stages in each of two blocks.
constexpr unsigned kTilesInFlight = 6;

/// What each step adds to a carried scalar, if that never changes.
Value incrementOf(scf::ForOp loop, unsigned index) {
  Value old = loop.getRegionIterArg(index);
  auto sum = loop.getYieldedValues()[index].getDefiningOp<arith::AddIOp>();
  if (!sum || tile::isTile(old) || !llvm::is_contained(sum->getOperands(), old))
    return {};
  Value other = sum.getLhs() == old ? sum.getRhs() : sum.getLhs();
  return loop.isDefinedOutsideOfLoop(other) ? other : Value();
}

class Stepper {
public:
  explicit Stepper(scf::ForOp loop) : loop(loop) {
    changing.insert(loop.getInductionVar());
    for (auto [index, carried] : llvm::enumerate(loop.getRegionIterArgs()))
      (incrementOf(loop, index) ? changing : serial).insert(carried);
    for (Operation &op : loop.getBody()->without_terminator()) {
      auto isIn = [&](const DenseSet<Value> &set) {
        return llvm::any_of(op.getOperands(), [&](Value value) { return set.contains(value); });
      };
      if (isIn(serial) || op.getNumRegions() > 0)
        serial.insert_range(op.getResults());
      else if (isIn(changing))
        changing.insert_range(op.getResults());
    }
    for (tile::DotOp dot : loop.getOps<tile::DotOp>())
      if (changing.contains(dot) && !changing.contains(dot.getLhs()) &&
          changing.contains(dot.getRhs()))
        independent.push_back(dot);
  }

  unsigned paysFrom(const Target &target) {
    MemorySummary memory = MemorySummary::of(loop);
    auto endsAtStart = [&](scf::ForOp other) {
      return other->isBeforeInBlock(loop) && other.getUpperBound() == loop.getLowerBound();
    };
    if (!target.has(WarpGroups) || !hasEvenSteps(loop) || !memory.writers.empty() ||
        loop->hasAttr(tile::kRareAttr) || collectOps<LoopLikeOpInterface>(loop).size() > 1 ||
        llvm::any_of(loop->getBlock()->getOps<scf::ForOp>(), endsAtStart))
      return 1;
    uint64_t bytes = 0;
    for (tile::LoadOp load : collectOps<tile::LoadOp>(loop))
      bytes += tile::elementBytes(load.getType()) << indexBits(load.getType());
    if (kSteps * bytes * kTilesInFlight > target.sharedBytesPerUnit)
      return 1;
    int64_t side = 0;
    for (tile::DotOp dot : independent)
      side = std::max(side, dot.getType().getShape().back());
    return side == 0 || side >= kFullSide ? 1 : kSteps;
  }

  void take(unsigned count) {
    auto at = ImplicitLocOpBuilder::atBlockBegin(loop.getLoc(), loop.getBody());
    auto body = llvm::to_vector(llvm::make_pointer_range(loop.getBody()->without_terminator()));
    Operation *yield = loop.getBody()->getTerminator();
    DenseMap<Operation *, SmallVector<Value>> stacked = stackProducts(at, body, count);

    at.setInsertionPoint(yield);
    SmallVector<Value> carried(loop.getRegionIterArgs());
    int64_t step = constantValue(loop.getStep()).value_or(1);
    Type type = loop.getStep().getType();
    for (unsigned number = 0; number < count; ++number) {
      IRMapping mapping;
      mapping.map(loop.getInductionVar(),
                  at.createOrFold<arith::AddIOp>(
                      loop.getInductionVar(), constantInt(at, at.getLoc(), type, number * step)));
      mapping.map(loop.getRegionIterArgs(), carried);
      for (Operation *op : body) {
        if (auto found = stacked.find(op); found != stacked.end())
          mapping.map(op->getResult(0), found->second[number]);
        else
          at.clone(*op, mapping);
      }
      carried = llvm::map_to_vector(yield->getOperands(),
                                    [&](Value value) { return mapping.lookupOrDefault(value); });
    }
    yield->setOperands(carried);
    at.setInsertionPoint(loop);
    loop.setStep(constantInt(at, at.getLoc(), type, count * step));
  }

private:
  /// Gives each step's part of the products that it could stack.
  DenseMap<Operation *, SmallVector<Value>>
  stackProducts(ImplicitLocOpBuilder &at, ArrayRef<Operation *> body, unsigned count) {
    Group steps{
        count,
        UnrealizedConversionCastOp::create(at, at.getI32Type(), loop.getStep()).getResult(0)};
    IRMapping mapping;
    auto advance = [&](Value value, Value increment) {
      Value number = increment.getType().isInteger(64) ? toI64(at, steps.member) : steps.member;
      mapping.map(value, arith::AddIOp::create(at, value,
                                               at.createOrFold<arith::MulIOp>(number, increment)));
    };
    advance(loop.getInductionVar(), loop.getStep());
    for (auto [index, carried] : llvm::enumerate(loop.getRegionIterArgs()))
      if (Value increment = incrementOf(loop, index))
        advance(carried, increment);
    for (Operation *op : body)
      if (llvm::none_of(op->getResults(), [&](Value value) { return serial.contains(value); }))
        at.clone(*op, mapping);

    DenseMap<Operation *, SmallVector<Value>> parts;
    for (tile::DotOp dot : independent) {
      unsigned last = dot.getType().getRank() - 1;
      if (Value all = stackValue(loop->getParentOfType<tile::KernelOp>(), steps,
                                 mapping.lookup(Value(dot)), last))
        splitInto(parts[dot], at, all, last, (count - 1) * dot.getType().getDimSize(last));
    }
    return parts;
  }

  scf::ForOp loop;
  /// What follows from the step's number alone, and what needs the steps before.
  DenseSet<Value> changing, serial;
  SmallVector<tile::DotOp> independent;
};

} // namespace

unsigned stepsAtOnce(tile::KernelOp kernel, const Target &target) {
  unsigned most = 1;
  for (scf::ForOp loop : loopsOf(kernel))
    most = std::max(most, Stepper(loop).paysFrom(target));
  return most;
}

bool takeSteps(tile::KernelOp kernel, unsigned count, const Target &target) {
  SmallVector<scf::ForOp> loops = llvm::filter_to_vector(loopsOf(kernel), [&](scf::ForOp loop) {
    return count > 1 && Stepper(loop).paysFrom(target) > 1;
  });
  for (scf::ForOp loop : loops) {
    if (auto known = loop->getAttrOfType<IntegerAttr>(kMultipleAttr);
        !known || known.getInt() % count != 0) {
      ImplicitLocOpBuilder at(loop.getLoc(), loop.getOperation());
      IRMapping mapping;
      loop = splitOffSteps(loop,
                           countSteps(at, loop.getLowerBound(), loop.getUpperBound(),
                                      constantValue(loop.getStep()).value_or(1)),
                           loop.getUpperBound(), count, mapping);
    }
    Stepper(loop).take(count);
  }
  removeDeadOps(kernel);
  return !loops.empty();
}

bool hasEvenSteps(scf::ForOp loop) {
  int64_t step = constantValue(loop.getStep()).value_or(0);
  return step > 0 && llvm::isUInt<24>(step) &&
         tile::elementBytes(loop.getStep().getType()) >= sizeof(int32_t);
}

Value countSteps(ImplicitLocOpBuilder &at, Value from, Value to, int64_t step) {
  Value span = at.createOrFold<arith::SubIOp>(at.createOrFold<arith::MaxSIOp>(from, to), from);
  Value steps =
      at.createOrFold<arith::DivUIOp>(span, constantInt(at, at.getLoc(), span.getType(), step));
  return steps.getType().isInteger(64) ? steps
                                       : at.createOrFold<arith::ExtUIOp>(at.getI64Type(), steps);
}

scf::ForOp splitOffSteps(scf::ForOp loop, Value steps, Value end, unsigned multiple,
                         IRMapping &toCopy) {
  ImplicitLocOpBuilder at(loop.getLoc(), loop.getOperation());
  Type type = loop.getStep().getType();
  if (steps.getType() != type)
    steps = at.createOrFold<arith::TruncIOp>(type, steps);
  Value factor = constantInt(at, at.getLoc(), type, multiple);
  steps = at.createOrFold<arith::MulIOp>(at.createOrFold<arith::DivUIOp>(steps, factor), factor);
  Value middle = at.createOrFold<arith::AddIOp>(
      loop.getLowerBound(), at.createOrFold<arith::MulIOp>(steps, loop.getStep()));
  // This changes nothing, but shows the range.
  middle = at.createOrFold<arith::MaxSIOp>(at.createOrFold<arith::MinSIOp>(middle, end),
                                           loop.getLowerBound());
  auto front = cast<scf::ForOp>(at.clone(*loop, toCopy));
  front.setUpperBound(middle);
  front->setAttr(kMultipleAttr, at.getI64IntegerAttr(multiple));
  loop.setLowerBound(middle);
  loop.getInitArgsMutable().assign(front.getResults());
  loop->setAttr(tile::kStagesAttr, at.getI32IntegerAttr(1));
  return front;
}

} // namespace nereid::merging
