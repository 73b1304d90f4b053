// Which accesses the copy engine can make, and the tensor maps for them.
#pragma once

#include "compiler/schedule/Schedule.h"

namespace nereid::scheduling {

/// The box in which an access would move to or from a buffer, if its shapes allow that.
std::optional<BulkBox> boxFor(mlir::Operation *access, wave::BufferType buffer);

/// Adds the tensor map for an access to the launch plan, with its guard, and gives its number.
/// Otherwise it says in a remark why there can be none.
std::optional<unsigned> planTensorMap(mlir::Operation *access, const BulkBox &box,
                                      KernelContext &context);

/// Chooses the stores and atomic additions that go by the copy engine. It adds their tensor maps.
llvm::SmallVector<Staging, 1> planBulkStores(tile::KernelOp kernel, KernelContext &context);
/// The tile that such a store sends, from before any change of layout.
mlir::Value sentValue(mlir::Operation *store);
/// Rewrites them, and allocates their buffers where `builder` stands.
void storeInBulk(mlir::OpBuilder &builder, llvm::ArrayRef<Staging> stagings,
                 KernelContext &context);

} // namespace nereid::scheduling
