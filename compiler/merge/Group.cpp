// The axis is cut into aligned groups. If guards can show that the keys hold, a block runs one.
//
// Otherwise the device cuts each group into runs within which they hold. Two blocks take its first
// run and its last, and the plain kernel takes those between. It takes the whole group if no run is
// longer than one program, as in a batch that decodes. With sequences as keys, and 8 in a group:
//
//     a a a a a a a a | a a a b c c c c | d e f g h i j k
//     first block       first p second    plain
#include "compiler/merge/Group.h"

#include "compiler/analysis/Affine.h"
#include "compiler/analysis/Lengths.h"
#include "compiler/analysis/Survey.h"

using namespace mlir;

namespace nereid::merging {
namespace {

using Op = PlanBuilder::Op;
using enum arith::CmpIPredicate;

/// With fewer blocks than this for each multiprocessor, merging would leave some idle.
constexpr int64_t kFewestBlocks = 2;

struct Scalars : ImplicitLocOpBuilder {
  explicit Scalars(tile::KernelOp kernel)
      : ImplicitLocOpBuilder(kernel.getLoc(), &kernel.getBody()->front()) {}

  Value number(int64_t value, Type type = {}) {
    return constantInt(*this, getLoc(), type ? type : getI32Type(), value);
  }
  template <class Binary, class... Operands>
  Value apply(Operands... operands) {
    return createOrFold<Binary>(operands...);
  }
  Value countFrom(Value start, unsigned size, unsigned axis) {
    Value end = tile::NumProgramsOp::create(*this, getI32Type(), axis);
    return apply<arith::MinSIOp>(apply<arith::SubIOp>(end, start), number(size));
  }

