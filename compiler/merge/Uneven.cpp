// The group runs the loop of the member that goes furthest, with that member's masks, so it reads
// nothing that no program would. The first steps, in which all are live and no such mask hides
// anything, run in a copy of the loop that checks nothing. In the rest, a branch gives each member
// what it would have had alone:
//
// - Where its mask hides part of K, its own operand is zeroed there. Where it hides rows or columns
//   of the result, those take the accumulator's value.
// - Outside its own steps it keeps what it carries. For a product's accumulator that means a zero
//   operand and a factor of one, so that no second copy is held.
//
// That is exact unless an operand is infinite or NaN, since `0 * NaN` is not 0. Such a step leaves
// NaN in an accumulator, or is noticed in its branch. The group then runs the loop again, once for
// each member, with that member's own bounds and masks. It does so too if no member goes furthest
// in all respects, or if the members' steps leave a gap.
//
// 1. The loop only loads and computes, and holds no other loop.
// 2. Its ends, and the bound of each mask `index < bound`, are pure functions of the member's
// number
//    that do not change in the loop.
// 3. A product whose operand is zeroed adds to a carried value, so that a NaN stays in sight.
// 4. A product with hidden rows or columns leaves its accumulator whole, as some of fp8 do not.
// 5. If members start apart, each starts at a multiple of the step, and their masks agree.
#include "compiler/merge/Uneven.h"

#include "compiler/analysis/Affine.h"
#include "compiler/analysis/Growth.h"
#include "compiler/analysis/Memory.h"
#include "compiler/merge/Steps.h"
#include "compiler/merge/Varying.h"
#include "compiler/transforms/Rewriting.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>

#include <cfloat>

using namespace mlir;

namespace nereid::merging {
namespace {

using enum arith::CmpIPredicate;

/// One part of a shared load's mask.
struct Dispute {
  tile::LoadOp load;
  arith::CmpIOp compare; ///< It has one side longer than one.
  unsigned boundOperand;
  int dimension; ///< Of the load.

  Value bound() const { return splatSource(compare->getOperand(boundOperand)); }
};

/// Follows a dimension back through ops that only relabel or convert. It is -1 if it ends.
std::pair<Value, int> traceBack(Value value, int dimension) {
  while (Operation *op = value.getDefiningOp()) {
    std::optional<SmallVector<int>> sources = sourceDimensions(op);
    if (!sources && !passedThrough(op))
      break;
    dimension = sources && dimension >= 0 ? (*sources)[dimension] : dimension;
    value = op->getOperand(0);
  }
  return {value, dimension};
}

/// Whether a NaN in one value must reach another.
bool keepsNan(Value from, Value to) {
  llvm::SmallSetVector<Value, 8> sources;
  sources.insert(to);
  for (size_t next = 0; next < sources.size(); ++next) {
    Operation *op = sources[next].getDefiningOp();
    if (!op || op->getBlock() != from.getParentBlock())
      continue;
    if (auto dot = dyn_cast<tile::DotOp>(op))
      sources.insert(dot.getAccumulator());
    else if (isa<arith::AddFOp, arith::MulFOp, tile::FpCastOp>(op))
      sources.insert_range(op->getOperands());
  }
  return sources.contains(from);
}

Varying varyingFrom(tile::KernelOp kernel, ArrayRef<Value> seeds) {
  return {kernel, seeds, [](Operation *op, const Varying &soFar) { return soFar.isDisputed(op); }};
}

class UnevenLoop {
public:
  UnevenLoop(scf::ForOp loop, const Group &group, const Varying &varying, const Target &target)
      : loop(loop), group(group), varying(varying), target(target),
        at(loop.getLoc(), loop.getOperation()), start(loop.getLowerBound()),
        end(loop.getUpperBound()), startsApart(varying.contains(start)),
        endsApart(startsApart || varying.contains(end)) {}

