// The passes as MLIR passes, and their order.
#pragma once

#include "compiler/analysis/Remarks.h"
#include "compiler/common/CompileOptions.h"

#include <mlir/Pass/PassManager.h>

namespace nereid {

/// What the passes of one pipeline share. It must outlive them.
struct Job {
  CompileOptions options;
  Remarks remarks;
};

/// Each adds passes on `tile.kernel`. The first rewrites within the tile dialect. The second lowers
/// to the wave dialect, ready to emit, and fails only if the tiles cannot fit shared memory.
void addTilePasses(mlir::OpPassManager &kernels, Job &job);
void addWavePasses(mlir::OpPassManager &kernels, Job &job);

/// Makes each pass, and the two pipelines, known to MLIR's command line.
void registerPasses(Job &job);

} // namespace nereid
