// Finds and checks the hooks that a variant's file defines.
#pragma once

#include "runtime/attention/Engine.h"

#include <nereid/nereid.h>

namespace nereid::attention {

using Hooks = std::array<std::optional<Kernel>, kHooks>;

/// Fails on a hook with the wrong parameters or no result, on an unused function whose name is
/// nearly a hook's, and on a file with no hook at all.
Result<Hooks> findHooks(const Module &module);

} // namespace nereid::attention
