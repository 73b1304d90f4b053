#include "compiler/schedule/Persistence.h"

#include "compiler/analysis/Affine.h"
#include "compiler/analysis/Flow.h"
#include "compiler/analysis/Lengths.h"
#include "compiler/analysis/Registers.h"

#include <llvm/ADT/SetVector.h>

using namespace mlir;

namespace nereid::scheduling {
namespace {

/// The axes of the grid that the addresses of the operands in loops depend on, as a mask.
unsigned streamedAxes(tile::KernelOp kernel) {
  llvm::SetVector<Value> reached;
  kernel.walk([&](tile::LoadOp load) {
    if (load->getParentOfType<LoopLikeOpInterface>() && stagingWrite(load))
      reached.insert(load.getPointer());
  });
  unsigned axes = 0;
  for (size_t next = 0; next < reached.size(); ++next) {
    Value value = reached[next];
    Operation *op = value.getDefiningOp();
    if (auto id = dyn_cast_or_null<tile::ProgramIdOp>(op))
      axes |= 1U << id.getAxis();
    else if (auto view = dyn_cast_or_null<tile::ViewOp>(op))
      reached.insert_range(std::array<Value, 2>{
          view.getBase(), view.getOffsets() ? Value(view.getOffsets()) : view.getBase()});
    else if (op && op->getNumRegions() == 0)
      reached.insert_range(op->getOperands());
    else if (scf::ForOp loop = scf::getForInductionVarOwner(value))
      reached.insert(loop.getLowerBound());
    for (OpOperand *from : flowsInto(value))
      reached.insert(from->get());
  }
  return axes;
}

/// The axes from the one that varies fastest. Programs that stream the same tiles should run side
/// by side, so that all but the first find them in L2.
std::array<unsigned, 3> orderOfAxes(tile::KernelOp kernel) {
  unsigned streamed = streamedAxes(kernel), used = 0;
  kernel.walk([&](tile::ProgramIdOp id) { used |= 1U << id.getAxis(); });
  if ((streamed & 1) == 0 || (used & ~streamed) == 0)
    return {0, 1, 2};
  return (used & ~streamed & 2) != 0 ? std::array{1U, 0U, 2U} : std::array{2U, 0U, 1U};
}

Value planArgument(OpBuilder &builder, Location where, unsigned number) {
  return wave::PlanArgumentOp::create(builder, where, builder.getI32Type(), number);
}

/// Splits a program's number into its position along the inner axis and the number of its row. The
/// grid's last rows advance side by side, so that none starts its longest program when the others
/// are nearly done. Earlier rows go one at a time, which keeps what their programs share in the
/// cache.
std::pair<Value, Value> splitNumber(OpBuilder &builder, Value number, Value width,
                                    std::optional<std::pair<Value, Value>> tail) {
  Location where = number.getLoc();
  auto divide = [&](Value dividend, Value divisor) {
    return std::pair<Value, Value>(arith::RemUIOp::create(builder, where, dividend, divisor),
                                   arith::DivUIOp::create(builder, where, dividend, divisor));
  };
  if (!tail)
    return divide(number, width);
  auto [rows, rowsBefore] = *tail;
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

wave::BufferType programBuffer(MLIRContext *context) {
  return wave::BufferType::inShared(IntegerType::get(context, 32), {});
}

OpBuilder once(OpBuilder &builder, Location where) {
  return OpBuilder::atBlockEnd(
      &wave::OnceOp::create(builder, where).getBodyRegion().emplaceBlock());
}

std::optional<unsigned> makePersistent(tile::KernelOp kernel, KernelContext &context,
                                       unsigned blocksPerUnit) {
  using Op = PlanBuilder::Op;
  using Step = PlanBuilder::Step;
  PlanBuilder &plan = context.plan;
  Lengths lengths = lengthsOf(kernel);
  bool needsQueue = llvm::is_contained(lengths.differ, true);
  auto [inner, middle, outer] = orderOfAxes(kernel);
  Step width = plan.programs(inner);
  Step allRows = plan.apply(Op::Mul, plan.programs(middle), plan.programs(outer));
  Step total = plan.apply(Op::Mul, width, allRows);
  // A dependent launch may overlap the one before it, and so cannot share its queue.
  if (context.options.cooperative || (needsQueue && context.options.overlapsLaunches()) ||
      !plan.require(plan.apply(Op::LessEqual, total, plan.constant(INT32_MAX / 2)), kernel.getLoc(),
                    "the grid has fewer than 2^30 programs"))
    return std::nullopt;
  Step resident =
      plan.apply(Op::Mul, plan.leaf(Op::Multiprocessors, 0), plan.constant(blocksPerUnit));
  Step blocks = plan.apply(Op::Min, total, resident);
  std::optional<unsigned> queue;
  if (needsQueue) {
    Step own = plan.leaf(Op::Queue, PlanStep::kCapturedQueues);
    queue = plan.addExtraArgument(own);
    blocks =
        plan.apply(Op::Max, blocks,
                   plan.apply(Op::Mul, total, plan.apply(Op::LessEqual, own, plan.constant(-1))));
  }
  context.applied(kernel, queue ? "programs are persistent, and drawn from a queue"
                                : "programs are persistent");

  Block *body = kernel.getBody();
  Location where = kernel.getLoc();
  Operation *firstOp = &body->front();
  OpBuilder builder(firstOp);
  auto argument = [&](Step step) {
    return planArgument(builder, where, plan.addExtraArgument(step));
  };
  std::array<Value, 3> sizes, ids;
  for (unsigned axis = 0; axis < 3; ++axis)
    sizes[axis] = argument(plan.programs(axis));
  bool isCallersGrid = plan.current().grid.empty();
  plan.setGrid({blocks, plan.constant(1), plan.constant(1)});
  std::optional<std::pair<Value, Value>> tail;
  if (lengths.differ[inner]) {
    // Enough rows for each block to run two of their programs: a long one, then a short one.
    Step filled = plan.apply(Op::Div, plan.apply(Op::Add, resident, resident), width);
    Step rows = plan.apply(Op::Min, allRows, plan.apply(Op::Add, filled, plan.constant(1)));
    tail = {argument(rows), argument(plan.apply(Op::Sub, allRows, rows))};
  }
  Value first = wave::BlockIdOp::create(builder, where, builder.getI32Type());
  Value end = argument(total);
  auto loop = scf::ForOp::create(builder, where, first, end, argument(blocks));
  loop->setAttr(wave::kProgramsAttr, builder.getUnitAttr());
  loop.getBody()->getOperations().splice(loop.getBody()->begin(), body->getOperations(),
                                         firstOp->getIterator(), body->end());
  builder.setInsertionPointToStart(loop.getBody());

  auto [column, row] = splitNumber(builder, loop.getInductionVar(), sizes[inner], tail);
  ids[inner] = column;
  ids[middle] = arith::RemUIOp::create(builder, where, row, sizes[middle]);
  ids[outer] = arith::DivUIOp::create(builder, where, row, sizes[middle]);
  if (inner != 0)
    context.applied(kernel, "programs along axis " + Twine(inner) +
                                " share their tiles, and run side by side");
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
    if (isCallersGrid)
      size.replaceAllUsesWith(sizes[size.getAxis()]);
  return queue;
}

void drawPrograms(wave::RolesOp roles, unsigned queue, const Target &target) {
  OpBuilder top(roles);
  Location where = roles.getLoc();
  Type i32 = top.getI32Type();
  unsigned threads = roles.getThreads()[1];
  // A lone producer keeps the number that it draws. The roles after it are lone threads.
  size_t others = roles.getRoles().size() - 2;
  Value channel =
      wave::ChannelOp::create(top, where, top.getType<wave::ChannelType>(), kProgramSlots, 1,
                              roles.getWaves()[0] + threads / target.waveSize + others);
  Value buffer =
      wave::AllocOp::create(top, where, programBuffer(roles.getContext()), kProgramSlots);
  auto slotAt = [&](OpBuilder &builder, Value index) -> Value {
    return wave::SlotOp::create(builder, where, buffer.getType(), buffer, index);
  };
  auto receive = [&](OpBuilder &builder, scf::ForOp) -> Value {
    return wave::ReadOp::create(builder, where, i32,
                                slotAt(builder, wave::GetOp::create(builder, where, i32, channel)));
  };
  // A block's first program is its own number. Each program that runs draws one ticket.
  auto send = [&](OpBuilder &builder, scf::ForOp loop) {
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
    Value index = wave::AcquireOp::create(builder, where, i32, channel);
    wave::WriteOp::create(builder, where, next.getResult(0), slotAt(builder, index));
    wave::PublishOp::create(builder, where, channel, index, nullptr);
    return next.getResult(0);
  };
  replaceStep(roles.getRoles()[0], receive);
  for (Region &role : roles.getRoles().take_back(others))
    replaceStep(role, receive);
  replaceStep(roles.getRoles()[1], [&](OpBuilder &builder, scf::ForOp loop) -> Value {
    if (threads == 1)
      return send(builder, loop);
    OpBuilder lone = once(builder, where);
    send(lone, loop);
    return receive(builder, loop);
  });
}

} // namespace nereid::scheduling
