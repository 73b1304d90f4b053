// Products whose operands have scales: the chip's instructions for them, or else their decoding.
#pragma once

#include "compiler/layout/Product.h"
#include "compiler/transforms/Context.h"

namespace nereid {

/// The rows of the chip's table that can take a scaled dot, the fastest first.
llvm::SmallVector<const MatrixInstruction *> scaledInstructionsFor(tile::DotOp dot,
                                                                   const Target &target);

/// Whether some instruction takes a scaled dot as it is.
bool hasScaledInstruction(tile::DotOp dot, const KernelContext &context);

/// The `depthBits` of a scaled product. Within a block K keeps its order. Lanes that hold different
/// blocks take the highest bits, so that each lane's scales are neighbours in memory: with K = 256
/// and an instruction of 64 whose lanes take K5, it is 0 1 2 3 4 7.
BitList scaledDepthBits(const Product &product);

/// Multiplies the operands by their scales, and leaves a dot of 16-bit floats.
void decodeScales(tile::DotOp dot, const Target &target);

} // namespace nereid
