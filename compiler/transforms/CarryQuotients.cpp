// `k * BLOCK // group`, as quantised kernels index their scales, is some twenty instructions in
// each step when `group` is not a constant. The loop can carry the quotient and the remainder
// instead.
//
// 1. The dividend is a scalar that grows by a constant in each iteration, and the divisor does not
//    change.
// 2. Neither is negative and the dividend does not wrap, by a launch guard if need be.
#include "compiler/analysis/Affine.h"
#include "compiler/analysis/Growth.h"
#include "compiler/analysis/Ranges.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"

using namespace mlir;

namespace nereid {
namespace {

void carry(arith::DivSIOp division, int64_t growth) {
  auto loop = cast<scf::ForOp>(division->getParentOp());
  ImplicitLocOpBuilder builder(division.getLoc(), loop.getOperation());
  auto number = [&](int64_t value) {
    return constantInt(builder, builder.getLoc(), division.getType(), value);
  };
  // A loop that never runs may well have a divisor of zero.
  Value divisor = arith::MaxSIOp::create(builder, division.getRhs(), number(1));
  auto divide = [&](Value dividend) {
    return std::array<Value, 2>{arith::DivUIOp::create(builder, dividend, divisor),
                                arith::RemUIOp::create(builder, dividend, divisor)};
  };
  auto [wholeStep, partStep] = divide(number(growth));
  loop = addCarried(loop, divide(initialValue(builder, division.getLhs(), loop)));

  ValueRange now = loop.getRegionIterArgs().take_back(2);
  Operation *yield = loop.getBody()->getTerminator();
  builder.setInsertionPoint(yield);
  Value part = arith::AddIOp::create(builder, now[1], partStep);
  Value isFull = arith::CmpIOp::create(builder, arith::CmpIPredicate::uge, part, divisor);
  Value whole = arith::AddIOp::create(builder, arith::AddIOp::create(builder, now[0], wholeStep),
                                      arith::ExtUIOp::create(builder, division.getType(), isFull));
  part =
      arith::SelectOp::create(builder, isFull, arith::SubIOp::create(builder, part, divisor), part);
  yield->setOperands(yield->getNumOperands() - 2, 2, {whole, part});
  division.replaceAllUsesWith(now[0]);
}

} // namespace

bool carryQuotients(tile::KernelOp kernel, KernelContext &context) {
  SmallVector<std::pair<arith::DivSIOp, int64_t>> divisions;
  StrideAnalysis strides;
  RangeAnalysis ranges(context.plan, strides);
  kernel.walk([&](arith::DivSIOp op) {
    auto loop = dyn_cast<scf::ForOp>(op->getParentOp());
    if (!loop || loopsOf(loop).size() > 1 || tile::isTile(op) || constantValue(op.getRhs()) ||
        !loop.isDefinedOutsideOfLoop(op.getRhs()))
      return;
    if (std::optional<int64_t> growth = growthOf(op.getLhs(), loop);
        growth > 0 && ranges.requireNonNegative({op.getLhs(), op.getRhs()}, op.getLoc()))
      divisions.emplace_back(op, growth.value_or(0));
  });
  for (auto [division, growth] : divisions) {
    context.applied(division, "the quotient is carried through the loop");
    carry(division, growth);
  }
  return !divisions.empty();
}

} // namespace nereid