  bool run(unsigned multiple) {
    for (tile::LoadOp load : loop.getOps<tile::LoadOp>())
      if (varying.isDisputed(load) && !addDisputes(load))
        return false;
    if (!endsApart && disputes.empty())
      return true;
    if (!MemorySummary::of(loop).writers.empty() || !isOwnFunction(end) ||
        collectOps<LoopLikeOpInterface>(loop).size() > 1)
      return false;
    if (startsApart && (!disputes.empty() || !isOwnFunction(start) || !startsInStep()))
      return false;
    for (OpResult result : loop->getResults())
      if (startsApart || !result.use_empty())
        kept.push_back(result.getResultNumber());
    findOwnLoads();
    IRMapping toExact;
    auto exact = cast<scf::ForOp>(at.clone(*loop, toExact));

    Value lead = chooseLead();
    if (!startsApart)
      splitOffCalmSteps(multiple);
    followMember(loop, IRMapping(), lead);
    if (startsApart)
      startWithTheFirst();
    at.setInsertionPointToStart(loop.getBody());
    if (endsApart) {
      isLive = arith::CmpIOp::create(at, slt, loop.getInductionVar(), end);
      if (startsApart)
        isLive = arith::AndIOp::create(
            at, isLive, arith::CmpIOp::create(at, sge, loop.getInductionVar(), start));
      for (tile::LoadOp load : ownLoads)
        maskOff(load, isLive);
    }
    for (tile::DotOp dot : llvm::to_vector(loop.getOps<tile::DotOp>()))
      if (!screen(dot))
        return false;
    freezeTheRest();
    repeatIfNeeded(exact, toExact);
    return true;
  }

private:
  Value number(int64_t value) { return constantInt(at, at.getLoc(), at.getI32Type(), value); }
  Value truth(bool value) { return constantInt(at, at.getLoc(), at.getI1Type(), value ? 1 : 0); }
  Value zeroLike(Type type) {
    return splatAs(at, arith::ConstantOp::create(at, at.getZeroAttr(getElementTypeOrSelf(type))),
                   type);
  }
  Value count() { return group.count ? group.count : number(group.size); }

  bool isOwnFunction(Value value, unsigned depth = 0) const {
    constexpr unsigned kMaxDepth = 16;
    Operation *op = value.getDefiningOp();
    return !varying.contains(value) ||
           (op && op->getNumRegions() == 0 && isMemoryEffectFree(op) && depth < kMaxDepth &&
            llvm::all_of(
                op->getOperands(),
                [&](Value operand) { return isOwnFunction(operand, depth + 1); }));
  }

  /// What a member keeps once it has ended is its own too, and may be part of an address.
  void findOwnLoads() {
    SmallVector<Value> seeds{group.member};
    for (unsigned index : kept)
      if (endsApart)
        seeds.push_back(loop.getRegionIterArg(index));
    Varying own = varyingFrom(loop->getParentOfType<tile::KernelOp>(), seeds);
    for (tile::LoadOp load : collectOps<tile::LoadOp>(loop))
      if (own.contains(load))
        ownLoads.push_back(load);
  }

  bool addDisputes(tile::LoadOp load) {
    ArrayRef<int64_t> shape = tile::shapeOf(load.getType());
    SmallVector<Value> parts = affine.conjuncts(load.getMask());
    // The parts may be new values.
    Varying now = varyingFrom(loop->getParentOfType<tile::KernelOp>(), group.member);
    for (Value part : parts) {
      if (!now.contains(part))
        continue;
      auto compare = traceBack(part, -1).first.getDefiningOp<arith::CmpIOp>();
      if (!compare || !llvm::is_contained({slt, sle, sgt, sge}, compare.getPredicate()))
        return false;
      Dispute found{load, compare, llvm::is_contained({slt, sle}, compare.getPredicate()), -1};
      for (auto [dimension, side] : llvm::enumerate(shape))
        if (traceBack(part, static_cast<int>(dimension)).second >= 0 &&
            side == int64_t{1} << indexBits(compare.getType()))
          found.dimension = static_cast<int>(dimension);
      if (found.dimension < 0 || varying.contains(compare->getOperand(1 - found.boundOperand)) ||
          !found.bound() || !loop.isDefinedOutsideOfLoop(found.bound()) ||
          !isOwnFunction(found.bound()))
        return false;
      disputes.push_back(found);
    }
    return true;
  }

  /// The first member or the last. It also finds each bound's least value.
  Value chooseLead() {
    if (endsApart)
      least[end];
    for (const Dispute &dispute : disputes)
      least[dispute.bound()];
    Value last = arith::SubIOp::create(at, count(), number(1)), rises = truth(false);
    SmallVector<SmallVector<Value>> all;
    for (auto &[bound, lowest] : least) {
      SmallVector<Value> &values = all.emplace_back();
      for (unsigned member = 0; member < group.size; ++member) {
        values.push_back(
            group.valueAt(at, bound, arith::MinSIOp::create(at, number(member), last)));
        lowest = lowest ? arith::MinSIOp::create(at, lowest, values.back()) : values.back();
      }
      rises = arith::OrIOp::create(at, rises,
                                   arith::CmpIOp::create(at, sgt, values.back(), values.front()));
    }
    hasNoLead = differ = truth(false);
    for (auto [entry, values] : llvm::zip(least, all)) {
      Value most = arith::SelectOp::create(at, rises, values.back(), values.front());
      differ = arith::OrIOp::create(at, differ, arith::CmpIOp::create(at, ne, most, entry.second));
      for (Value value : values)
        hasNoLead =
            arith::OrIOp::create(at, hasNoLead, arith::CmpIOp::create(at, sgt, value, most));
    }
    return arith::SelectOp::create(at, rises, last, number(0));
  }

