// Whole files, read and replaced.
#pragma once

#include "runtime/ReadFile.h"

#include <string_view>

namespace nereid::jit {

/// A reader sees the old file or the new one, whenever the writer fails or is killed.
Status replaceFile(const std::string &path, std::string_view bytes);

} // namespace nereid::jit
