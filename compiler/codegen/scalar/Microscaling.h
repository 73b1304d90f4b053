// Elements of the microscaling formats, widened and scaled by the chip's own conversions.
#pragma once

#include "compiler/codegen/ScalarIsa.h"

namespace nereid::codegen {

/// The elements of `tile.math "scaled_FORMAT"`, or nothing if the chip lacks `Fp4Casts`.
std::optional<Scalars> emitScaled(ScalarIsa &isa, llvm::StringRef format,
                                  llvm::ArrayRef<llvm::Value *> codes,
                                  llvm::ArrayRef<llvm::Value *> powers);

/// Multiplies an even number of `bfloat` values by a `float` that is a power of two or NaN.
Scalars scalePairs(Builder &builder, llvm::ArrayRef<llvm::Value *> values, llvm::Value *power);

} // namespace nereid::codegen
