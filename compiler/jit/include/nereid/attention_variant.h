// Compiles attention variants, just in time or ahead of it. docs/attention.md is the guide.
#pragma once

#include <nereid/attention.h>
#include <nereid/bundle_builder.h>

namespace nereid::attention {

/// The variant whose parts are the hooks of these modules, in order; none gives plain attention.
/// The kernels are compiled on first use, with the first module's cache and callbacks.
NEREID_API Result<Attention> compose(std::span<const Module> parts);

/// Compiles the kernels that tasks like the examples need, for `Attention::parse`. `builder` starts
/// empty, and `attention` comes from `compose`.
///
/// An example fixes the types, the head sizes, the page size, the tilings and which of the optional
/// parts are there. It leaves all other sizes free, and its pointers are not read. Rows must be
/// contiguous, and as well aligned as the example's.
NEREID_API Status makeBundle(BundleBuilder &builder, const Attention &attention,
                             std::span<const Task> examples, std::span<const std::string> targets,
                             bool assemble = true);

} // namespace nereid::attention
