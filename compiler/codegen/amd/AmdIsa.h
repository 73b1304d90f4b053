// AMDGCN: the common instructions, and those that only some of AMD's chips have.
#pragma once

#include "compiler/codegen/Isa.h"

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
  void barrier(unsigned threads, bool global) override;
  void syncWave() override;
  llvm::Value *load(llvm::Type *type, const GlobalAddress &address, llvm::Value *fill) override;
  void store(llvm::Value *value, const GlobalAddress &address) override;
  void commitCopies() override {}
  /// Waits for all copies: so does the fence of the barrier that must follow.
  void waitCopies(unsigned pending) override;
  Scalars multiply(const MatrixInstruction &instruction, llvm::ArrayRef<llvm::Value *> lhs,
                   llvm::ArrayRef<llvm::Value *> rhs,
                   llvm::ArrayRef<llvm::Value *> accumulator) override;

  /// Starts to copy 16 bytes for each lane, or zeros where it is masked. The lanes land one after
  /// another from `shared`, which is the same in all of them. The source must have an offset.
  void copyToShared(llvm::Value *shared, const GlobalAddress &source);
  /// Waits for this wave's own LDS accesses, which such a copy could otherwise overtake.
  void waitShared();
  /// `ds_read_tr`: eight bytes, as `<2 x i32>`, of elements of one or two bytes.
  llvm::Value *readTransposed(llvm::Value *address, unsigned elementBytes);

  /// The `i32` of the lower and of the upper of the two lanes that differ in the one bit of `mask`,
  /// where `swapsRows` says that one instruction gives both.
  std::array<llvm::Value *, 2> swapRows(llvm::Value *word, unsigned mask);
  bool swapsRows(unsigned mask) const;

  /// The thread's number, in a form that LLVM shares with no earlier one.
  llvm::Value *threadIdAnew();

  /// Keeps LDS accesses and matrix instructions on their side of this point.
  void holdOrder();

private:
  bool isRdna() const { return target.matrix >= MatrixFamily::Rdna3; }
  llvm::Value *dpp(llvm::Value *word, unsigned control);
  llvm::Value *xorInRow(llvm::Value *word, unsigned mask);

  void fence(llvm::AtomicOrdering ordering, llvm::StringRef scope, bool global);
  uint32_t cacheBits(tile::CacheHint cache) const;
  llvm::Value *maskOffset(llvm::Value *offset, llvm::Value *predicate);
  Scalars bufferOperands(const GlobalAddress &address);
  llvm::Value *zeros();
  llvm::Value *multiplyWmma(llvm::Intrinsic::ID id, llvm::ArrayRef<llvm::Value *> first,
                            llvm::ArrayRef<llvm::Value *> second, llvm::Value *sum);
  llvm::Value *multiplyMfma(const MatrixInstruction &instruction, llvm::Intrinsic::ID id,
                            llvm::ArrayRef<llvm::Value *> first,
                            llvm::ArrayRef<llvm::Value *> second, llvm::Value *sum);

  unsigned threadCount = Target::kMaxThreads;
  /// The alias scope of the copies to LDS, once there is one.
  llvm::MDNode *copyScope = nullptr;
};

} // namespace nereid::codegen
