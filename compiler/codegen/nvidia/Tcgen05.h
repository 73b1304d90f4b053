// Tensor memory as PTX's `tcgen05` instructions, for single blocks.
#pragma once

#include "compiler/codegen/TensorUnit.h"

namespace nereid::codegen {

class Tcgen05 final : public TensorUnit {
public:
  explicit Tcgen05(Builder &builder) : builder(builder) {}

  void allocate(llvm::Value *shared, unsigned columns) override;
  void deallocate(llvm::Value *address, unsigned columns) override;
  void fenceBeforeSync() override;
  void fenceAfterSync() override;
  Scalars read(Emitter &emitter, llvm::Value *address, mlir::Type tile, unsigned columns) override;
  void write(Emitter &emitter, llvm::Value *address, mlir::Value tile) override;
  void writeScales(Emitter &emitter, llvm::Value *address, mlir::Value tile,
                   const ScaleCells &cells) override;
  void waitWrites() override;
  void issue(Emitter &emitter, const TensorProduct &work) override;
  void arriveAfterProducts(llvm::Value *barrier) override;

private:
  void copyScales(Emitter &emitter, llvm::Value *address, mlir::Value buffer,
                  const ScaleCells &cells);

  Builder &builder;
};

} // namespace nereid::codegen
