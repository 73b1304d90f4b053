#include "compiler/transforms/Persistence.h"

#include "compiler/analysis/Affine.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"

using namespace mlir;

namespace nereid {
namespace {

/// Which way a scalar moves as a program's position along one axis grows. Only a heuristic: it
/// takes factors and divisors to be positive.
enum Trend : uint8_t { Flat = 0, Rises = 1, Falls = 2, Varies = Rises | Falls };

Trend reversed(Trend trend) { return trend == Rises ? Falls : trend == Falls ? Rises : trend; }

Trend trendOf(Value value, unsigned axis, unsigned depth = 0) {
  Operation *op = value.getDefiningOp();
  if (!op)
    return Flat;
  if (auto id = dyn_cast<tile::ProgramIdOp>(op))
    return id.getAxis() == axis ? Rises : Flat;
  if (depth > 12)
    return Varies;
  unsigned trend = Flat;
  for (auto [index, operand] : llvm::enumerate(op->getOperands())) {
    Trend own = trendOf(operand, axis, depth + 1);
    trend |= index == 1 && isa<arith::SubIOp, arith::DivSIOp>(op) ? reversed(own) : own;
  }
  bool isMonotonic =
      isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::DivSIOp, arith::MinSIOp,
          arith::MaxSIOp, arith::ExtSIOp, arith::TruncIOp, tile::HintOp>(op);
  return trend == Flat || isMonotonic ? static_cast<Trend>(trend) : Varies;
}

struct Lengths {
  std::array<bool, 3> differ{}, rise{};
};

Lengths lengthsOf(tile::KernelOp kernel) {
  Lengths lengths;
  for (unsigned axis = 0; axis < 3; ++axis) {
    unsigned clear = Flat;
    kernel.walk([&](scf::ForOp loop) {
      unsigned trend =
          trendOf(loop.getUpperBound(), axis) | reversed(trendOf(loop.getLowerBound(), axis));
      lengths.differ[axis] |= trend != Flat;
      clear |= trend == Varies ? 0 : trend;
    });
    kernel.walk([&](scf::IfOp branch) {
      lengths.differ[axis] |=
          containsOp<scf::ForOp>(branch) && trendOf(branch.getCondition(), axis) != Flat;
    });
    lengths.rise[axis] = clear == Rises;
  }
  return lengths;
}

Value planArgument(OpBuilder &builder, Location where, unsigned number) {
  return wave::PlanArgumentOp::create(builder, where, builder.getI32Type(), number);
}

/// Splits a program's number into its position along axis 0 and the number of its row. The grid's
/// last rows advance side by side, so that none starts its longest program when the others are
/// nearly done. Earlier rows go one at a time, which keeps what their programs share in the cache.
std::pair<Value, Value> splitNumber(OpBuilder &builder, Value number, Value width,
                                    const Persistence &persistence) {
  Location where = number.getLoc();
  auto divide = [&](Value dividend, Value divisor) {
    return std::pair<Value, Value>(arith::RemUIOp::create(builder, where, dividend, divisor),
                                   arith::DivUIOp::create(builder, where, dividend, divisor));
  };
  if (!persistence.tail)
    return divide(number, width);
  Value rows = planArgument(builder, where, persistence.tail->first);
  Value rowsBefore = planArgument(builder, where, persistence.tail->second);
  Value start = arith::MulIOp::create(builder, where, rowsBefore, width);
  Value isInTail = arith::CmpIOp::create(builder, where, arith::CmpIPredicate::uge, number, start);
  auto choose = [&](Value inTail, Value before) -> Value {
    return arith::SelectOp::create(builder, where, isInTail, inTail, before);
  };
  auto [minor, major] = divide(choose(arith::SubIOp::create(builder, where, number, start), number),
                               choose(rows, width));
  Value row = choose(arith::AddIOp::create(builder, where, rowsBefore, minor), major);
  return {choose(major, minor), row};
}

/// Turns a role's loop over programs into one whose next number comes from `next`.
void replaceStep(Region &role, function_ref<Value(OpBuilder &, scf::ForOp)> next) {
  scf::ForOp loop = *role.getOps<scf::ForOp>().begin();
  OpBuilder builder(loop);
  auto drawn = scf::WhileOp::create(
      builder, loop.getLoc(), builder.getI32Type(), loop.getLowerBound(),
      [&](OpBuilder &head, Location where, ValueRange number) {
        Value isLeft = arith::CmpIOp::create(head, where, arith::CmpIPredicate::slt, number[0],
                                             loop.getUpperBound());
        scf::ConditionOp::create(head, where, isLeft, number);
      },
      [&](OpBuilder &body, Location where, ValueRange number) {
        loop.getInductionVar().replaceAllUsesWith(number[0]);
        loop.getBody()->getTerminator()->erase();
        body.getBlock()->getOperations().splice(body.getInsertionPoint(),
                                                loop.getBody()->getOperations());
        scf::YieldOp::create(body, where, next(body, loop));
      });
  drawn->setAttr(wave::kProgramsAttr, builder.getUnitAttr());
  loop.erase();
}

} // namespace

void passGridSizes(tile::KernelOp kernel, KernelContext &context) {
  IRRewriter rewriter(kernel.getContext());
  for (auto size : collectOps<tile::NumProgramsOp>(kernel)) {
    PlanBuilder::Step step = context.plan.leaf(PlanBuilder::Op::Grid, size.getAxis());
    rewriter.setInsertionPoint(size);
    rewriter.replaceOpWithNewOp<wave::PlanArgumentOp>(size, size.getType(),
                                                      context.plan.addExtraArgument(step));
  }
}

void makePersistent(tile::KernelOp kernel, KernelContext &context) {
  if (context.options.cooperative)
    return;
  using Op = PlanBuilder::Op;
  PlanBuilder &plan = context.plan;
  PlanBuilder::Step total =
      plan.apply(Op::Mul, plan.leaf(Op::Grid, 0),
                 plan.apply(Op::Mul, plan.leaf(Op::Grid, 1), plan.leaf(Op::Grid, 2)));
  if (!plan.require(plan.apply(Op::LessEqual, total, plan.constant(INT32_MAX / 2)), kernel.getLoc(),
                    "the grid has fewer than 2^30 programs"))
    return;
  plan.setGrid(total);
  Lengths lengths = lengthsOf(kernel);
  Persistence &persistence = context.persistence.emplace(plan.addExtraArgument(total));
  if (llvm::is_contained(lengths.differ, true))
    persistence.queue = plan.addExtraArgument(plan.leaf(Op::Queue, 0));
  if (lengths.differ[0])
    persistence.tail = {plan.addExtraArgument(total), plan.addExtraArgument(total)};
  context.applied(kernel, persistence.queue ? "programs are persistent, and drawn from a queue"
                                            : "programs are persistent");

  Block *body = kernel.getBody();
  Location where = kernel.getLoc();
  Operation *firstOp = &body->front();
  OpBuilder builder(firstOp);
  auto argument = [&](PlanBuilder::Step step) {
    return planArgument(builder, where, plan.addExtraArgument(step));
  };
  std::array<Value, 3> sizes, ids;
  for (unsigned axis = 0; axis < 3; ++axis)
    sizes[axis] = argument(plan.leaf(Op::Grid, axis));
  Value first = wave::BlockIdOp::create(builder, where, builder.getI32Type());
  Value end = argument(total);
  auto loop = scf::ForOp::create(builder, where, first, end,
                                 planArgument(builder, where, persistence.blocks));
  loop->setAttr(tile::kStagesAttr, builder.getI32IntegerAttr(1));
  loop->setAttr(wave::kProgramsAttr, builder.getUnitAttr());
  loop.getBody()->getOperations().splice(loop.getBody()->begin(), body->getOperations(),
                                         firstOp->getIterator(), body->end());
  builder.setInsertionPointToStart(loop.getBody());

  auto [column, row] = splitNumber(builder, loop.getInductionVar(), sizes[0], persistence);
  ids = {column, arith::RemUIOp::create(builder, where, row, sizes[1]),
         arith::DivUIOp::create(builder, where, row, sizes[1])};
  for (unsigned axis = 0; axis < 3; ++axis) {
    if (!lengths.rise[axis])
      continue;
    Value last = arith::SubIOp::create(builder, where, sizes[axis],
                                       constantInt(builder, where, builder.getI32Type(), 1));
    ids[axis] = arith::SubIOp::create(builder, where, last, ids[axis]);
    context.applied(kernel, "the longest programs start first");
  }
  for (auto id : collectOps<tile::ProgramIdOp>(kernel))
    id.replaceAllUsesWith(ids[id.getAxis()]);
  for (auto size : collectOps<tile::NumProgramsOp>(kernel))
    size.replaceAllUsesWith(sizes[size.getAxis()]);
}

void drawPrograms(wave::RolesOp roles, KernelContext &context) {
  if (!context.persistence || !context.persistence->queue)
    return;
  unsigned queue = *context.persistence->queue;
  constexpr unsigned kSlots = 2;
  OpBuilder top(roles);
  Location where = roles.getLoc();
  Type i32 = top.getI32Type();
  Value channel = wave::ChannelOp::create(top, where, top.getType<wave::ChannelType>(), kSlots);
  Value buffer = wave::AllocOp::create(
      top, where,
      top.getType<wave::SharedType>(RankedTensorType::get(1, i32), ArrayRef<uint32_t>()), kSlots);

  // A block's first program is its own number. Each program that runs draws one ticket.
  replaceStep(roles.getProducer(), [&](OpBuilder &builder, scf::ForOp loop) {
    Value blocks = loop.getStep(), total = loop.getUpperBound();
    Value isShared =
        arith::CmpIOp::create(builder, where, arith::CmpIPredicate::slt, blocks, total);
    auto next = scf::IfOp::create(builder, where, i32, isShared, /*withElseRegion=*/true);
    OpBuilder inside = next.getThenBodyBuilder();
    Value ticket =
        wave::DrawOp::create(inside, where, i32, planArgument(inside, where, queue), total);
    scf::YieldOp::create(inside, where,
                         Value(arith::AddIOp::create(inside, where, blocks, ticket)));
    inside.setInsertionPointToEnd(next.elseBlock());
    scf::YieldOp::create(inside, where, total);
    wave::SendOp::create(builder, where, channel, buffer, next.getResult(0));
    return next.getResult(0);
  });
  replaceStep(roles.getConsumer(), [&](OpBuilder &builder, scf::ForOp) -> Value {
    return wave::ReceiveOp::create(builder, where, i32, channel, buffer);
  });
}

void sizePersistentGrid(KernelContext &context, unsigned blocksPerUnit) {
  if (!context.persistence)
    return;
  using Op = PlanBuilder::Op;
  using Step = PlanBuilder::Step;
  PlanBuilder &plan = context.plan;
  const Persistence &persistence = *context.persistence;
  Step total = plan.current().grid[0];
  Step resident =
      plan.apply(Op::Mul, plan.leaf(Op::Multiprocessors, 0), plan.constant(blocksPerUnit));
  Step blocks = plan.apply(Op::Min, total, resident);
  if (persistence.queue) {
    Step hasNone = plan.apply(Op::LessEqual, plan.leaf(Op::Queue, 0), plan.constant(-1));
    blocks = plan.apply(Op::Max, blocks, plan.apply(Op::Mul, total, hasNone));
  }
  plan.setGrid(blocks);
  plan.setExtraArgument(persistence.blocks, blocks);

  if (persistence.tail) {
    // Enough rows for each block to run two of their programs: a long one, then a short one.
    Step all = plan.apply(Op::Mul, plan.leaf(Op::Grid, 1), plan.leaf(Op::Grid, 2));
    Step filled =
        plan.apply(Op::Div, plan.apply(Op::Add, resident, resident), plan.leaf(Op::Grid, 0));
    Step rows = plan.apply(Op::Min, all, plan.apply(Op::Add, filled, plan.constant(1)));
    plan.setExtraArgument(persistence.tail->first, rows);
    plan.setExtraArgument(persistence.tail->second, plan.apply(Op::Sub, all, rows));
  }
}

} // namespace nereid