  bool startsInStep() {
    return hasEvenSteps(loop) &&
           affine.strides.of(start).divisor % constantValue(loop.getStep()).value_or(1) == 0;
  }

  /// Where the members' steps leave a gap, the loop does not run at all.
  void startWithTheFirst() {
    Value last = arith::SubIOp::create(at, count(), number(1)), hasGap = truth(false);
    auto add = [&](Value &any, arith::CmpIPredicate predicate, Value lhs, Value rhs) {
      any = arith::OrIOp::create(at, any, arith::CmpIOp::create(at, predicate, lhs, rhs));
    };
    Value earliest, from, to;
    for (unsigned member = 0; member < group.size; ++member) {
      Value place = arith::MinSIOp::create(at, number(member), last);
      Value ownFrom = group.valueAt(at, start, place), ownTo = group.valueAt(at, end, place);
      add(hasGap, sgt, ownFrom, ownTo);
      if (member > 0) {
        add(hasGap, sgt, ownFrom, to);
        add(hasGap, sgt, from, ownTo);
      }
      from = ownFrom, to = ownTo;
      earliest = earliest ? arith::MinSIOp::create(at, earliest, from) : from;
      latestStart = latestStart ? arith::MaxSIOp::create(at, latestStart, from) : from;
    }
    add(differ, ne, earliest, latestStart);
    hasNoLead = arith::OrIOp::create(at, hasNoLead, hasGap);
    loop.setLowerBound(earliest);
    loop.setUpperBound(arith::SelectOp::create(at, hasGap, earliest, loop.getUpperBound()));
  }

  void splitOffCalmSteps(unsigned multiple) {
    if (!hasEvenSteps(loop))
      return;
    Value soonest = endsApart ? least[end] : end;
    Value steps =
        countSteps(at, loop.getLowerBound(), soonest, constantValue(loop.getStep()).value_or(1));
    for (Dispute dispute : disputes) {
      std::optional<Limit> limit = affine.limitOf(dispute.compare);
      int64_t growth = limit && !limit->isLower ? growthOf(limit->first, loop).value_or(0) : 0;
      if (!limit || growth < int64_t{1} << indexBits(dispute.compare->getResult(0).getType()) ||
          llvm::any_of(
              affine.mayWrap(limit->index),
              [&](Value part) { return getElementTypeOrSelf(part) != dispute.bound().getType(); }))
        return;
      steps = arith::MinUIOp::create(
          at, steps,
          countSteps(at, initialValue(at, limit->first, loop), least[dispute.bound()], growth));
    }
    IRMapping toCalm;
    splitOffSteps(loop, steps, soonest, multiple, toCalm);
    for (Dispute dispute : disputes) {
      Value mask = toCalm.lookup(Value(dispute.compare));
      OpBuilder builder(mask.getDefiningOp());
      mask.replaceAllUsesWith(
          splatAs(builder, constantInt(builder, mask.getLoc(), at.getI1Type(), 1), mask.getType()));
    }
  }

  /// Gives the loop, or a copy of it, the ends and the shared masks of one member.
  void followMember(scf::ForOp copy, const IRMapping &mapping, Value member) {
    OpBuilder builder(copy);
    if (startsApart)
      copy.setLowerBound(group.valueAt(builder, start, member));
    copy.setUpperBound(group.valueAt(builder, end, member));
    for (Dispute dispute : disputes) {
      auto load = mapping.lookupOrDefault(Value(dispute.load)).getDefiningOp<tile::LoadOp>();
      builder.setInsertionPoint(load);
      load.getMaskMutable().assign(group.valueAt(builder, load.getMask(), member));
    }
  }

  /// The parts of a mask that hide positions along one dimension of a product's operand.
  SmallVector<Dispute> disputesOf(Value operand, unsigned dimension) const {
    auto [source, own] = traceBack(operand, static_cast<int>(dimension));
    SmallVector<Dispute> found;
    for (Dispute dispute : disputes)
      if (dispute.load.getResult() == source && dispute.dimension == own)
        found.push_back(dispute);
    return found;
  }

