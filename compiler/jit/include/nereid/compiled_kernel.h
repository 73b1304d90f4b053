// A kernel's code for one signature and one target, for inspection.
#pragma once

#include <nereid/call.h>

namespace nereid {
namespace jit {
struct Inspection;
} // namespace jit

/// What was or was not optimised at a place in the source.
struct SourceRemark {
  enum class Kind : uint8_t { Applied, Missed, Warning };
  Kind kind = Kind::Applied;
  std::string file;
  unsigned line = 0;
  unsigned column = 0;
  std::string message;
  std::string rendered; ///< `file:line:col: remark: message`, with the source line and a caret.
};

enum class Stage : uint8_t {
  Tile,     ///< What the kernel means, with no hardware.
  Wave,     ///< With layouts and shared memory.
  Llvm,     ///< Per thread, optimised.
  Assembly, ///< PTX or AMDGCN.
};

/// What a kernel takes from a multiprocessor or compute unit.
struct KernelResources {
  unsigned threads = 0;
  unsigned waveSize = 0;
  unsigned sharedBytes = 0;
  /// Of one thread. On NVIDIA only ptxas knows these two, so they are absent without it.
  std::optional<unsigned> registers;
  std::optional<unsigned> spillBytes;
  unsigned programsPerUnit = 0;
  double occupancy = 0;  ///< The share of a unit's wave slots that those programs fill.
  std::string limitedBy; ///< `registers`, `shared memory`, `waves` or `programs`.
  std::vector<std::string> matrixInstructions;
  std::vector<std::string> guards;         ///< What a launch must satisfy to take this code.
  std::vector<std::string> assemblerNotes; ///< What ptxas said about lost performance.
  /// The kernels in which a block runs several programs, from the least merged.
  std::vector<KernelResources> merged;
};

/// Cheap to copy, and safe to use from many threads.
class NEREID_API CompiledKernel {
public:
  explicit CompiledKernel(std::shared_ptr<jit::Inspection> state) : state(std::move(state)) {}

  const std::string &name() const;
  const std::string &target() const;
  std::string signature() const;
  std::vector<SourceRemark> remarks() const;

  /// The first call may compile the kernel again, since a plain compile keeps no text.
  Result<std::string> text(Stage stage) const;
  /// A code object, or a cubin, which needs ptxas.
  Result<std::string> binary() const;
  Result<KernelResources> resources() const;

private:
  std::shared_ptr<jit::Inspection> state;
};

} // namespace nereid
