// Programs can be merged along an axis if
// 1. they do not communicate: no barrier, volatile load or atomic that orders or whose result is
//    used; and none prints or asserts, since the log names programs by their blocks;
// 2. in no product both operands vary, and in some loop's product one does while the other is
//    loaded there; and
// 3. that product is small: the side that would stack is at most 32, or it is 64 x 128 or 128 x 64.
//    One of 64 x 64 is merged both ways or not at all.
//
// Three kinds of scalar are taken to be keys, so that what follows from them is shared: the
// quotient and the remainder of a position, the result of a search, and the condition of a branch.
// Each must be computable before the kernel's first store, from memory that it does not write.
#include "compiler/merge/Partners.h"

#include "compiler/analysis/Affine.h"
#include "compiler/analysis/Memory.h"
#include "compiler/analysis/Ranges.h"
#include "compiler/merge/Varying.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/Waves.h"

#include <llvm/ADT/SetVector.h>

using namespace mlir;

namespace nereid::merging {
namespace {

constexpr unsigned kMostMembers = 8, kFewSteps = 8;
constexpr int64_t kSmallSide = 32, kMediumSide = 64, kLargeSide = 128;
constexpr int64_t kLongestStep = 1024;
constexpr unsigned kMaxDepth = 12;

/// The ops that some values are computed by. One with regions counts as a whole.
llvm::SetVector<Operation *> sliceOf(ArrayRef<Value> values) {
  llvm::SetVector<Operation *> ops;
  auto add = [&](Value value, Operation *within) {
    Operation *op =
        value.getDefiningOp() ? value.getDefiningOp() : value.getParentBlock()->getParentOp();
    if (!isa<tile::KernelOp>(op) && !(within && within->isAncestor(op)))
      ops.insert(op);
  };
  for (Value value : values)
    add(value, nullptr);
  for (size_t next = 0; next < ops.size(); ++next) {
    Operation *outer = ops[next];
    outer->walk([&](Operation *op) {
      for (Value operand : op->getOperands())
        add(operand, outer);
    });
  }
  return ops;
}

bool isQuotient(Operation *op) { return isa<arith::DivSIOp, arith::DivUIOp>(op); }
bool isDivision(Operation *op) { return isQuotient(op) || isa<arith::RemSIOp, arith::RemUIOp>(op); }

/// What a divisor usually is, if the source shows that: `min(rest, GROUP)` is mostly `GROUP`.
std::optional<int64_t> usualValue(Value value) {
  auto least = value.getDefiningOp<arith::MinSIOp>();
  return constantValue(least ? least.getRhs() : value);
}

class Search {
public:
  Search(tile::KernelOp kernel, unsigned axis, int64_t stride, const MemorySummary &memory)
      : found{kernel, axis, stride, kMostMembers}, memory(memory) {}

  /// Otherwise `obstacle` says why not, if the programs along this axis do share something.
  std::optional<Partners> run() {
    SmallVector<Value> ids;
    for (tile::ProgramIdOp id : collectOps<tile::ProgramIdOp>(found.kernel))
      if (id.getAxis() == found.axis)
        steps[ids.emplace_back(id)] = found.stride;
    Varying varying(found.kernel, ids,
                    [&](Operation *op, const Varying &soFar) { return stopsAt(op, soFar); });
    bool pays = false, shares = false;
    int64_t longest = kLargeSide;
    SmallVector<tile::DotOp> dots = collectOps<tile::DotOp>(found.kernel);
    for (tile::DotOp dot : dots) {
      bool byColumns = varying.contains(dot.getRhs());
      if ((byColumns && varying.contains(dot.getLhs())) || dot.getType().getRank() != 2)
        return std::nullopt;
      if (!byColumns && !varying.contains(dot.getLhs()))
        continue;
      int64_t side = dot.getType().getDimSize(byColumns ? 1 : 0);
      found.side = std::max(found.side, side);
      if (!isStreamedIn(dot, byColumns ? dot.getLhs() : dot.getRhs()))
        continue;
      shares = true;
      found.isLong |= !fewIterations(dot->getParentOfType<scf::ForOp>(), kFewSteps);
      int64_t other = dot.getType().getDimSize(byColumns ? 0 : 1);
      pays |= side <= kSmallSide || (side == kMediumSide && other >= kLargeSide);
      if (dots.size() == 1 && other == kMediumSide && side >= kMediumSide) {
        pays = true;
        found.paysAlone = side == kLargeSide;
        longest = 2 * side;
      }
      found.isGathered |= isGathered(dot, byColumns ? dot.getLhs() : dot.getRhs());
    }
    if (!shares)
      return std::nullopt;
    found.mostMembers = std::min<int64_t>(found.mostMembers, longest / found.side);
    if (!pays || found.mostMembers < 2)
      return decline("the tiles are large enough");
    for (scf::IfOp branch : collectOps<scf::IfOp>(found.kernel)) {
      if (!varying.contains(branch.getCondition()))
        continue;
      if (!isKnownAtStart(branch.getCondition()))
        return decline("programs may part ways at a branch that is only decided as they run");
      addKey(branch.getCondition(), 0);
    }
    return found;
  }

