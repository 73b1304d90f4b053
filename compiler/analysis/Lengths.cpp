#include "compiler/analysis/Lengths.h"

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

} // namespace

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
    kernel.walk([&](scf::WhileOp loop) { lengths.differ[axis] |= containsOp<wave::MmaOp>(loop); });
    kernel.walk([&](scf::IfOp branch) {
      lengths.differ[axis] |=
          containsOp<scf::ForOp>(branch) && trendOf(branch.getCondition(), axis) != Flat;
    });
    lengths.rise[axis] = clear == Rises;
  }
  return lengths;
}

} // namespace nereid
