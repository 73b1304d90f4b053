// `tile.inline_asm`: the user's own PTX or AMDGCN.
#pragma once

#include "compiler/codegen/ScalarIsa.h"

namespace nereid::codegen {

/// Checks the constraints and the operand references, which LLVM would take on trust, and emits
/// one statement for each `pack` elements. A failure has been reported on the op.
mlir::FailureOr<llvm::SmallVector<Scalars, 1>>
emitUserAssembly(ScalarIsa &isa, tile::InlineAsmOp op, llvm::ArrayRef<Scalars> operands);

} // namespace nereid::codegen
