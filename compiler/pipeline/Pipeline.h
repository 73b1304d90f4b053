// The passes as MLIR passes, and their order.
#pragma once

#include "compiler/analysis/Remarks.h"
#include "compiler/common/CompileOptions.h"
#include "dialects/tile/Tile.h"

#include <mlir/Pass/PassManager.h>

namespace nereid {

/// What the passes of one pipeline share. It must outlive them.
struct Job {
  CompileOptions options;
  Remarks remarks;
};

/// Rewriting and viewing stay within the tile dialect, and only the first changes how floats round.
/// Scheduling leaves the kernel ready to emit, and fails only if the tiles cannot fit shared
/// memory.
enum class Phase : uint8_t { Rewriting, Viewing, Placing, Scheduling };

mlir::LogicalResult runPhases(tile::KernelOp kernel, Job &job, Phase first, Phase last);

/// As text that `nereid-opt` reads, with its locations.
std::string printKernel(tile::KernelOp kernel);

/// Makes each pass, and the two pipelines, known to MLIR's command line.
void registerPasses(Job &job);

} // namespace nereid
