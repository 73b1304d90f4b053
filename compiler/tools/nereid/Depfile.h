// Dependencies in the syntax that Make, Ninja and CMake read.
#pragma once

#include <nereid/error.h>

#include <span>

namespace nereid::cli {

/// Fails on a path that the syntax cannot spell, such as one with a line break.
Result<std::string> formatDepfile(const std::string &target, std::span<const std::string> inputs);

} // namespace nereid::cli
