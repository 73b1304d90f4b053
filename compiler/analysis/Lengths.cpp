#include "compiler/analysis/Lengths.h"

using namespace mlir;

namespace nereid {
namespace {

/// Which way a scalar moves as a program's position along one axis grows. Only a heuristic: it
/// takes factors and divisors to be positive.
enum Trend : uint8_t { Flat = 0, Rises = 1, Falls = 2, Varies = Rises | Falls };

Trend reversed(Trend trend) { return trend == Rises ? Falls : trend == Falls ? Rises : trend; }

/// The trends of a kernel's values. What a search finds, such as a program's sequence, is flat.
DenseMap<Value, Trend> trendsOf(tile::KernelOp kernel, unsigned axis) {
  DenseMap<Value, Trend> trends;
  kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
    auto id = dyn_cast<tile::ProgramIdOp>(op);
    unsigned trend = id && id.getAxis() == axis ? Rises : Flat;
    for (auto [index, operand] : llvm::enumerate(op->getOperands())) {
      Trend own = trends.lookup(operand);
      trend |= index == 1 && isa<arith::SubIOp, arith::DivSIOp>(op) ? reversed(own) : own;
    }
    bool isMonotonic =
        isa<tile::ProgramIdOp, arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::DivSIOp,
            arith::MinSIOp, arith::MaxSIOp, arith::ExtSIOp, arith::TruncIOp, tile::HintOp>(op);
    for (Value result : op->getResults())
      if (trend != Flat)
        trends[result] = isMonotonic ? static_cast<Trend>(trend) : Varies;
  });
  return trends;
}

} // namespace

Lengths lengthsOf(tile::KernelOp kernel) {
  Lengths lengths;
  for (unsigned axis = 0; axis < 3; ++axis) {
    DenseMap<Value, Trend> trends = trendsOf(kernel, axis);
    unsigned clear = Flat;
    kernel.walk([&](scf::ForOp loop) {
      unsigned trend =
          trends.lookup(loop.getUpperBound()) | reversed(trends.lookup(loop.getLowerBound()));
      lengths.differ[axis] |= trend != Flat;
      clear |= trend == Varies ? 0 : trend;
    });
    kernel.walk([&](scf::WhileOp loop) { lengths.differ[axis] |= containsOp<wave::MmaOp>(loop); });
    kernel.walk([&](scf::IfOp branch) {
      lengths.differ[axis] |=
          containsOp<scf::ForOp>(branch) && trends.lookup(branch.getCondition()) != Flat;
    });
    lengths.rise[axis] = clear == Rises;
  }
  return lengths;
}

} // namespace nereid
