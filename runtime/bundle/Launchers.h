// Generates the source that embeds a bundle in a program and gives its kernels typed launchers.
#pragma once

#include "runtime/bundle/BundleFormat.h"

namespace nereid {

struct LauncherSource {
  std::string header; ///< For C and C++: `NAME_kernel(...)` and `NAME::kernel(...)`.
  std::string source; ///< Holds the bundle's bytes. It is C and C++, and needs no `header`.
};

/// `name` must be a C identifier. `bundle` is the output of `writeBundle`.
Result<LauncherSource> generateLaunchers(std::string_view name, std::string_view bundle);

} // namespace nereid
