// Builds the launch plan: arithmetic that the host does at each launch, and the guards on it.
#pragma once

#include "dialects/tile/Tile.h"
#include "runtime/KernelImage.h"

#include <map>

namespace nereid {

class PlanBuilder {
public:
  using Step = uint32_t;
  using Op = PlanStep::Op;

  /// Without `speculate`, only what holds at compile time can be required.
  PlanBuilder(LaunchPlan start, bool speculate);

  Step constant(int64_t value) { return leaf(Op::Constant, value); }
  Step leaf(Op op, int64_t operand);
  /// Folds constants and shares equal steps.
  Step apply(Op op, Step lhs, Step rhs);
  std::optional<int64_t> constantOf(Step step) const;

  /// The step that computes an integer scalar, if it depends on nothing but arguments.
  std::optional<Step> hostValue(mlir::Value value);

  /// Makes sure that all conditions are non-zero, by guards if need be. If that cannot be done it
  /// adds none and returns false. The requirement says for people what the guards protect.
  bool require(llvm::ArrayRef<Step> conditions, mlir::Location where, llvm::StringRef requirement);

  unsigned addExtraArgument(Step step);
  unsigned addTensorMap(const TensorMapPlan &map);
  void setGrid(std::array<Step, 3> sizes) { plan.grid.assign(sizes.begin(), sizes.end()); }
  /// How far `tile.program_id` counts. `tile.num_programs` always gives the caller's grid.
  Step programs(unsigned axis) {
    return plan.grid.empty() ? leaf(Op::Grid, axis) : plan.grid[axis];
  }
  const LaunchPlan &current() const { return plan; }

  /// The plan without the steps that nothing uses.
  LaunchPlan finish() const;

private:
  Step intern(PlanStep step);

  bool speculate;
  LaunchPlan plan;
  std::map<std::tuple<Op, int64_t, int64_t>, Step> interned;
  unsigned depth = 0;
};

} // namespace nereid
