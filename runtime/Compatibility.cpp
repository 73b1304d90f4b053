#include "runtime/Compatibility.h"

#include <charconv>

namespace nereid {
namespace {

struct ComputeCapability {
  unsigned number = 0; ///< 90 for 9.0.
  bool isSpecific = false;
};

std::optional<ComputeCapability> parseCapability(std::string_view name) {
  if (!name.starts_with("sm_"))
    return std::nullopt;
  ComputeCapability capability;
  const char *end = name.data() + name.size();
  auto [rest, failure] = std::from_chars(name.data() + 3, end, capability.number);
  if (failure != std::errc())
    return std::nullopt;
  capability.isSpecific = rest != end;
  return capability;
}

} // namespace

std::optional<unsigned> targetDistance(std::string_view target, std::string_view architecture) {
  std::optional<ComputeCapability> code = parseCapability(target);
  std::optional<ComputeCapability> chip = parseCapability(architecture);
  if (!code || !chip)
    return target == architecture ? std::optional(0U) : std::nullopt;
  if (code->number > chip->number || (code->isSpecific && code->number != chip->number))
    return std::nullopt;
  return code->isSpecific ? 0 : 1 + chip->number - code->number;
}

bool runsCubin(std::string_view target, std::string_view architecture) {
  std::optional<ComputeCapability> code = parseCapability(target);
  std::optional<ComputeCapability> chip = parseCapability(architecture);
  return code && chip && code->number / 10 == chip->number / 10 &&
         targetDistance(target, architecture);
}

std::string_view nearestTarget(std::string_view architecture) {
  std::string_view nearest;
  unsigned least = UINT32_MAX;
  for (const Target &target : allTargets()) {
    unsigned distance = targetDistance(target.name, architecture).value_or(UINT32_MAX);
    if (distance < least) {
      nearest = target.name;
      least = distance;
    }
  }
  return nearest;
}

Status checkGrid(const Target &target, uint32_t threads, Grid grid) {
  // AMD's dispatch packet counts threads in 32 bits, not programs.
  int64_t width = target.isNvidia() ? INT32_MAX : UINT32_MAX / threads;
  int64_t height = target.has(TallGrids) ? INT32_MAX : UINT16_MAX;
  for (size_t axis = 0; axis < 3; ++axis)
    if (int64_t limit = axis == 0 ? width : height; grid[axis] < 0 || grid[axis] > limit)
      return Error("the grid's size along axis " + std::to_string(axis) + " is " +
                   std::to_string(grid[axis]) + ", and the limit on " + std::string(target.name) +
                   " is " + std::to_string(limit));
  return {};
}

bool lacksRegisters(std::string_view log) {
  return log.find("(C7600)") != std::string_view::npos ||
         log.find("(C7602)") != std::string_view::npos;
}

} // namespace nereid
