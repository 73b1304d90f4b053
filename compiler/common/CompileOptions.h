// What one compile is asked for.
#pragma once

#include "runtime/Target.h"

namespace nereid {

struct CompileOptions {
  const Target *target = nullptr;
  unsigned numWarps = 4;
  unsigned numStages = 0;    ///< 0 takes the target's default.
  unsigned maxRegisters = 0; ///< Triton's `maxnreg`; 0 for no limit.
  /// Allows transforms that need a launch guard. The plain variant is compiled without.
  bool speculate = true;
  /// Allows the rewrites that may change how floats round, such as the softmax algebra.
  bool reassociate = true;
  bool fuse = true;         ///< Allows a multiplication and an addition to become one instruction.
  bool optimize = true;     ///< False runs only the passes that every kernel needs.
  bool cooperative = false; ///< All programs are resident at once, so the grid must stay as it is.
  bool dependent = false;   ///< A launch may start before the one in front of it has ended.
  bool pinned = false;      ///< `numWarps` and `numStages` are orders, and not hints.
  bool merge = false;       ///< Also compiles a kernel in which a block runs several programs.
  bool keepText = false;    ///< Fills `Compilation::tile`, `wave`, `llvm` and `assembly`.
  bool keepBitcode = false; ///< Fills `Compilation::bitcode`, which the simulator runs.

  bool overlapsLaunches() const {
    return dependent && !cooperative && target->has(DependentLaunch);
  }
};

} // namespace nereid
