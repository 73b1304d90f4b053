// AMDGCN: the common instructions, and those that only some of AMD's chips have.
#pragma once

#include "compiler/codegen/Isa.h"
#include "compiler/codegen/amd/AmdScalarIsa.h"

namespace nereid::codegen {

class AmdIsa final : public Isa {
public:
  using Isa::Isa;

  void markKernel(llvm::Function &kernel, unsigned threads, unsigned maxRegisters) override;
  void finishKernel(llvm::Function &kernel) override;
  llvm::Value *sharedMemory(unsigned bytes) override;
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
  void commitCopies() override {}
  void waitCopies(unsigned pending) override;
  Scalars multiply(const MatrixInstruction &instruction, llvm::ArrayRef<llvm::Value *> lhs,
                   llvm::ArrayRef<llvm::Value *> rhs, llvm::ArrayRef<llvm::Value *> accumulator,
                   llvm::ArrayRef<Scalars> scales) override;
  void copyAsync(llvm::Value *shared, const GlobalAddress &source, unsigned bytes) override;
  void copyRows(llvm::Value *shared, const GlobalRows &source) override;
  void waitRows(unsigned pending) override;
  void waitShared() override;
  Scalars loadMatrices(llvm::Value *address, unsigned words, bool transposed,
                       unsigned elementBytes) override;
  bool swapsLanes(unsigned mask) const override;
  std::array<llvm::Value *, 2> swapLanes(llvm::Value *word, unsigned mask) override;
  llvm::Value *threadIdAnew() override;
  /// Two batches are in registers at once, and RDNA3 has few to spare, because both halves of a
  /// wave hold every operand.
  unsigned readAheadBytes() const override {
    return target.matrix == MatrixFamily::Rdna3 ? 32 : 64;
  }
  void holdOrder(bool everything) override;
  ScalarIsa &scalar() override { return scalarIsa; }

private:
  bool isRdna() const { return target.matrix >= MatrixFamily::Rdna3; }
  llvm::Value *dpp(llvm::Value *word, unsigned control);
  llvm::Value *xorInRow(llvm::Value *word, unsigned mask);

  void fence(llvm::AtomicOrdering ordering, llvm::StringRef scope, bool global);
  uint32_t cacheBits(tile::CacheHint cache) const;
  llvm::Value *maskOffset(llvm::Value *offset, llvm::Value *predicate);
  Scalars bufferOperands(const GlobalAddress &address);
  llvm::Value *zeros();

  AmdScalarIsa scalarIsa{builder, target};
  unsigned threadCount = Target::kMaxThreads;
  /// The alias scope of the copies to LDS, once there is one.
  llvm::MDNode *copyScope = nullptr;
};

} // namespace nereid::codegen