  /// Runs the rest of the block only where a condition holds.
  void continueIf(Value condition) {
    Block *block = getBlock();
    auto branch = scf::IfOp::create(*this, condition, /*withElseRegion=*/false);
    Block *inside = branch.thenBlock();
    inside->getOperations().splice(inside->begin(), block->getOperations(), getInsertionPoint(),
                                   block->end());
    setInsertionPointToStart(inside);
  }
};

struct Runs {
  Value firstEnd, lastStart; ///< Within the group. The second is 0 if there is one run.
  Value hasPair;             ///< Whether any two neighbours agree.
};

Runs findRuns(Scalars &at, const Partners &partners, tile::KernelOp kernel, Value start,
              Value count) {
  Value zero = at.number(0), one = at.number(1);
  // Bit `i` says that member `i + 1` does not follow from member `i`.
  Value pairs = at.apply<arith::SubIOp>(count, one);
  auto loop = scf::ForOp::create(at, zero, pairs, one, zero);
  loop->setAttr(kSurveyAttr, at.getUnitAttr());
  at.setInsertionPointToStart(loop.getBody());
  Value position = at.apply<arith::AddIOp>(start, loop.getInductionVar());
  SmallVector<Value> own = partners.keysAt(at, kernel, position);
  SmallVector<Value> next = partners.keysAt(at, kernel, at.apply<arith::AddIOp>(position, one));
  Value differs = at.number(0, at.getI1Type());
  for (auto [key, value, following] : llvm::zip(partners.keys, own, next)) {
    Value hoped = at.apply<arith::AddIOp>(value, at.number(key.step, value.getType()));
    differs = at.apply<arith::OrIOp>(differs, at.apply<arith::CmpIOp>(ne, following, hoped));
  }
  Value bit = at.apply<arith::SelectOp>(differs,
                                        at.apply<arith::ShLIOp>(one, loop.getInductionVar()), zero);
  scf::YieldOp::create(at, at.apply<arith::OrIOp>(loop.getRegionIterArg(0), bit));
  at.setInsertionPointAfter(loop);

  auto math = [&](StringRef function, Value word) -> Value {
    return tile::MathOp::create(at, at.getI32Type(), function, word);
  };
  Value breaks = loop.getResult(0);
  return {math("ffs", at.apply<arith::OrIOp>(breaks, at.apply<arith::ShLIOp>(one, pairs))),
          at.apply<arith::SubIOp>(at.number(32), math("clz", breaks)),
          at.apply<arith::CmpIOp>(slt, math("popc", breaks), pairs)};
}

bool setGrid(PlanBuilder &plan, Location where, unsigned axis, unsigned size, int64_t blocksEach) {
  // Merging a second time saves so much that it may leave half of the device idle.
  int64_t fewest = plan.current().grid.empty() ? kFewestBlocks : 0;
  std::array grid{plan.programs(0), plan.programs(1), plan.programs(2)};
  grid[axis] = plan.apply(Op::Div, plan.apply(Op::Add, grid[axis], plan.constant(size - 1)),
                          plan.constant(size));
  PlanBuilder::Step groups = plan.apply(Op::Mul, plan.apply(Op::Mul, grid[0], grid[1]), grid[2]);
  PlanBuilder::Step enough =
      plan.apply(Op::Mul, plan.leaf(Op::Multiprocessors, 0), plan.constant(fewest));
  grid[axis] = plan.apply(Op::Mul, grid[axis], plan.constant(blocksEach));
  // A short axis would only add members that do nothing.
  std::array conditions{plan.apply(Op::LessEqual, enough, groups),
                        plan.apply(Op::LessEqual,
                                   plan.apply(Op::Max, grid[axis], plan.constant(size)),
                                   plan.programs(axis))};
  plan.setGrid(grid);
  return plan.require(conditions, where, "the merged grid still fills the device");
}

} // namespace

std::optional<Group> Group::form(const Partners &partners, unsigned size, tile::KernelOp copy,
                                 const IRMapping &mapping, PlanBuilder &plan) {
  unsigned axis = partners.axis;
  Group group{.size = size, .hasLeftovers = !partners.requireAgreement(size, plan)};
  bool isFirst = plan.current().grid.empty();
  // Where positions are divided, the grid is a product of the divisors.
  PlanBuilder::Step rest =
      plan.apply(Op::Rem, plan.programs(axis), plan.constant(size * partners.stride));
  bool isFull = !group.hasLeftovers && !partners.keys.empty() &&
                plan.require(plan.apply(Op::LessEqual, rest, plan.constant(0)), copy.getLoc(),
                             "the grid is a multiple of the group");
  // Members are counted, and leftovers found, in the caller's grid.
  bool isCallers = plan.programs(axis) == plan.leaf(Op::Grid, axis);
  if ((!isFirst && group.hasLeftovers) || (!isCallers && !isFull) ||
      !setGrid(plan, copy.getLoc(), axis, size, group.hasLeftovers ? 2 : 1))
    return std::nullopt;

  SmallVector<tile::ProgramIdOp> ids = collectOps<tile::ProgramIdOp>(copy);
  Scalars at(copy);
  Value block = tile::ProgramIdOp::create(at, at.getI32Type(), axis);
  Value place = group.hasLeftovers ? at.apply<arith::DivSIOp>(block, at.number(2)) : block;
  // The longest groups start first. No later pass can tell which those are.
  if (isCallers && lengthsOf(partners.kernel).rise[axis]) {
    Value end = tile::NumProgramsOp::create(at, at.getI32Type(), axis);
    Value last =
        at.apply<arith::DivSIOp>(at.apply<arith::SubIOp>(end, at.number(1)), at.number(size));
    place = at.apply<arith::SubIOp>(last, place);
  }
  Value stride = at.number(partners.stride);
  Value leader =
      at.apply<arith::AddIOp>(at.apply<arith::MulIOp>(at.apply<arith::DivSIOp>(place, stride),
                                                      at.number(size * partners.stride)),
                              at.apply<arith::RemSIOp>(place, stride));
  if (!isFull)
    group.count = at.countFrom(leader, size, axis);
  if (group.hasLeftovers) {
    Runs runs = findRuns(at, partners, copy, leader, group.count);
    Value zero = at.number(0);
    Value isFront = at.apply<arith::CmpIOp>(eq, at.apply<arith::AndIOp>(block, at.number(1)), zero);
    at.continueIf(at.apply<arith::AndIOp>(
        runs.hasPair,
        at.apply<arith::OrIOp>(isFront, at.apply<arith::CmpIOp>(ne, runs.lastStart, zero))));
    group.count = at.apply<arith::SelectOp>(isFront, runs.firstEnd,
                                            at.apply<arith::SubIOp>(group.count, runs.lastStart));
    // The clamp changes nothing, but shows the offset's range.
    Value offset = at.apply<arith::MinSIOp>(at.apply<arith::MaxSIOp>(runs.lastStart, zero),
                                            at.number(size - 1));
    leader = at.apply<arith::AddIOp>(leader, at.apply<arith::SelectOp>(isFront, zero, offset));
  }

  // Its operand keeps the count alive until the masks use it.
  group.member =
      UnrealizedConversionCastOp::create(at, at.getI32Type(), isFull ? leader : group.count)
          .getResult(0);
  auto counted = [&](Value first, int64_t step) {
    Value offset = at.apply<arith::MulIOp>(group.member, at.number(step));
    return at.apply<arith::AddIOp>(first,
                                   first.getType().isInteger(64) ? toI64(at, offset) : offset);
  };
  for (auto [key, value] : llvm::zip(partners.keys, partners.keysAt(at, copy, leader))) {
    if (key.step == 1 && !group.hasLeftovers)
      value = tile::HintOp::create(at, value.getType(), value, tile::HintKind::MultipleOf,
                                   ArrayRef(static_cast<int32_t>(size)));
    mapping.lookupOrDefault(key.value).replaceAllUsesWith(key.step == 0 ? value
                                                                        : counted(value, key.step));
  }
  Value position = counted(leader, partners.stride);
  for (tile::ProgramIdOp id : ids)
    if (id.getAxis() == axis)
      id.replaceAllUsesWith(position);
  return group;
}

Value Group::valueAt(OpBuilder &builder, Value value, Value number) const {
  IRMapping mapping;
  mapping.map(member, number);
  auto visit = [&](auto &self, Value next) -> void {
    if (mapping.contains(next))
      return;
    mapping.map(next, next);
    Operation *op = next.getDefiningOp();
    if (!op || op->getNumRegions() > 0 || !isMemoryEffectFree(op))
      return;
    bool differs = false;
    for (Value operand : op->getOperands()) {
      self(self, operand);
      differs |= mapping.lookup(operand) != operand;
    }
    if (differs)
      builder.clone(*op, mapping);
  };
  visit(visit, value);
  return mapping.lookup(value);
}

void keepLeftovers(const Partners &partners, unsigned size, tile::KernelOp plain,
                   PlanBuilder &plan) {
  Scalars at(plain);
  Value always = at.number(1, at.getI1Type());
  Value withMerged = wave::PlanArgumentOp::create(at, at.getI32Type(),
                                                  plan.addExtraArgument(plan.leaf(Op::Merged, 0)));
  auto isLeft = scf::IfOp::create(at, at.getI1Type(),
                                  at.apply<arith::CmpIOp>(eq, withMerged, at.number(0)), true);
  {
    OpBuilder::InsertionGuard guard(at);
    at.setInsertionPointToStart(isLeft.thenBlock());
    scf::YieldOp::create(at, always);
    at.setInsertionPointToStart(isLeft.elseBlock());
    Value position = tile::ProgramIdOp::create(at, at.getI32Type(), partners.axis);
    Value place = at.apply<arith::AndIOp>(position, at.number(size - 1));
    Value start = at.apply<arith::SubIOp>(position, place);
    Runs runs = findRuns(at, partners, plain, start, at.countFrom(start, size, partners.axis));
    Value isBetween = at.apply<arith::AndIOp>(at.apply<arith::CmpIOp>(sge, place, runs.firstEnd),
                                              at.apply<arith::CmpIOp>(slt, place, runs.lastStart));
    scf::YieldOp::create(
        at, at.apply<arith::OrIOp>(isBetween, at.apply<arith::XOrIOp>(runs.hasPair, always)));
  }
  at.continueIf(isLeft.getResult(0));
}

void overlapLaunches(tile::KernelOp merged, tile::KernelOp plain) {
  Scalars front(merged);
  tile::AdmitLaunchOp::create(front);
  // The launch that follows waits only for the plain kernel, so that one must end last.
  Scalars at(plain);
  auto roles = dyn_cast<wave::RolesOp>(plain.getBody()->back());
  at.setInsertionPointToEnd(roles ? &roles.getRoles()[0].front() : plain.getBody());
  Value zero = at.number(0), ids = zero;
  for (unsigned axis = 0; axis < 3; ++axis)
    ids = at.apply<arith::OrIOp>(ids, Value(tile::ProgramIdOp::create(at, at.getI32Type(), axis)));
  at.continueIf(at.apply<arith::CmpIOp>(eq, ids, zero));
  tile::AwaitLaunchOp::create(at);
}

} // namespace nereid::merging
