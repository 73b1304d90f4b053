// A chip of several dies deals programs to them in turn, so neighbours, which share operands, never
// share an L2. This renumbers the programs so that each die gets runs of neighbours.
//
// 1. The renumbering is a permutation of the grid, and the grid's size is unchanged.
// 2. No program may wait for another, since that can rely on the order in which they start. Nor may
//    one print or assert, since the log names programs by their places in the real grid.
// 3. It is worth its few scalar instructions only in a kernel with a product.
#include "compiler/analysis/Affine.h"
#include "compiler/analysis/Memory.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"

using namespace mlir;

namespace nereid {
namespace {

/// About as many programs as one die runs at once. Longer runs would unbalance the dies when the
/// programs differ in length.
constexpr unsigned kRun = 32;

class Renumbering {
public:
  Renumbering(tile::KernelOp kernel, KernelContext &context)
      : builder(ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), kernel.getBody())),
        plan(context.plan), dies(context.target().chiplets) {}

  /// The new positions along the first two axes. With `axes` of 1 each row is permuted alone.
  SmallVector<Value, 2> positions(unsigned axes) {
    Value x = tile::ProgramIdOp::create(builder, builder.getI32Type(), 0);
    if (axes == 1)
      return {permute(x, plan.programs(0))};
    Value y = tile::ProgramIdOp::create(builder, builder.getI32Type(), 1);
    Value width = argument(plan.programs(0));
    Value place = apply<arith::AddIOp>(apply<arith::MulIOp>(y, width), x);
    Value moved = permute(place, plan.apply(Op::Mul, plan.programs(0), plan.programs(1)));
    Value stays = arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, moved, place);
    Value row = apply<arith::DivUIOp>(moved, width);
    Value column = apply<arith::SubIOp>(moved, apply<arith::MulIOp>(row, width));
    return {arith::SelectOp::create(builder, stays, x, column),
            arith::SelectOp::create(builder, stays, y, row)};
  }

private:
  using Op = PlanBuilder::Op;

  /// Transposes each whole block of `dies` by `kRun` programs. The rest keep their places, as do
  /// all programs of a grid too large to be counted in 32 bits.
  Value permute(Value place, PlanBuilder::Step total) {
    unsigned block = dies * kRun;
    PlanBuilder::Step whole =
        plan.apply(Op::Sub, total, plan.apply(Op::Rem, total, plan.constant(block)));
    whole = plan.apply(Op::Mul, whole, plan.apply(Op::LessEqual, total, plan.constant(INT32_MAX)));
    Value within = apply<arith::RemUIOp>(place, number(block));
    Value run = apply<arith::MulIOp>(apply<arith::RemUIOp>(within, number(dies)), number(kRun));
    Value turn = apply<arith::DivUIOp>(within, number(dies));
    Value start = apply<arith::SubIOp>(place, within);
    Value moved = apply<arith::AddIOp>(start, apply<arith::AddIOp>(run, turn));
    Value moves = arith::CmpIOp::create(builder, arith::CmpIPredicate::ult, place, argument(whole));
    return arith::SelectOp::create(builder, moves, moved, place);
  }

  template <class Binary>
  Value apply(Value lhs, Value rhs) {
    return Binary::create(builder, lhs, rhs);
  }
  Value number(unsigned value) {
    return constantInt(builder, builder.getLoc(), builder.getI32Type(), value);
  }
  Value argument(PlanBuilder::Step step) {
    return wave::PlanArgumentOp::create(builder, builder.getI32Type(), plan.addExtraArgument(step));
  }

  ImplicitLocOpBuilder builder;
  PlanBuilder &plan;
  unsigned dies;
};

} // namespace

void orderPrograms(tile::KernelOp kernel, KernelContext &context) {
  if (context.target().chiplets == 1 || !containsOp<wave::MmaOp>(kernel) ||
      MemorySummary::of(kernel).waits || containsOp<tile::PrintOp>(kernel) ||
      containsOp<tile::AssertOp>(kernel))
    return;
  SmallVector<tile::ProgramIdOp> ids = collectOps<tile::ProgramIdOp>(kernel);
  llvm::erase_if(ids, [](tile::ProgramIdOp id) { return id.getAxis() == 2; });
  if (ids.empty())
    return;
  bool hasRows = llvm::any_of(ids, [](tile::ProgramIdOp id) { return id.getAxis() == 1; });
  SmallVector<Value, 2> positions = Renumbering(kernel, context).positions(hasRows ? 2 : 1);
  for (tile::ProgramIdOp id : ids) {
    id.replaceAllUsesWith(positions[id.getAxis()]);
    id.erase();
  }
  context.applied(kernel, "neighbouring programs run on one die");
}

} // namespace nereid
