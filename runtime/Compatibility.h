// Which compiled code, and which grids, a chip can run.
#pragma once

#include "runtime/Target.h"

#include <nereid/argument.h>

#include <optional>
#include <string_view>

namespace nereid {

/// How far code for `target` is from a chip of `architecture`: 0 is code for that chip alone, and
/// none means that it cannot run there. AMD code runs on one chip only. PTX runs on all later
/// NVIDIA chips, unless its target has a suffix. On `sm_120`, `sm_120a` gives 0, `sm_120` 1,
/// `sm_89` 32, and `sm_90a` none.
std::optional<unsigned> targetDistance(std::string_view target, std::string_view architecture);

/// Machine code, unlike PTX, runs only within its major version.
bool runsCubin(std::string_view target, std::string_view architecture);

/// The nearest row of the target table, or empty.
std::string_view nearestTarget(std::string_view architecture);

/// Refuses a grid of programs with so many threads that `target` cannot number.
Status checkGrid(const Target &target, uint32_t threads, Grid grid);

/// Whether the log of ptxas, or of a driver, says that a kernel's instructions need more registers
/// than its threads can have.
bool lacksRegisters(std::string_view log);

} // namespace nereid
