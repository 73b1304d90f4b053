// What the emitter needs from a chip with `TensorMemory`. Addresses there are `i32`.
#pragma once

#include "compiler/codegen/Isa.h"
#include "compiler/layout/TensorMemory.h"

namespace nereid::codegen {

/// The instructions of one `wave.mma` or `wave.issue`.
struct TensorProduct {
  Product product;
  mlir::Value lhs, rhs;    ///< A left operand that is a tile has been written to `operand`.
  mlir::ValueRange scales; ///< Those that are buffers have yet to be copied to `scaleCells`.
  mlir::Type result;
  unsigned steps = 0, columns = 0;
  llvm::Value *sum = nullptr, *operand = nullptr, *scaleCells = nullptr;
  llvm::Value *adds = nullptr; ///< An `i1`; if false the old sum is not read.
};

class TensorUnit {
public:
  /// One whole wave takes columns, waiting for them if need be. Their address goes to `shared`.
  virtual void allocate(llvm::Value *shared, unsigned columns) = 0;
  virtual void deallocate(llvm::Value *address, unsigned columns) = 0;

  /// An access to tensor memory is ordered after another thread's only if that thread fences before
  /// the two synchronise, and this one after.
  virtual void fenceBeforeSync() = 0;
  virtual void fenceAfterSync() = 0;

  /// This thread's elements of a placed sum, once they have arrived; zeros from `columns` on.
  virtual Scalars read(Emitter &emitter, llvm::Value *address, mlir::Type tile,
                       unsigned columns) = 0;
  /// Starts to write a placed sum or left operand, or an operand's scales. Whole waves take part.
  virtual void write(Emitter &emitter, llvm::Value *address, mlir::Value tile) = 0;
  virtual void writeScales(Emitter &emitter, llvm::Value *address, mlir::Value tile,
                           const ScaleCells &cells) = 0;
  virtual void waitWrites() = 0;

  /// A lone thread starts a product.
  virtual void issue(Emitter &emitter, const TensorProduct &work) = 0;
  /// Arrives once all that this thread has issued is complete, and does not wait for that.
  virtual void arriveAfterProducts(llvm::Value *barrier) = 0;

protected:
  ~TensorUnit() = default;
};

} // namespace nereid::codegen
