#include "runtime/LaunchPlan.h"

#include "runtime/Arguments.h"
#include "runtime/Target.h"

#include <algorithm>

namespace nereid {
namespace {

using Op = PlanStep::Op;

int64_t saturated(bool negative) { return negative ? INT64_MIN : INT64_MAX; }

bool isBelow(int64_t index, size_t size) { return static_cast<uint64_t>(index) < size; }

bool isValid(const PlanStep &step, size_t position) {
  switch (step.op) {
  case Op::Constant:
  case Op::Multiprocessors:
  case Op::Merged:
  case Op::Argument:
    return true;
  case Op::Queue:
    return isBelow(step.lhs, INT32_MAX - PlanStep::kQueues);
  case Op::Grid:
    return isBelow(step.lhs, 3);
  default:
    return step.op <= Op::LessEqual && isBelow(step.lhs, position) && isBelow(step.rhs, position);
  }
}

bool areSteps(const LaunchPlan &plan, const std::vector<uint32_t> &indices) {
  return std::ranges::all_of(indices, [&](uint32_t index) { return index < plan.steps.size(); });
}

bool isValid(const LaunchPlan &plan, const TensorMapPlan &map) {
  using enum TensorMapPlan::Format;
  size_t rank = map.extents.size();
  uint32_t swizzle = map.swizzleBytes, bytes = map.elementBytes;
  return std::has_single_bit(bytes) && bytes <= 8 &&
         (map.format == Integer || (map.format == Float && bytes >= 2) ||
          (map.format == Bfloat && bytes == 2)) &&
         (swizzle == 0 || swizzle == 32 || swizzle == 64 || swizzle == 128) &&
         rank <= kMaxTensorRank && map.box.size() == rank && map.strideSteps.size() + 1 == rank &&
         areSteps(plan, map.strideSteps);
}

bool isValid(ScalarType type) { return type <= ScalarType::F8E5M2FNUZ; }

/// What is wrong with `plan`, or null.
const char *findFault(const LaunchPlan &plan) {
  if (plan.steps.size() > kMaxPlanSteps || plan.tensorMaps.size() > kMaxTensorMaps)
    return "a size of launch plan";
  for (size_t i = 0; i < plan.steps.size(); ++i)
    if (!isValid(plan.steps[i], i))
      return "a step of its launch plan";
  for (const PlanGuard &guard : plan.guards)
    if (guard.step >= plan.steps.size())
      return "a guard";
  for (const TensorMapPlan &map : plan.tensorMaps)
    if (!isValid(plan, map))
      return "a tensor map";
  if (!areSteps(plan, plan.extraArguments))
    return "an extra argument";
  if ((!plan.grid.empty() && plan.grid.size() != 3) || !areSteps(plan, plan.grid))
    return "a grid";
  return nullptr;
}

const char *findFault(const KernelImage &image) {
  if (image.threads == 0 || image.threads > Target::kMaxThreads)
    return "a number of threads";
  for (const KernelArgument &argument : image.arguments)
    if (!isValid(argument.type) || argument.divisor == 0)
      return "an argument";
  if (const char *fault = findFault(image.plan))
    return fault;
  for (const PlanStep &step : image.plan.steps)
    if (step.op == Op::Argument && !isBelow(step.lhs, image.arguments.size()))
      return "a step of its launch plan";
  for (const TensorMapPlan &map : image.plan.tensorMaps)
    if (map.baseArgument >= image.arguments.size() || !image.arguments[map.baseArgument].isPointer)
      return "a tensor map";
  for (const DeviceMessage &message : image.messages)
    if (!isValid(message.type) || std::ranges::count(message.shape, 0U) != 0)
      return "a message";
  if (const KernelImage *merged = image.merged.get();
      merged && (merged->plan.takesLeftovers() || !merged->messages.empty() ||
                 !areInterchangeable(*merged, image)))
    return "a merged kernel";
  return nullptr;
}

} // namespace

int64_t combine(Op op, int64_t lhs, int64_t rhs) {
  int64_t result = 0;
  switch (op) {
  case Op::Add:
    return __builtin_add_overflow(lhs, rhs, &result) ? saturated(lhs < 0) : result;
  case Op::Sub:
    return __builtin_sub_overflow(lhs, rhs, &result) ? saturated(lhs < 0) : result;
  case Op::Mul:
    return __builtin_mul_overflow(lhs, rhs, &result) ? saturated((lhs < 0) != (rhs < 0)) : result;
  case Op::Div:
    return rhs == 0 ? 0 : rhs == -1 ? combine(Op::Sub, 0, lhs) : lhs / rhs;
  case Op::Rem:
    return rhs == 0 || rhs == -1 ? 0 : lhs % rhs;
  case Op::Min:
    return std::min(lhs, rhs);
  case Op::Max:
    return std::max(lhs, rhs);
  default:
    return lhs <= rhs ? 1 : 0;
  }
}

Status verify(const KernelImage &image) {
  size_t count = image.arguments.size() + image.plan.extraArguments.size();
  if (count > kMaxKernelArguments)
    return Error("kernel '" + image.name + "' takes " + std::to_string(count) +
                     " values at run time, and the limit is " + std::to_string(kMaxKernelArguments),
                 Error::Kind::Resources);
  if (const char *fault = findFault(image))
    return Error("kernel '" + image.name + "' has " + fault + " that is not valid",
                 Error::Kind::Internal);
  return image.merged ? verify(*image.merged) : Status();
}

bool areInterchangeable(const KernelImage &lhs, const KernelImage &rhs) {
  return lhs.target == rhs.target &&
         std::ranges::equal(lhs.arguments, rhs.arguments, [](const auto &a, const auto &b) {
           return a.type == b.type && a.isPointer == b.isPointer && a.divisor == b.divisor;
         });
}

bool isWellFormed(const LaunchPlan &plan) { return !findFault(plan); }

Status verify(Grid grid) {
  for (size_t axis = 0; axis < 3; ++axis)
    if (grid[axis] < 0 || grid[axis] > INT32_MAX)
      return Error("the grid's size along axis " + std::to_string(axis) + " is " +
                   std::to_string(grid[axis]) + "; it must be from 0 to 2^31 - 1");
  return {};
}

EvaluatedPlan::EvaluatedPlan(const KernelImage &image, std::span<const uint64_t> arguments,
                             Grid grid, LaunchSite site)
    : plan(image.plan), arguments(arguments), callerGrid(grid) {
  int64_t *value = values.data();
  for (const PlanStep &step : plan.steps) {
    switch (step.op) {
    case Op::Constant:
      *value = step.lhs;
      break;
    case Op::Argument: {
      const KernelArgument &argument = image.arguments[step.lhs];
      *value =
          signExtend(arguments[step.lhs], argument.isPointer ? ScalarType::I64 : argument.type);
      break;
    }
    case Op::Grid:
      *value = grid[step.lhs];
      break;
    case Op::Multiprocessors:
      *value = site.multiprocessors;
      break;
    case Op::Queue:
      *value = site.queue;
      break;
    case Op::Merged:
      *value = site.withMerged ? 1 : 0;
      break;
    default:
      *value = combine(step.op, values[step.lhs], values[step.rhs]);
    }
    ++value;
  }
}

const PlanGuard *EvaluatedPlan::failedGuard() const {
  for (const PlanGuard &guard : plan.guards)
    if (values[guard.step] == 0)
      return &guard;
  return nullptr;
}

Grid EvaluatedPlan::grid() const {
  if (plan.grid.empty())
    return callerGrid;
  return {values[plan.grid[0]], values[plan.grid[1]], values[plan.grid[2]]};
}

int32_t EvaluatedPlan::extraArgument(size_t index) const {
  return static_cast<int32_t>(values[plan.extraArguments[index]]);
}

TensorMapDescription EvaluatedPlan::tensorMap(size_t index) const {
  const TensorMapPlan &map = plan.tensorMaps[index];
  TensorMapDescription description{arguments[map.baseArgument],
                                   static_cast<uint32_t>(map.extents.size()), map.elementBytes,
                                   map.swizzleBytes, map.format};
  for (size_t i = 0; i < description.rank; ++i) {
    description.extents[i] = map.extents[i];
    description.box[i] = map.box[i];
    if (i > 0)
      description.strides[i - 1] = static_cast<uint64_t>(values[map.strideSteps[i - 1]]);
  }
  return description;
}

} // namespace nereid
