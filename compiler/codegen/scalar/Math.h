// The functions of `tile.math`, for one element.
#pragma once

#include "compiler/codegen/ScalarIsa.h"

namespace nereid::codegen {

/// Emits a function of `dialects/tile/MathFunctions.h`. What is not a few instructions becomes a
/// call into libclc, which the back end inlines.
llvm::Value *emitMath(ScalarIsa &isa, llvm::StringRef name, llvm::ArrayRef<llvm::Value *> operands);

/// The precise `sin` or `cos` of several `float` values, in less code than one by one.
llvm::SmallVector<llvm::Value *, 8> emitSines(ScalarIsa &isa, llvm::ArrayRef<llvm::Value *> angles,
                                              bool cosine);

/// The `/` of two `float` values: within two units in the last place over the whole range. With
/// `PackedFloat` the dividend may be a pair. With `isRounded` the quotient becomes a whole number,
/// so its last bit counts.
llvm::Value *emitDivision(ScalarIsa &isa, llvm::Value *dividend, llvm::Value *divisor,
                          bool isRounded = false);

/// Converts toward zero. A value out of range gives an unspecified integer, never poison.
llvm::Value *emitFloatToInteger(Builder &builder, llvm::Value *value, llvm::Type *type,
                                bool isSigned);

} // namespace nereid::codegen
