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

inline bool isSignedInteger(ScalarType type) {
  return type >= ScalarType::I8 && type <= ScalarType::I64;
}

/// Reads the low bytes of `word` that a value of `type` fills as a signed integer.
inline int64_t signExtend(uint64_t word, ScalarType type) {
  unsigned unused = 64 - 8 * sizeOf(type);
  return static_cast<int64_t>(word << unused) >> unused;
}

/// What `parameter` takes, for messages: "a pointer to fp16 aligned to 16 bytes", "an i32".
std::string describe(const KernelArgument &parameter);

} // namespace nereid
