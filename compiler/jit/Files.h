// Whole files, read and replaced.
#pragma once

#include <nereid/error.h>

#include <string_view>

namespace nereid::jit {

Result<std::string> readFile(const std::string &path);

/// A reader sees the old file or the new one, whenever the writer fails or is killed.
Status replaceFile(const std::string &path, std::string_view bytes);

} // namespace nereid::jit