  StringRef obstacle;

private:
  std::nullopt_t decline(StringRef reason) {
    obstacle = reason;
    return std::nullopt;
  }

  static bool isStreamedIn(tile::DotOp dot, Value operand) {
    auto loop = dot->getParentOfType<scf::ForOp>();
    return loop &&
           llvm::any_of(
               sliceOf(operand),
               [&](Operation *op) { return isa<tile::LoadOp>(op) && loop->isAncestor(op); }) &&
           !loop.isDefinedOutsideOfLoop(operand);
  }

  static bool isGathered(tile::DotOp dot, Value operand) {
    return llvm::any_of(sliceOf(operand), [&](Operation *op) {
      auto load = dyn_cast<tile::LoadOp>(op);
      return load && dot->getParentOp()->isAncestor(load) &&
             llvm::any_of(sliceOf(load.getPointer()), [&](Operation *inner) {
               return isa<tile::LoadOp>(inner) && inner->getBlock() == load->getBlock();
             });
    });
  }

  bool isKnownAtStart(Value value) const {
    Block *body = tile::KernelOp(found.kernel).getBody();
    return llvm::all_of(sliceOf(value), [&](Operation *op) {
      auto holdsTile = [](Operation *inner) {
        return llvm::any_of(inner->getResults(), tile::isTile) ? WalkResult::interrupt()
                                                               : WalkResult::advance();
      };
      // A value within a loop that it depends on changes from step to step.
      if (op->isAncestor(value.getParentBlock()->getParentOp()) ||
          op->walk(holdsTile).wasInterrupted())
        return false;
      if (op->getBlock() != body)
        return op->getNumRegions() == 0 && isPure(op);
      MemorySummary own = MemorySummary::of(op);
      return own.writes == 0 && (own.reads & memory.writes) == 0 &&
             llvm::all_of(memory.writers, [&](Operation *writer) {
               return own.reads == 0 || op->isBeforeInBlock(body->findAncestorOpInBlock(*writer));
             });
    });
  }

  /// By how much a scalar grows from one member to the next, if that is a constant.
  std::optional<int64_t> stepOf(Value value, const Varying &varying, unsigned depth = 0) const {
    if (!varying.contains(value))
      return 0;
    if (auto known = steps.find(value); known != steps.end())
      return known->second;
    Operation *op = value.getDefiningOp();
    if (!isa_and_nonnull<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::ExtSIOp>(op) ||
        depth == kMaxDepth)
      return std::nullopt;
    std::optional<int64_t> lhs = stepOf(op->getOperand(0), varying, depth + 1);
    if (isa<arith::MulIOp>(op)) {
      int64_t factor = constantValue(op->getOperand(1)).value_or(0);
      return lhs && factor > 0 && factor <= kMostMembers ? std::optional(*lhs * factor)
                                                         : std::nullopt;
    }
    std::optional<int64_t> rhs =
        isa<arith::ExtSIOp>(op) ? 0 : stepOf(op->getOperand(1), varying, depth + 1);
    if (!lhs || !rhs)
      return std::nullopt;
    return isa<arith::SubIOp>(op) ? *lhs - *rhs : *lhs + *rhs;
  }

  void addKey(Value value, int64_t step) {
    if (steps.try_emplace(value, step).second)
      found.keys.push_back({value, step});
  }

