// A kernel of a bundle, as `run`, `check` and `bench` launch it.
#pragma once

#include "compiler/tools/nereid/CommandLine.h"

#include <nereid/bundle.h>

namespace nereid::cli {

/// By its first bytes.
bool isBundleFile(const std::string &path);

/// The line's kernel, of the bundle that the line names. It refuses the options of a compile.
Result<Bundle::Kernel> openBundledKernel(const CommandLine &line, const PrintHandler &onPrint);

/// Gives the variant that the bundle chose, for people.
Result<std::string> launchBundledKernel(const Bundle::Kernel &kernel, Device device,
                                        std::string_view grid, std::span<const Named> values);

} // namespace nereid::cli
