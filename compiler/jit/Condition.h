// The launches that a variant may serve, as `BundleVariant::condition` says it.
#pragma once

#include "runtime/KernelImage.h"

namespace nereid::jit {

/// Empty for every launch.
using Condition = std::vector<PlanStep>;

Condition both(Condition first, const Condition &second);
/// The integer argument of that parameter is from `least` to `most`.
Condition isWithin(size_t parameter, int64_t least, int64_t most);
/// `condition` is not empty, and gives 0 or 1.
Condition negated(Condition condition);

} // namespace nereid::jit
