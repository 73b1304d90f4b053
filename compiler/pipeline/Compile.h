// The whole compiler as one function.
#pragma once

#include "runtime/KernelImage.h"
#include "runtime/Target.h"

#include <string>
#include <vector>

namespace nereid {
namespace frontend {
class SourceModule;
struct Signature;
} // namespace frontend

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
  bool keepText = false;    ///< Fills `Compilation::tile`, `wave`, `llvm` and `assembly`.
  bool keepBitcode = false; ///< Fills `Compilation::bitcode`, which the simulator runs.
};

/// What was or was not optimised at a place in the source.
struct Remark {
  enum class Kind : uint8_t { Applied, Missed, Warning };
  Kind kind;
  std::string file;
  unsigned line = 0;
  unsigned column = 0;
  std::string message;
};

/// Which run-time arguments a kernel may load and store through, as `Roots`.
struct Effects {
  uint64_t reads = 0;
  uint64_t writes = 0;
};

struct Compilation {
  KernelImage image;
  Effects effects;
  std::vector<Remark> remarks;
  std::string tile;
  std::string wave;
  std::string llvm;
  std::string assembly;
  std::string bitcode; ///< The optimised module, exactly as the back end received it.
};

/// Safe to call from many threads, on one module too.
Result<Compilation> compile(const frontend::SourceModule &module, std::string_view kernel,
                            const frontend::Signature &signature, const CompileOptions &options);

} // namespace nereid
