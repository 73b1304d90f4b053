// Bounds on the input, far above real use, that keep every compile short. docs/language.md lists
// them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace nereid::frontend {

inline constexpr size_t kMaxFileBytes = size_t{8} << 20;
/// Of brackets, blocks, and values inside values.
inline constexpr unsigned kMaxNesting = 200;
inline constexpr unsigned kMaxCallDepth = 128;
/// Of expressions, statements and calls together.
inline constexpr unsigned kMaxEvaluationDepth = 2000;
inline constexpr uint64_t kMaxEvaluationSteps = 10'000'000;
/// Iterations of one `tl.static_range`.
inline constexpr size_t kMaxUnrolling = size_t{1} << 14;
/// Items of a tuple or list, or bytes of a string, that is computed at compile time.
inline constexpr size_t kMaxConstantLength = size_t{1} << 20;
inline constexpr size_t kMaxOperations = 250'000;
inline constexpr int64_t kMaxTileElements = int64_t{1} << 20;
inline constexpr size_t kMaxTileRank = 24;

/// Whether the calling thread is close to the end of its stack. Every recursion over the input
/// asks, since a host's thread may have less stack than the limits above need.
bool isStackLow();

} // namespace nereid::frontend