  /// The carried value that a product adds to, at most after scaling it, and nothing else does.
  std::optional<unsigned> accumulated(tile::DotOp dot) {
    Value sum = dot.getAccumulator();
    auto scaled = sum.getDefiningOp<arith::MulFOp>();
    for (unsigned index : kept) {
      Value old = loop.getRegionIterArg(index);
      if (loop.getYieldedValues()[index] == dot &&
          (sum == old || (scaled && scaled->hasOneUse() && scaled.getLhs() != scaled.getRhs() &&
                          llvm::is_contained(scaled->getOperands(), old))))
        return index;
    }
    return std::nullopt;
  }

  /// Whether even a product of zeros changes its accumulator.
  bool cutsAccumulator(tile::DotOp dot) const {
    return target.has(ShortFp8Sums) && isa<FloatType>(getElementTypeOrSelf(dot.getLhs())) &&
           tile::elementBytes(dot.getLhs().getType()) == 1 && !isZeroFill(dot.getAccumulator());
  }

  bool screen(tile::DotOp dot) {
    std::array<Value, 2> operands{dot.getLhs(), dot.getRhs()};
    unsigned shared = varying.contains(operands[1]) && disputesOf(operands[1], 0).empty() &&
                              disputesOf(operands[1], 1).empty()
                          ? 0
                          : 1;
    unsigned own = 1 - shared;
    if (!disputesOf(operands[own], 0).empty() || !disputesOf(operands[own], 1).empty())
      return false;
    SmallVector<Dispute> deep = disputesOf(operands[shared], own);
    SmallVector<Dispute> wide = disputesOf(operands[shared], shared);
    if (!wide.empty() && cutsAccumulator(dot))
      return false;
    std::optional<unsigned> index =
        endsApart && wide.empty() && !cutsAccumulator(dot) ? accumulated(dot) : std::nullopt;
    if (index || !deep.empty()) {
      at.setInsertionPoint(dot);
      dot->setOperand(own, keep(operands[own], shared, deep, index.has_value(), Value()));
      if (isa<FloatType>(getElementTypeOrSelf(dot.getType())) && !watch(dot, shared))
        return false;
    }
    if (index)
      freezeScale(dot, *index);
    if (!wide.empty()) {
      // The yield's operands move when the loop carries more.
      SmallVector<std::pair<Operation *, unsigned>> uses;
      for (OpOperand &use : dot->getUses())
        uses.emplace_back(use.getOwner(), use.getOperandNumber());
      at.setInsertionPointAfter(dot);
      Value screened = keep(dot, shared, wide, false, dot.getAccumulator());
      for (auto [user, operand] : uses)
        user->setOperand(operand, screened);
    }
    return true;
  }

  /// Replaces the positions of a matrix that a member's masks hide, and with `whileLive` all of it
  /// once the member has ended, by `other` or else by zero.
  Value keep(Value matrix, unsigned dimension, ArrayRef<Dispute> parts, bool whileLive,
             Value other) {
    auto type = cast<RankedTensorType>(matrix.getType());
    Value agree = whileLive ? arith::CmpIOp::create(at, slt, loop.getInductionVar(), least[end])
                            : truth(true);
    if (whileLive && startsApart)
      agree = arith::AndIOp::create(
          at, agree, arith::CmpIOp::create(at, sge, loop.getInductionVar(), latestStart));
    Value shown = splatAs(at, whileLive ? isLive : truth(true), type.clone(at.getI1Type()));
    SmallVector<int64_t> line{1, 1};
    line[dimension] = type.getDimSize(dimension);
    for (Dispute part : parts) {
      Operation *strictest = at.clone(*part.compare);
      OpBuilder before(strictest);
      strictest->setOperand(part.boundOperand,
                            splatAs(before, least[part.bound()], part.compare.getLhs().getType()));
      Value isWhole = affine.allEqual(strictest->getResult(0), true, at);
      agree = arith::AndIOp::create(at, agree, isWhole ? isWhole : truth(false));
      shown = arith::AndIOp::create(
          at, shown,
          tile::BroadcastOp::create(at, shown.getType(), reshapeTo(at, part.compare, line)));
    }
    // Members whose bounds are all equal never repeat the loop, so no NaN may be hidden from them.
    if (!parts.empty())
      agree = arith::OrIOp::create(at, agree, arith::XOrIOp::create(at, differ, truth(true)));
    SmallVector<Value> usual{matrix};
    if (!parts.empty() && isa<FloatType>(type.getElementType()))
      usual.push_back(carryFlags(type.getDimSize(1 - dimension)));
    auto branch = scf::IfOp::create(at, ValueRange(usual).getTypes(), agree, true);
    OpBuilder::InsertionGuard guard(at);
    at.setInsertionPointToStart(branch.thenBlock());
    scf::YieldOp::create(at, usual);
    at.setInsertionPointToStart(branch.elseBlock());
    SmallVector<Value> rare{
        arith::SelectOp::create(at, shown, matrix, other ? other : zeroLike(type))};
    if (usual.size() > 1) {
      rare.push_back(arith::OrIOp::create(at, usual[1], findOdd(matrix, dimension, true)));
      Operation *yield = loop.getBody()->getTerminator();
      yield->setOperand(yield->getNumOperands() - 1, branch.getResult(1));
    }
    scf::YieldOp::create(at, rare);
    return branch.getResult(0);
  }

