// Lowers the ops that treat each element alone.
#pragma once

#include "compiler/codegen/ScalarIsa.h"

namespace nereid::codegen {

/// Emits an `arith` op (a scalar constant too), `tile.addptr`, `ptr_cast`, `fp_cast`, `math`,
/// `hint` or `inline_asm` for a batch of elements. Each operand has one value for each element,
/// and so has each result. Neighbours in the batch share a packed instruction where the chip has
/// one. Makes no basic block. A failure has been reported on the op.
mlir::FailureOr<llvm::SmallVector<Scalars, 1>> emitElementwise(ScalarIsa &isa, mlir::Operation *op,
                                                               llvm::ArrayRef<Scalars> operands);

/// Adds two lists of floats as `arith.addf` would.
Scalars emitSums(ScalarIsa &isa, const Scalars &lhs, const Scalars &rhs);

} // namespace nereid::codegen