  bool stopsAt(Operation *op, const Varying &varying) {
    if (isa<LoopLikeOpInterface>(op) && op->getNumResults() > 0 &&
        llvm::all_of(op->getResultTypes(), llvm::IsaPred<IntegerType>) &&
        isKnownAtStart(op->getResult(0))) {
      for (Value result : op->getResults())
        if (!result.use_empty())
          addKey(result, 0);
      return true;
    }
    int64_t step = isDivision(op) ? stepOf(op->getOperand(0), varying).value_or(0) : 0;
    if (step <= 0 || step > kLongestStep || !llvm::isPowerOf2_64(step) ||
        varying.contains(op->getOperand(1)) || !isKnownAtStart(op->getResult(0)))
      return varying.isDisputed(op);
    std::optional<int64_t> usual = usualValue(op->getOperand(1));
    int64_t divisor = usual.value_or(kMostMembers * step);
    if (divisor <= 0 || (divisor != step && divisor % (2 * step) != 0))
      return false;
    if (divisor != step) {
      found.mostMembers = std::min<int64_t>(found.mostMembers, (divisor & -divisor) / step);
      found.period = usual.value_or(0) / step;
    }
    // A divisor of one step makes the quotient count. A longer one leaves that to the remainder.
    int64_t own = isQuotient(op) ? (divisor == step ? 1 : 0) : (divisor == step ? 0 : step);
    addKey(op->getResult(0), own);
    return own == 0;
  }

  Partners found;
  const MemorySummary &memory;
  DenseMap<Value, int64_t> steps;
};

/// Collects the host's conditions for scalars to be multiples of a power of two.
struct Multiples {
  /// For a scalar that the members share.
  bool require(Value value, int64_t factor, unsigned depth = 0) {
    using Op = PlanBuilder::Op;
    if (std::cmp_greater_equal(strides.of(value).divisor, factor))
      return true;
    if (std::optional<PlanBuilder::Step> step = plan.hostValue(value)) {
      PlanBuilder::Step rest = plan.apply(Op::Rem, *step, plan.constant(factor));
      conditions.push_back(
          plan.apply(Op::LessEqual, plan.apply(Op::Mul, rest, rest), plan.constant(0)));
      return true;
    }
    Operation *op = value.getDefiningOp();
    auto holds = [&](Value operand) { return require(operand, factor, depth + 1); };
    if (!op || depth == kMaxDepth)
      return false;
    if (isa<arith::MulIOp>(op))
      return llvm::any_of(op->getOperands(), holds);
    return isa<arith::AddIOp, arith::SubIOp, arith::MinSIOp, arith::MaxSIOp, arith::ExtSIOp>(op) &&
           llvm::all_of(op->getOperands(), holds);
  }

  /// For one that counts: the leader's must be less than a step above a multiple of `size` steps.
  /// Gives the step, or 0 if that cannot be required.
  int64_t requireAligned(Value value, unsigned depth = 0) {
    if (auto id = value.getDefiningOp<tile::ProgramIdOp>())
      return id.getAxis() == partners.axis ? partners.stride : 0;
    for (const Key &key : partners.keys)
      if (key.value == value)
        return key.step;
    Operation *op = value.getDefiningOp();
    if (!isa_and_nonnull<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::ExtSIOp>(op) ||
        depth == kMaxDepth)
      return 0;
    int64_t step = requireAligned(op->getOperand(0), depth + 1);
    if (isa<arith::ExtSIOp>(op))
      return step;
    Value other = op->getOperand(1);
    if (isa<arith::MulIOp>(op))
      return step * std::max<int64_t>(constantValue(other).value_or(0), 0);
    if (step == 0 && isa<arith::AddIOp>(op))
      step = requireAligned(std::exchange(other, op->getOperand(0)), depth + 1);
    return llvm::isPowerOf2_64(step) && require(other, step * size) ? step : 0;
  }

