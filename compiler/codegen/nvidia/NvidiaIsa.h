// PTX: the common instructions, and those that only NVIDIA's chips have.
#pragma once

#include "compiler/codegen/Isa.h"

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

/// Shared-memory addresses are `ptr addrspace(3)`. A null predicate means always.
class NvidiaIsa final : public Isa {
public:
  using Isa::Isa;

  void markKernel(llvm::Function &kernel, unsigned threads, unsigned maxRegisters) override;
  llvm::Value *sharedMemory(unsigned bytes) override;
  llvm::Value *threadId() override;
  llvm::Value *blockId(unsigned axis) override;
  llvm::Value *uniform(llvm::Value *word) override;
  llvm::Value *shuffleXor(llvm::Value *word, unsigned mask) override;
  llvm::Value *shuffleFrom(llvm::Value *word, llvm::Value *lane) override;
  llvm::Value *anyLane(llvm::Value *condition) override;
  void barrier(unsigned threads, bool global) override;
  void syncWave() override;
  llvm::Value *load(llvm::Type *type, const GlobalAddress &address, llvm::Value *fill) override;
  void store(llvm::Value *value, const GlobalAddress &address) override;
  Scalars multiply(const MatrixInstruction &instruction, llvm::ArrayRef<llvm::Value *> lhs,
                   llvm::ArrayRef<llvm::Value *> rhs,
                   llvm::ArrayRef<llvm::Value *> accumulator) override;

  /// One bit of an `i32`, in the form that ptxas merges with the tests of its neighbours.
  llvm::Value *testBit(llvm::Value *word, unsigned bit);

  /// `ldmatrix` and `stmatrix` of 1, 2 or 4 matrices, one `i32` each.
  Scalars loadMatrices(llvm::Value *address, unsigned count, bool transposed);
  void storeMatrices(llvm::Value *address, llvm::ArrayRef<llvm::Value *> words, bool transposed);

  /// `cp.async` of 4, 8 or 16 bytes; where the source's predicate is false it writes zeros.
  void copyAsync(llvm::Value *shared, const GlobalAddress &source, unsigned bytes);
  void commitCopies() override;
  void waitCopies(unsigned pending) override;

  /// Makes a parameter of type `ptr` a 128-byte grid constant.
  static void markTensorMap(llvm::Argument &parameter);
  /// The generic address of such a parameter, as the bulk copies take it.
  llvm::Value *tensorMapAddress(llvm::Argument &parameter);
  void prefetchTensorMap(llvm::Value *map);

  /// True in one lane of the wave, the same one every time.
  llvm::Value *elect();
  void setRegisterLimit(unsigned count, bool grows);

  void initBarrier(llvm::Value *barrier, unsigned arrivals, llvm::Value *predicate);
  void publishBarriers();
  void arrive(llvm::Value *barrier, llvm::Value *predicate);
  void arriveExpecting(llvm::Value *barrier, unsigned bytes);
  /// Returns once the phase of this `i32` parity is complete.
  void waitBarrier(llvm::Value *barrier, llvm::Value *parity);

  /// Coordinates are `i32`, innermost first.
  void loadBulk(llvm::Value *shared, llvm::Value *barrier, llvm::Value *map,
                llvm::ArrayRef<llvm::Value *> coordinates);
  /// Issues the store and commits it as one group.
  void storeBulk(llvm::Value *shared, llvm::Value *map, llvm::ArrayRef<llvm::Value *> coordinates,
                 llvm::Value *predicate);
  /// Waits until at most `pending` of this thread's groups still read shared memory.
  void waitBulkReads(unsigned pending);
  /// Waits until all of them have reached global memory.
  void waitBulkStores();
  /// Orders this thread's accesses before those of `wgmma` and the copy engine: to shared memory,
  /// or with `global` to all.
  void fenceAsyncProxy(bool global = false);

  void fenceGroup();
  /// Products of one shape into one accumulator. LLVM's time goes with the number of operands of
  /// each statement, so they make a single one.
  Scalars multiplyGroup(llvm::ArrayRef<GroupMultiply> chain,
                        llvm::ArrayRef<llvm::Value *> accumulator);
  void commitGroup();
  /// `wgmma.wait_group`. The values are tied through it, so that their uses stay behind it.
  Scalars waitGroup(unsigned pending, llvm::ArrayRef<llvm::Value *> values);
};

} // namespace nereid::codegen
