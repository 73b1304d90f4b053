// The swizzles that tensor maps and matrix descriptors share (PTX ISA, "Swizzling Modes").
#pragma once

#include "compiler/simulator/machine/Code.h"

namespace nereid::simulator::ptx {

/// The copy engine and `wgmma` move shared memory in pieces of this size.
inline constexpr unsigned kChunkBytes = 16;

/// XORs the number of the 128-byte line into the number of the chunk, over a span of 32, 64 or
/// 128 bytes. A span of 0 or 16 leaves the address as it is.
constexpr Word swizzle(Word address, unsigned span) {
  return span == 0 ? address : address ^ (address >> 3 & (span - kChunkBytes));
}

} // namespace nereid::simulator::ptx
