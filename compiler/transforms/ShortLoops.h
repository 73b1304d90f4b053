// Loops whose number of iterations is a small constant.
#pragma once

#include "compiler/transforms/Context.h"

namespace nereid {

/// How often a loop runs, if that is a constant from 1 to `most`.
std::optional<unsigned> fewIterations(mlir::scf::ForOp loop, unsigned most);

/// Writes out loops of a few iterations that only load and compute.
void unrollShortLoops(tile::KernelOp kernel, KernelContext &context);

} // namespace nereid
