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
  bool differ = false;
  std::array<bool, 3> rise{};
};

Lengths lengthsOf(tile::KernelOp kernel) {
  Lengths lengths;
  for (unsigned axis = 0; axis < 3; ++axis) {
    unsigned clear = Flat;
    kernel.walk([&](scf::ForOp loop) {
      unsigned trend =
          trendOf(loop.getUpperBound(), axis) | reversed(trendOf(loop.getLowerBound(), axis));
      lengths.differ |= trend != Flat;
      clear |= trend == Varies ? Flat : trend;
    });
    kernel.walk([&](scf::IfOp branch) {
      lengths.differ |=
          containsOp<scf::ForOp>(branch) && trendOf(branch.getCondition(), axis) != Flat;
    });
    lengths.rise[axis] = clear == Rises;
  }
  return lengths;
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
  using Op = PlanBuilder::Op;
  PlanBuilder &plan = context.plan;
  PlanBuilder::Step total =
      plan.apply(Op::Mul, plan.apply(Op::Mul, plan.leaf(Op::Grid, 0), plan.leaf(Op::Grid, 1)),
                 plan.leaf(Op::Grid, 2));
  if (!plan.require(plan.apply(Op::LessEqual, total, plan.constant(INT32_MAX / 2)), kernel.getLoc(),
                    "the grid has fewer than 2^30 programs"))
    return;
  Lengths lengths = lengthsOf(kernel);

  Block *body = kernel.getBody();
  Location where = kernel.getLoc();
  Operation *firstOp = &body->front();
  OpBuilder builder(firstOp);
  auto argument = [&](PlanBuilder::Step step) -> Value {
    return wave::PlanArgumentOp::create(builder, where, builder.getI32Type(),
                                        plan.addExtraArgument(step));
  };
  std::array<Value, 3> sizes, ids;
  for (unsigned axis = 0; axis < 3; ++axis)
    sizes[axis] = argument(plan.leaf(Op::Grid, axis));
  Value rest = wave::BlockIdOp::create(builder, where, builder.getI32Type());
  plan.setGrid(total);

  if (!lengths.differ) {
    Value end = argument(total);
    context.blockCountArgument = plan.current().extraArguments.size();
    auto loop = scf::ForOp::create(builder, where, rest, end, argument(total));
    loop->setAttr(tile::kStagesAttr, builder.getI32IntegerAttr(1));
    loop.getBody()->getOperations().splice(loop.getBody()->begin(), body->getOperations(),
                                           firstOp->getIterator(), body->end());
    builder.setInsertionPointToStart(loop.getBody());
    rest = loop.getInductionVar();
    context.applied(kernel, "programs are persistent");
  }

  for (unsigned axis = 0; axis < 3; ++axis) {
    ids[axis] = axis == 2 ? rest : arith::RemUIOp::create(builder, where, rest, sizes[axis]);
    rest = arith::DivUIOp::create(builder, where, rest, sizes[axis]);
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

} // namespace nereid
