// The value of `--grid`.
#pragma once

#include <nereid/call.h>

namespace nereid::cli {

/// Up to three comma-separated expressions over integers and the kernel's integer parameters, with
/// `+`, `-`, `*`, `//`, parentheses, `cdiv`, `min` and `max`.
Result<Grid> evaluateGrid(std::string_view text, const Bindings &bindings);

} // namespace nereid::cli
