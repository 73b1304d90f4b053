// Shares tensor memory among the products that the computing waves issue.
//
// Any places would give the right result, since `place-waits` takes a sum out before another
// product needs its columns. Good ones spare those waits. In each block of ops, a sum that the
// block passes on has columns of its own, and the other sums and operands take the rest in
// rotation.
//
// For `s = q @ k; o = p @ v + o * d` with 128x64 scores and a 128x128 output, `o` has columns 0 to
// 127, `s` the next 64, and `p`, in 16 bits, the next 32.
#pragma once

#include "compiler/layout/TensorMemory.h"

namespace nereid::scheduling {

struct TensorColumns {
  llvm::DenseMap<mlir::Operation *, TensorPlaces> places;
  unsigned end = 0;

  /// Places all products but those that are `issued` by another role, from column `first` on.
  static TensorColumns pack(tile::KernelOp kernel, const Target &target, unsigned first,
                            const llvm::DenseSet<mlir::Operation *> &issued = {});
};

/// Whether the op is a `wave.mma` that sums in tensor memory.
bool isTensorProduct(mlir::Operation *op, const Target &target);

/// What a block must reserve in order to have this many columns.
unsigned reservedColumns(unsigned used);
/// Sets the kernel's `wave.columns` to that.
void reserveColumns(tile::KernelOp kernel, unsigned used);

/// Whether two products are instructions of one shape, which the hardware keeps in order.
bool runInOrder(wave::MmaOp earlier, wave::MmaOp later);

/// Whether an op takes any of the columns of a product's sum, or of its left operand and scales.
bool overwritesSum(mlir::Operation *op, wave::MmaOp product);
bool overwritesOperands(mlir::Operation *op, wave::MmaOp product);
/// Whether the sum of `later` is where that of `earlier` is, and all else that they need is apart.
bool continuesInPlace(wave::MmaOp earlier, wave::MmaOp later);

/// After the waits are placed: a sum that is taken out only to be put back stays where it is, also
/// from one iteration to the next. Adds a barrier before waves write cells that others may read.
void keepSumsInPlace(tile::KernelOp kernel);

} // namespace nereid::scheduling