  const Partners &partners;
  unsigned size;
  PlanBuilder &plan;
  StrideAnalysis strides;
  SmallVector<PlanBuilder::Step> conditions;
};

} // namespace

std::optional<Partners> Partners::find(tile::KernelOp kernel, KernelContext &context) {
  if (llvm::none_of(collectOps<tile::DotOp>(kernel),
                    [](tile::DotOp dot) { return dot->getParentOfType<scf::ForOp>(); })) {
    context.missed(kernel, "not merged: no loop has a product");
    return std::nullopt;
  }
  MemorySummary memory = MemorySummary::of(kernel);
  StringRef obstacle = "neighbouring programs share no operand of a product";
  std::optional<Partners> best;
  if (memory.waits || memory.signals || context.options.overlapsLaunches() ||
      containsOp<tile::AdmitLaunchOp>(kernel)) {
    obstacle = "programs may communicate";
  } else if (containsOp<tile::PrintOp, tile::AssertOp>(kernel)) {
    obstacle = "the kernel prints or asserts";
  } else if (llvm::any_of(collectOps<tile::DotOp>(kernel),
                          [](tile::DotOp dot) { return dot.isScaled(); })) {
    obstacle = "a product runs on a scaled instruction";
  } else if (!areWavesOpen(kernel, context)) {
    obstacle = "its options or its assembly fix the waves";
  } else {
    for (unsigned axis = 0; axis < 3; ++axis) {
      Search search(kernel, axis, 1, memory);
      if (std::optional<Partners> found = search.run();
          found && (!best || found->side < best->side))
        best = found;
      obstacle = search.obstacle.empty() ? obstacle : search.obstacle;
    }
  }
  if (!best)
    context.missed(kernel, "not merged: " + obstacle);
  return best;
}

std::optional<Partners> Partners::findAcross(tile::KernelOp merged, unsigned size) const {
  MemorySummary memory = MemorySummary::of(merged);
  if (collectOps<tile::DotOp>(merged).size() != 1)
    return std::nullopt;
  for (unsigned other = 0; other < 3; ++other)
    if (int64_t apart = other == axis ? period / size : 1; llvm::isPowerOf2_64(apart))
      if (std::optional<Partners> found = Search(merged, other, apart, memory).run();
          found && found->side <= kMediumSide)
        return found;
  return std::nullopt;
}

SmallVector<Value> Partners::keysAt(ImplicitLocOpBuilder &builder, tile::KernelOp copy,
                                    Value position) const {
  tile::KernelOp source = kernel;
  auto values = llvm::map_to_vector(keys, [](const Key &key) { return key.value; });
  llvm::SetVector<Operation *> slice = sliceOf(values);
  IRMapping mapping;
  mapping.map(source.getBody()->getArguments(), copy.getBody()->getArguments());
  source->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!slice.contains(op))
      return;
    auto isPosition = [&](Operation *inner) {
      auto id = dyn_cast<tile::ProgramIdOp>(inner);
      return id && id.getAxis() == axis;
    };
    if (isPosition(op))
      return mapping.map(op->getResult(0), position);
    // What a branch holds is out of reach after it, so a key from there is computed again.
    IRMapping within = mapping;
    Operation *clone = builder.clone(*op, within);
    mapping.map(op->getResults(), clone->getResults());
    clone->walk([&](Operation *inner) {
      if (isPosition(inner))
        inner->getResult(0).replaceAllUsesWith(position);
    });
  });
  return llvm::map_to_vector(values, [&](Value value) { return mapping.lookup(value); });
}

/// A position that is a multiple of the group's size, divided by another, has one quotient
/// throughout the group. Keys come in the kernel's order, so earlier ones can be relied on.
bool Partners::requireAgreement(unsigned size, PlanBuilder &plan) const {
  PlanBuilder trial = plan;
  Multiples multiples{*this, size, trial, StrideAnalysis()};
  RangeAnalysis ranges(trial, multiples.strides);
  for (const Key &key : keys) {
    Operation *op = key.value.getDefiningOp();
    int64_t step = isDivision(op) ? multiples.requireAligned(op->getOperand(0)) : 0;
    if (step == 0)
      return false;
    Value divisor = op->getOperand(1);
    if (!(usualValue(divisor) == step ? ranges.requireUsual(divisor, step, op->getLoc())
                                      : multiples.require(divisor, step * size)) ||
        (usualValue(divisor) != 1 && !ranges.requireNonNegative(op->getOperand(0), op->getLoc())))
      return false;
  }
  if (!trial.require(multiples.conditions, tile::KernelOp(kernel).getLoc(),
                     "the divisors of positions are multiples of the group"))
    return false;
  plan = trial;
  return true;
}

} // namespace nereid::merging
