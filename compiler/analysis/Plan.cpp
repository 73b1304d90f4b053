#include "compiler/analysis/Plan.h"

#include "compiler/analysis/Remarks.h"
#include "runtime/LaunchPlan.h"

#include <llvm/Support/FormatVariadic.h>
#include <llvm/Support/SaveAndRestore.h>
#include <mlir/IR/Matchers.h>

using namespace mlir;

namespace nereid {
namespace {

using Op = PlanStep::Op;

/// Bounds the work that a launch does, and the recursion here.
constexpr size_t kMaxGuards = 24;
constexpr unsigned kMaxDepth = 12;

std::optional<Op> hostOperation(Operation *op) {
  if (isa<arith::AddIOp>(op))
    return Op::Add;
  if (isa<arith::SubIOp>(op))
    return Op::Sub;
  if (isa<arith::MulIOp>(op))
    return Op::Mul;
  if (isa<arith::DivSIOp>(op))
    return Op::Div;
  if (isa<arith::MinSIOp>(op))
    return Op::Min;
  if (isa<arith::MaxSIOp>(op))
    return Op::Max;
  return std::nullopt;
}

} // namespace

PlanBuilder::PlanBuilder(LaunchPlan start, bool speculate)
    : speculate(speculate), plan(std::move(start)) {
  for (auto [number, step] : llvm::enumerate(plan.steps))
    interned.try_emplace({step.op, step.lhs, step.rhs}, number);
}

PlanBuilder::Step PlanBuilder::intern(PlanStep step) {
  auto [entry, isNew] = interned.try_emplace({step.op, step.lhs, step.rhs}, plan.steps.size());
  if (isNew)
    plan.steps.push_back(step);
  return entry->second;
}

PlanBuilder::Step PlanBuilder::leaf(Op op, int64_t operand) { return intern({op, operand, 0}); }

std::optional<int64_t> PlanBuilder::constantOf(Step step) const {
  const PlanStep &entry = plan.steps[step];
  return entry.op == Op::Constant ? std::optional(entry.lhs) : std::nullopt;
}

PlanBuilder::Step PlanBuilder::apply(Op op, Step lhs, Step rhs) {
  std::optional<int64_t> left = constantOf(lhs), right = constantOf(rhs);
  if (left && right)
    return constant(combine(op, *left, *right));
  if (((op == Op::Add || op == Op::Sub) && right == 0) ||
      ((op == Op::Mul || op == Op::Div) && right == 1) ||
      ((op == Op::Min || op == Op::Max) && lhs == rhs) ||
      ((op == Op::Mul || op == Op::Div) && left == 0))
    return lhs;
  if ((op == Op::Add && left == 0) || (op == Op::Mul && (left == 1 || right == 0)))
    return rhs;
  return intern({op, lhs, rhs});
}

std::optional<PlanBuilder::Step> PlanBuilder::hostValue(Value value) {
  if (!value.getType().isInteger(32) && !value.getType().isInteger(64))
    return std::nullopt;
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    if (!isa<tile::KernelOp>(argument.getOwner()->getParentOp()))
      return std::nullopt;
    return leaf(Op::Argument, argument.getArgNumber());
  }
  if (APInt number; matchPattern(value, m_ConstantInt(&number)))
    return constant(number.getSExtValue());
  Operation *op = value.getDefiningOp();
  if (auto size = dyn_cast<tile::NumProgramsOp>(op))
    return leaf(Op::Grid, size.getAxis());
  if (depth == kMaxDepth)
    return std::nullopt;
  llvm::SaveAndRestore deeper(depth, depth + 1);
  if (isa<arith::ExtSIOp, tile::HintOp>(op))
    return hostValue(op->getOperand(0));
  std::optional<Op> kind = hostOperation(op);
  if (!kind)
    return std::nullopt;
  std::optional<Step> lhs = hostValue(op->getOperand(0)), rhs = hostValue(op->getOperand(1));
  if (!lhs || !rhs)
    return std::nullopt;
  return apply(*kind, *lhs, *rhs);
}

bool PlanBuilder::require(ArrayRef<Step> conditions, Location where, StringRef requirement) {
  SmallVector<Step> needed;
  for (Step condition : conditions) {
    std::optional<int64_t> value = constantOf(condition);
    if (value == 0)
      return false;
    auto isSame = [&](const PlanGuard &guard) { return guard.step == condition; };
    if (!value && llvm::none_of(plan.guards, isSame) && !llvm::is_contained(needed, condition))
      needed.push_back(condition);
  }
  if (needed.empty())
    return true;
  if (!speculate || plan.guards.size() >= kMaxGuards)
    return false;

  Step all = needed.front();
  for (Step condition : ArrayRef(needed).drop_front())
    all = apply(Op::Min, all, condition);
  if (llvm::any_of(plan.guards, [&](const PlanGuard &guard) { return guard.step == all; }))
    return true;
  std::string text = requirement.str();
  if (FileLineColLoc place = sourceLocation(where))
    text += llvm::formatv(" (line {0})", place.getLine()).str();
  plan.guards.push_back({all, std::move(text)});
  return true;
}

unsigned PlanBuilder::addExtraArgument(Step step) {
  plan.extraArguments.push_back(step);
  return plan.extraArguments.size() - 1;
}

unsigned PlanBuilder::addTensorMap(const TensorMapPlan &map) {
  size_t number = llvm::find(plan.tensorMaps, map) - plan.tensorMaps.begin();
  if (number == plan.tensorMaps.size())
    plan.tensorMaps.push_back(map);
  return number;
}

LaunchPlan PlanBuilder::finish() const {
  LaunchPlan result = plan;
  SmallVector<uint32_t *> uses;
  for (PlanGuard &guard : result.guards)
    uses.push_back(&guard.step);
  for (TensorMapPlan &map : result.tensorMaps)
    llvm::append_range(uses, llvm::make_pointer_range(map.strideSteps));
  llvm::append_range(uses, llvm::make_pointer_range(result.extraArguments));
  llvm::append_range(uses, llvm::make_pointer_range(result.grid));

  std::vector<bool> isLive(plan.steps.size());
  for (const uint32_t *use : uses)
    isLive[*use] = true;
  for (size_t i = plan.steps.size(); i-- > 0;)
    if (isLive[i] && !plan.steps[i].isLeaf())
      isLive[plan.steps[i].lhs] = isLive[plan.steps[i].rhs] = true;

  std::vector<uint32_t> renumbered(plan.steps.size());
  result.steps.clear();
  for (auto [i, step] : llvm::enumerate(plan.steps)) {
    renumbered[i] = result.steps.size();
    if (isLive[i])
      result.steps.push_back(
          step.isLeaf() ? step : PlanStep{step.op, renumbered[step.lhs], renumbered[step.rhs]});
  }
  for (uint32_t *use : uses)
    *use = renumbered[*use];
  return result;
}

} // namespace nereid
