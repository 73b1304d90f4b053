// A signature's entries as the requirements by which bundles and frozen modules choose a variant.
#pragma once

#include "compiler/jit/Values.h"
#include "runtime/bundle/BundleFormat.h"

namespace nereid::jit {

/// Whose arguments are to be matched. A bundle takes a descriptor as the tuple of what is passed
/// and a function by its bare name; the JIT takes a `TensorDescriptor` and a qualified name.
enum class Caller : uint8_t { Bundle, Jit };

/// `passed` counts the run-time arguments so far. Fails on a constant that no launch can pass.
Result<BundleRequirement> toRequirement(const SignatureEntry &entry, Caller caller,
                                        uint32_t &passed);

} // namespace nereid::jit
