// What the passes over one kernel share.
#pragma once

#include "compiler/analysis/Plan.h"
#include "compiler/layout/Layout.h"
#include "compiler/pipeline/Compile.h"

namespace nereid {

/// What a program takes of a multiprocessor.
struct Resources {
  unsigned sharedBytes = 0;
  unsigned extraWaves = 0;      ///< The producer's, beyond those that compute.
  unsigned launchRegisters = 0; ///< 0 leaves it to the back end.
  /// What each role sets its limit to; 0 keeps the limit of the launch.
  unsigned consumerRegisters = 0;
  unsigned producerRegisters = 0;
};

/// The extra arguments of a kernel whose blocks each run several programs. Those that depend on how
/// many blocks fit the device get their values last.
struct Persistence {
  unsigned blocks;
  std::optional<unsigned> queue; ///< Where blocks draw their programs, and do not take turns.
  /// Where the last rows of the grid, along axis 0, run side by side: how many do, and how many go
  /// before them.
  std::optional<std::pair<unsigned, unsigned>> tail;
};

struct KernelContext {
  explicit KernelContext(const CompileOptions &options)
      : options(options), plan(options.speculate),
        resources{.launchRegisters = options.maxRegisters} {
    this->options.reassociate &= options.fuse && options.optimize;
  }

  const Target &target() const { return *options.target; }
  ThreadShape threadShape() const {
    return {llvm::Log2_32(target().waveSize), llvm::Log2_32(options.numWarps)};
  }
  unsigned computeThreads() const { return options.numWarps * target().waveSize; }
  unsigned threads() const { return computeThreads() + resources.extraWaves * target().waveSize; }

  /// How many iterations of a loop's loads may be in flight, counting the current one.
  unsigned stagesOf(mlir::scf::ForOp loop) const;

  void applied(mlir::Operation *op, const llvm::Twine &message) {
    remark(Remark::Kind::Applied, op, message);
  }
  void missed(mlir::Operation *op, const llvm::Twine &message) {
    remark(Remark::Kind::Missed, op, message);
  }
  void remark(Remark::Kind kind, mlir::Operation *op, const llvm::Twine &message);

  CompileOptions options;
  PlanBuilder plan;
  Resources resources;
  std::vector<Remark> remarks;
  /// Lowered when shared memory overflows.
  unsigned stageLimit = ~0U;
  /// The largest tile that may be pipelined through shared memory when no product reads it there.
  unsigned sideRingBytes = ~0U;
  /// The last resort when shared memory overflows: nothing stays there longer than it must.
  bool savesShared = false;
  std::optional<Persistence> persistence;
};

} // namespace nereid
