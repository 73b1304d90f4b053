// From a caller's values to the words that a kernel receives.
#pragma once

#include "runtime/KernelImage.h"

#include <nereid/argument.h>

#include <optional>

namespace nereid {

/// Gives `value` as the kernel receives it, in the low bytes of a word whose other bytes are zero.
/// There is none if the value does not suit: a wrong kind or pointee, an integer that the type
/// cannot hold, or one that is not a multiple of the divisor. An integer suits a float parameter.
std::optional<uint64_t> encodeArgument(const KernelArgument &parameter, const Argument &value);

/// What `parameter` takes, for messages: "a pointer to fp16 aligned to 16 bytes", "an i32".
std::string describe(const KernelArgument &parameter);

} // namespace nereid
