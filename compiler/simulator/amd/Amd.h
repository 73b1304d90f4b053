// The groups of AMDGPU intrinsics. Each function gives nothing for a name outside its group.
#pragma once

#include "compiler/simulator/lower/Call.h"
#include "compiler/simulator/machine/Machine.h"

namespace nereid::simulator::amd {

std::optional<Rows> lowerLaneExchange(Builder &b, const Call &call);
std::optional<Rows> lowerMemory(Builder &b, const Call &call);
std::optional<Rows> lowerAsync(Builder &b, const Call &call);
std::optional<Rows> lowerMatrix(Builder &b, const Call &call);

/// Whether the instruction set is RDNA's, or descends from it.
inline bool isRdna(const Target &target) {
  return target.matrix == MatrixFamily::Rdna3 || target.matrix == MatrixFamily::Rdna4 ||
         target.matrix == MatrixFamily::Cdna5;
}

/// What `fp8` or `bf8` means on this chip.
inline Type eightBitFloat(const Target &target, bool isBf8) {
  if (target.fp8 == Fp8Encoding::Fnuz)
    return isBf8 ? kE5M2Fnuz : kE4M3Fnuz;
  return isBf8 ? kE5M2 : kE4M3;
}

/// Completes the wave's LDS accesses, which a load to LDS could otherwise overtake. The fence of a
/// barrier does that too, but LLVM leaves it out of a program of one wave.
void waitForShared(Builder &b, bool unlessAlone);
/// Completes all but the latest `pending` copies of a counter.
void waitForCopies(Builder &b, Queue Wave::*counter, Word pending);

} // namespace nereid::simulator::amd
