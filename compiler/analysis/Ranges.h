// Bounds on integers, as expressions that the host evaluates from the arguments and the grid.
#pragma once

#include "compiler/analysis/Plan.h"
#include "compiler/analysis/Strides.h"

namespace nereid {

class RangeAnalysis {
public:
  RangeAnalysis(PlanBuilder &plan, StrideAnalysis &strides) : plan(plan), strides(strides) {}

  /// Makes sure that no element of any value is negative, by a launch guard if need be.
  bool requireNonNegative(llvm::ArrayRef<mlir::Value> values, mlir::Location where);
  /// The same for the sums and products that give the values not having wrapped.
  bool requireExact(llvm::ArrayRef<mlir::Value> values, mlir::Location where);
  /// The same for a divisor that is at most `usual` being just that.
  bool requireUsual(mlir::Value divisor, int64_t usual, mlir::Location where);

private:
  using Step = PlanBuilder::Step;
  using Op = PlanBuilder::Op;

  /// Bounds on the exact result of the arithmetic. A missing bound is the limit of the type, and
  /// all that is known holds only if the conditions do.
  struct Range {
    std::optional<Step> low, high;
    llvm::SmallVector<Step, 4> conditions;
  };

  Range of(mlir::Value value);
  Range compute(mlir::Value value);
  Range ofBinary(mlir::Operation *op);
  /// The range of the value that the machine holds: the exact one, on condition that it fits.
  Range fitted(mlir::Value value);
  std::optional<Step> apply(Op op, std::optional<Step> lhs, std::optional<Step> rhs);
  Step atMost(Step lhs, Step rhs) { return plan.apply(Op::LessEqual, lhs, rhs); }

  PlanBuilder &plan;
  StrideAnalysis &strides;
  llvm::DenseMap<mlir::Value, Range> known;
  unsigned depth = 0;
};

} // namespace nereid
