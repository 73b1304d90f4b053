// PTX: the common instructions, and those that only NVIDIA's chips have.
#pragma once

#include "compiler/codegen/Isa.h"
#include "compiler/codegen/nvidia/NvidiaScalarIsa.h"
#include "compiler/codegen/nvidia/Tcgen05.h"

namespace nereid::codegen {

/// One `wgmma.mma_async` of 64 rows.
struct GroupMultiply {
  mlir::Type lhsType; ///< `f32` means TF32.
  mlir::Type rhsType;
  unsigned columns = 0;
  llvm::Value *lhsDescriptor = nullptr; ///< Null if the four words of `lhsWords` are used.
  Scalars lhsWords;
  llvm::Value *rhsDescriptor = nullptr;
  bool lhsTransposed = false;         ///< M-major in shared memory.
  bool rhsTransposed = false;         ///< N-major in shared memory.
  llvm::Value *accumulates = nullptr; ///< An `i1`; if false the old accumulator is not read.
};

class NvidiaIsa final : public Isa, public CopyEngine, public WarpGroupUnit {
public:
  using Isa::Isa;

  void markKernel(llvm::Function &kernel, unsigned threads, unsigned maxRegisters) override;
  llvm::Value *sharedMemory(unsigned bytes) override;
  llvm::Value *holdAddress(llvm::Value *shared) override;
  llvm::Value *threadId() override;
  llvm::Value *blockId(unsigned axis) override;
  llvm::Value *uniform(llvm::Value *word) override;
  llvm::Value *shuffleXor(llvm::Value *word, unsigned mask) override;
  llvm::Value *shuffleFrom(llvm::Value *word, llvm::Value *lane) override;
  llvm::Value *anyLane(llvm::Value *condition) override;
  void barrier(unsigned role, unsigned threads, bool global) override;
  void syncWave() override;
  llvm::Value *load(llvm::Type *type, const GlobalAddress &address, llvm::Value *fill) override;
  void store(llvm::Value *value, const GlobalAddress &address) override;
  Scalars multiply(const MatrixInstruction &instruction, llvm::ArrayRef<llvm::Value *> lhs,
                   llvm::ArrayRef<llvm::Value *> rhs, llvm::ArrayRef<llvm::Value *> accumulator,
                   llvm::ArrayRef<Scalars> scales) override;
  llvm::Value *testBit(llvm::Value *word, unsigned bit) override;
  bool linesAreDirectives() const override { return true; }
  void awaitLaunch() override;
  void admitLaunch() override;
  Scalars loadMatrices(llvm::Value *address, unsigned words, bool transposed,
                       unsigned elementBytes) override;
  void storeMatrices(llvm::Value *address, llvm::ArrayRef<llvm::Value *> words,
                     bool transposed) override;
  void copyAsync(llvm::Value *shared, const GlobalAddress &source, unsigned bytes) override;
  void commitCopies() override;
  void waitCopies(unsigned pending) override;
  ScalarIsa &scalar() override { return scalarIsa; }
  CopyEngine &copyEngine() override { return *this; }
  WarpGroupUnit &warpGroups() override { return *this; }
  TensorUnit &tensorUnit() override { return tcgen05; }

  llvm::Value *declareTensorMap(llvm::Argument &parameter) override;
  void prefetchTensorMap(llvm::Value *map) override;
  llvm::Value *elect() override;
  void setRegisterLimit(unsigned count, bool grows) override;
  void initBarrier(llvm::Value *barrier, unsigned arrivals, llvm::Value *predicate) override;
  void publishBarriers() override;
  void arrive(llvm::Value *barrier, llvm::Value *predicate) override;
  void arriveExpecting(llvm::Value *barrier, unsigned bytes) override;
  void arriveAfterCopies(llvm::Value *barrier) override;
  void waitBarrier(llvm::Value *barrier, llvm::Value *parity) override;
  void loadBulk(llvm::Value *shared, llvm::Value *barrier, llvm::Value *map,
                llvm::ArrayRef<llvm::Value *> coordinates) override;
  void storeBulk(llvm::Value *shared, llvm::Value *map, llvm::ArrayRef<llvm::Value *> coordinates,
                 bool adds, llvm::Value *predicate) override;
  void waitBulkReads(unsigned pending) override;
  void waitBulkStores() override;
  void fenceAsyncProxy(bool global) override;

  void startProduct(Emitter &emitter, wave::MmaOp op, Scalars &sum) override;
  void pinOrder() override;
  Scalars waitGroup(unsigned pending, llvm::ArrayRef<llvm::Value *> values) override;
  void takeTurn(llvm::Value *group) override;
  void giveTurn(llvm::Value *group, llvm::Value *predicate) override;
  void fenceGroup();
  /// Products of one shape into one accumulator. LLVM's time goes with the number of operands of
  /// each statement, so they make a single one.
  Scalars multiplyGroup(llvm::ArrayRef<GroupMultiply> chain,
                        llvm::ArrayRef<llvm::Value *> accumulator);
  void commitGroup();

private:
  NvidiaScalarIsa scalarIsa{builder, target};
  Tcgen05 tcgen05{builder};
};

} // namespace nereid::codegen
