// How many blocks a multiprocessor holds at once.
#pragma once

#include "runtime/Target.h"

namespace nereid {

inline constexpr unsigned kRegisterGranule = 8;

struct Occupancy {
  unsigned blocks;
  const char *limitedBy;

  /// `registers` are each thread's, and 0 if they are not known.
  static Occupancy of(const Target &target, unsigned waves, unsigned registers,
                      unsigned sharedBytes);
};

/// The registers that each thread can have while this many waves are resident.
unsigned registersFor(const Target &target, unsigned waves);

/// The shared memory that each of this many blocks can have.
unsigned sharedFor(const Target &target, unsigned blocks);

} // namespace nereid