  Value carryFlags(int64_t count) {
    OpBuilder::InsertionGuard guard(at);
    at.setInsertionPoint(loop);
    flags.push_back(loop.getNumResults());
    loop = addCarried(loop, zeroLike(RankedTensorType::get(count, at.getI32Type())));
    return loop.getRegionIterArgs().back();
  }

  tile::ReduceOp reduceOr(Value bits, unsigned axis) {
    SmallVector<int64_t> shape(tile::shapeOf(bits.getType()));
    shape.erase(shape.begin() + axis);
    Type i32 = at.getI32Type();
    auto reduce = tile::ReduceOp::create(
        at, shape.empty() ? i32 : RankedTensorType::get(shape, i32), bits, axis);
    OpBuilder::InsertionGuard guard(at);
    Block *body = at.createBlock(&reduce.getCombiner(), {}, {i32, i32}, {at.getLoc(), at.getLoc()});
    tile::YieldOp::create(
        at, Value(arith::OrIOp::create(at, body->getArgument(0), body->getArgument(1))));
    return reduce;
  }

  /// For each line of a matrix, whether it has a NaN, or with `orInfinite` anything not finite.
  Value findOdd(Value matrix, unsigned axis, bool orInfinite) {
    Type floats = tile::withElement(matrix.getType(), at.getF32Type());
    Value wide = tile::FpCastOp::create(at, floats, matrix);
    Value isOdd =
        orInfinite
            ? arith::CmpFOp::create(
                  at, arith::CmpFPredicate::UGT, tile::MathOp::create(at, floats, "abs", wide),
                  splatAs(at, arith::ConstantOp::create(at, at.getF32FloatAttr(FLT_MAX)), floats))
            : arith::CmpFOp::create(at, arith::CmpFPredicate::UNO, wide, wide);
    return reduceOr(arith::ExtUIOp::create(at, tile::withElement(floats, at.getI32Type()), isOdd),
                    axis)
        .getResult(0);
  }

  bool watch(tile::DotOp dot, unsigned axis) {
    for (unsigned index : kept) {
      Value next = loop.getYieldedValues()[index];
      if (keepsNan(dot, next) && keepsNan(loop.getRegionIterArg(index), next)) {
        watched[index] = axis;
        return true;
      }
    }
    return false;
  }

  void freezeScale(tile::DotOp dot, unsigned index) {
    frozen.push_back(index);
    auto scaled = dot.getAccumulator().getDefiningOp<arith::MulFOp>();
    if (!scaled)
      return;
    OpOperand &use = scaled->getOpOperand(scaled.getLhs() == loop.getRegionIterArg(index) ? 1 : 0);
    auto broadcast = use.get().getDefiningOp<tile::BroadcastOp>();
    Value factor = broadcast ? broadcast.getSource() : use.get();
    at.setInsertionPoint(scaled);
    Value one = arith::ConstantOp::create(at, at.getFloatAttr(getElementTypeOrSelf(factor), 1));
    factor = arith::SelectOp::create(at, isLive, factor, splatAs(at, one, factor.getType()));
    use.set(broadcast ? tile::BroadcastOp::create(at, broadcast.getType(), factor) : factor);
  }

  void freezeTheRest() {
    Operation *yield = loop.getBody()->getTerminator();
    at.setInsertionPoint(yield);
    for (unsigned index : kept)
      if (endsApart && !llvm::is_contained(frozen, index))
        yield->setOperand(index, arith::SelectOp::create(at, isLive, yield->getOperand(index),
                                                         loop.getRegionIterArg(index)));
  }

