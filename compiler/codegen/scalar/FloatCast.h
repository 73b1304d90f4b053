// Conversions between float types, in hardware where the chip has it and exactly otherwise.
#pragma once

#include "compiler/codegen/ScalarIsa.h"

namespace nereid::codegen {

/// Converts each value as `tile.fp_cast` describes. `from` and `to` are element types.
Scalars emitFloatCast(ScalarIsa &isa, llvm::ArrayRef<llvm::Value *> values, mlir::Type from,
                      mlir::Type to, bool towardZero = false);

/// Rounds `float` values to nearest even as `half` or `bfloat`, two at a time.
Scalars emitNarrowing(ScalarIsa &isa, llvm::ArrayRef<llvm::Value *> values, llvm::Type *to);

/// Converts integers to any float type but fp8, rounding to nearest even.
Scalars emitIntegerToFloat(ScalarIsa &isa, llvm::ArrayRef<llvm::Value *> values, bool isSigned,
                           llvm::Type *to);

/// Whether one instruction adds or multiplies two pairs of this type. Before sm_90, LLVM makes
/// those of bfloat16 from its packed FMA.
bool hasPackedArithmetic(const Target &target, llvm::Type *type);

} // namespace nereid::codegen
