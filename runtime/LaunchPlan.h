// Evaluates a kernel's launch plan for one launch, without allocating.
#pragma once

#include "runtime/KernelImage.h"

#include <nereid/argument.h>

#include <array>
#include <span>

namespace nereid {

// Bounds that let a launch keep everything on the stack.
constexpr size_t kMaxKernelArguments = 256; ///< The plan's extra arguments included.
constexpr size_t kMaxPlanSteps = 1024;
constexpr size_t kMaxTensorMaps = 16;
constexpr size_t kMaxTensorRank = 5;

/// Checks the bounds above and every index in the image. All that follows assumes that this passed.
Status verify(const KernelImage &image);

/// Whether they have one target and take the same arguments.
bool areInterchangeable(const KernelImage &lhs, const KernelImage &rhs);

/// Checks a plan alone, but for what it says about the kernel's arguments.
bool isWellFormed(const LaunchPlan &plan);

/// Refuses a negative side, or one that does not fit a program id.
Status verify(Grid grid);

/// The value of a step that is no leaf.
int64_t combine(PlanStep::Op op, int64_t lhs, int64_t rhs);

/// What a plan may ask about the place where it runs.
struct LaunchSite {
  unsigned multiprocessors = 1;
  int queue = -1;
  bool withMerged = false;
};

/// One tensor map of one launch. Dimensions go innermost first.
struct TensorMapDescription {
  uint64_t base;
  uint32_t rank;
  uint32_t elementBytes;
  uint32_t swizzleBytes;
  TensorMapPlan::Format format;
  std::array<uint64_t, kMaxTensorRank> extents;
  std::array<uint64_t, kMaxTensorRank - 1> strides; ///< In bytes, from the second dimension on.
  std::array<uint32_t, kMaxTensorRank> box;
};

/// The values of a plan's steps. It refers to the image and the arguments, which must outlive it.
class EvaluatedPlan {
public:
  /// `arguments` has one word from `encodeArgument` for each of `image.arguments`.
  EvaluatedPlan(const KernelImage &image, std::span<const uint64_t> arguments, Grid grid,
                LaunchSite site);

  /// The first guard that does not hold, or null. The rest means nothing unless this is null.
  const PlanGuard *failedGuard() const;
  /// The grid to launch.
  Grid grid() const;
  int32_t extraArgument(size_t index) const;
  TensorMapDescription tensorMap(size_t index) const;

private:
  const LaunchPlan &plan;
  std::span<const uint64_t> arguments;
  Grid callerGrid;
  std::array<int64_t, kMaxPlanSteps> values;
};

} // namespace nereid