  Value needsRepeating() {
    llvm::MapVector<Type, Value> lines;
    auto add = [&](Value odd) {
      Value &all = lines[odd.getType()];
      all = all ? arith::OrIOp::create(at, all, odd) : odd;
    };
    for (unsigned index : flags)
      add(loop.getResult(index));
    for (auto [index, axis] : watched)
      add(findOdd(loop.getResult(index), axis, false));
    Value exists = arith::CmpIOp::create(at, slt, group.member, count()), any = number(0);
    for (auto [type, odd] : lines) {
      tile::ReduceOp all = reduceOr(arith::SelectOp::create(at, exists, odd, zeroLike(type)), 0);
      all->setAttr(kAcrossAttr, at.getUnitAttr());
      any = arith::OrIOp::create(at, any, all.getResult(0));
    }
    return arith::OrIOp::create(
        at, hasNoLead,
        arith::AndIOp::create(at, differ, arith::CmpIOp::create(at, ne, any, number(0))));
  }

  void repeatIfNeeded(scf::ForOp exact, const IRMapping &toExact) {
    SmallVector<Value> results;
    SmallVector<SmallVector<OpOperand *>> uses;
    for (unsigned index : kept)
      uses.emplace_back(
          llvm::make_pointer_range(results.emplace_back(loop.getResult(index)).getUses()));
    at.setInsertionPointAfter(loop);
    auto branch = scf::IfOp::create(at, ValueRange(results).getTypes(), needsRepeating(), true);
    for (auto [own, result] : llvm::zip(uses, branch.getResults()))
      for (OpOperand *use : own)
        use->set(result);
    at.setInsertionPointToStart(branch.elseBlock());
    scf::YieldOp::create(at, results);

    at.setInsertionPointToStart(branch.thenBlock());
    // A member's part of these is still at its start when its turn comes.
    auto inits =
        llvm::map_to_vector(kept, [&](unsigned index) { return exact.getInitArgs()[index]; });
    auto turns = scf::ForOp::create(at, number(0), count(), number(1), inits);
    for (auto [index, state] : llvm::zip(kept, turns.getRegionIterArgs()))
      exact.getInitArgsMutable()[index].set(state);
    scf::YieldOp::create(at, turns.getResults());
    at.setInsertionPointToStart(turns.getBody());
    Value hasTurn = arith::CmpIOp::create(at, eq, group.member, turns.getInductionVar());
    exact->moveBefore(turns.getBody(), turns.getBody()->end());
    exact->setAttr(tile::kRareAttr, at.getUnitAttr());
    followMember(exact, toExact, turns.getInductionVar());
    for (tile::LoadOp load : ownLoads)
      maskOff(toExact.lookup(Value(load)).getDefiningOp<tile::LoadOp>(), hasTurn);
    at.setInsertionPointToEnd(turns.getBody());
    for (auto [result, index, old] : llvm::zip(results, kept, turns.getRegionIterArgs()))
      result = arith::SelectOp::create(at, hasTurn, exact.getResult(index), old);
    scf::YieldOp::create(at, results);
  }

  scf::ForOp loop;
  const Group &group;
  const Varying &varying;
  const Target &target;
  ImplicitLocOpBuilder at;
  AffineAnalysis affine;
  Value start, end;
  bool startsApart, endsApart; ///< The second is for either end.
  SmallVector<Dispute> disputes;
  SmallVector<tile::LoadOp> ownLoads;
  llvm::MapVector<Value, Value> least;
  Value isLive, latestStart, differ, hasNoLead;
  /// Of the carried values: those that are used later, and those that a product freezes.
  SmallVector<unsigned> kept, frozen;
  SmallVector<unsigned> flags;
  llvm::MapVector<unsigned, unsigned> watched; ///< Accumulators, with the axis that members share.
};

} // namespace

Operation *evenOutLoops(tile::KernelOp kernel, const Group &group, unsigned multiple,
                        const Target &target) {
  // An outer loop comes later, and is still the same op by then.
  for (scf::ForOp loop : loopsOf(kernel)) {
    Varying varying = varyingFrom(kernel, group.member);
    Operation *first = &loop.getBody()->front();
    if (!UnevenLoop(loop, group, varying, target).run(multiple))
      return first->getParentOp();
  }
  return nullptr;
}

} // namespace nereid::merging
