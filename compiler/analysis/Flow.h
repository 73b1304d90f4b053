// How values pass through loops and branches, for analyses that need not tell one from another.
#pragma once

#include <mlir/Interfaces/ControlFlowInterfaces.h>

namespace nereid {

/// The operands that a result of control flow, or an argument of one of its regions, is taken from.
/// There are none for any other value, or for a loop's counter.
llvm::SmallVector<mlir::OpOperand *> flowsInto(mlir::Value value);

/// The reverse: what an operand of control flow, or of one of its terminators, is passed on to.
llvm::SmallVector<mlir::Value> flowsFrom(mlir::OpOperand &operand);

} // namespace nereid
