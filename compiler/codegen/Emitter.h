// The emitter's state. A tile is the list of its elements that one thread holds, so the IR needs
// no aggregates, and every index calculation that does not depend on the thread folds here.
#pragma once

#include "compiler/analysis/Remarks.h"
#include "compiler/analysis/Strides.h"
#include "compiler/codegen/Isa.h"
#include "compiler/codegen/LineTable.h"
#include "compiler/codegen/TensorMemory.h"
#include "compiler/layout/SharedLayout.h"

namespace nereid::codegen {

/// Tiles that move together, in one layout: the inputs of a reduction or a scan.
using Bundle = llvm::SmallVector<Scalars, 2>;

class Emitter {
public:
  Emitter(tile::KernelOp kernel, const Target &target, llvm::Module &module,
          std::vector<DeviceMessage> &messages, Remarks &remarks);
  mlir::LogicalResult run();

  /// Emits all but the terminator, and gives the terminator's operands.
  Bundle emitBlock(mlir::Block &block);
  void emit(mlir::Operation *op);
  /// For an op that treats elements alone; on failure it notes that and gives poison.
  Bundle emitElements(mlir::Operation *op, llvm::ArrayRef<Scalars> operands, size_t count);

  /// The elements of a placed tile, a scalar, or the address of a buffer.
  Scalars get(mlir::Value value) const { return values.lookup(value); }
  llvm::Value *scalar(mlir::Value value) const { return values.find(value)->second.front(); }
  /// The same for a value that may be free, in which case it is computed in this layout.
  Scalars get(mlir::Value value, const Layout &layout);
  void set(mlir::Value value, Scalars elements) { values[value] = std::move(elements); }
  /// A scalar has a layout too: every thread holds a copy.
  Layout layoutOf(mlir::Type type) const;

  llvm::Value *threadId() const { return thread; }
  /// The thread's number with its lane cleared, in a form that the back end knows to be uniform.
  llvm::Value *firstThreadOfWave();
  /// The XOR of `entries[i]` over the set bits `i` of a thread's number, by default this one's.
  llvm::Value *combineThreadBits(llvm::ArrayRef<uint32_t> entries, llvm::Value *number = nullptr);
  llvm::Value *threadBit(unsigned bit);
  /// True in one of the threads that hold each element; null if only one does.
  llvm::Value *isOwner(const Layout &layout);

  /// Conjunction, where null stands for true.
  llvm::Value *both(llvm::Value *lhs, llvm::Value *rhs);
  /// Runs `body` where the condition holds. It must define nothing that is used afterwards.
  void when(llvm::Value *condition, llvm::function_ref<void()> body);
  llvm::BasicBlock *newBlock();
  void barrier(bool global = false);
  /// The shared memory that `allocateShared` gave to an op.
  llvm::Value *memoryOf(mlir::Operation *op);
  llvm::Value *offsetBy(llvm::Value *pointer, llvm::Value *bytes);
  llvm::Value *offsetBy(llvm::Value *pointer, uint32_t bytes);

  /// The role whose ops are being emitted. A kernel without roles has just one.
  struct Role {
    unsigned number = 0;
    unsigned firstThread = 0;
    unsigned threads = 0; ///< That work.
  };
  unsigned waves() const { return llvm::divideCeil(role.threads, target.waveSize); }

  Remarks &remarks;
  const Target &target;
  Builder builder;
  std::unique_ptr<Isa> isa;
  tile::KernelOp kernel;
  Role role;
  StrideAnalysis strides{/*trustsRunHints=*/false};
  mlir::Operation *current = nullptr; ///< The op that is being emitted.
  std::vector<DeviceMessage> &messages;
  llvm::Value *log = nullptr;
  llvm::SmallVector<llvm::Value *> tensorMaps;

  /// Where one role stands in a ring, as variables.
  struct Cursor {
    llvm::Value *slot, *phase;
  };
  struct Ring {
    Cursor acquire, get;
  };
  llvm::DenseMap<mlir::Value, Ring> rings;
  std::optional<TensorEmitter> tensor; ///< If the kernel uses tensor memory.

private:
  void declare();
  Scalars materialize(mlir::Value value, const Layout &layout);
  Scalars distances(mlir::Value value, const Layout &layout, const Bundle &operands);
  void emitRelabelling(mlir::Operation *op);
  void emitInlineTiles(mlir::Operation *op);

  llvm::Module &module;
  llvm::Function *function = nullptr;
  std::optional<LineTable> lines;
  llvm::Value *thread = nullptr;
  llvm::Value *entryThread = nullptr; ///< The same number, from a value that dominates everything.
  llvm::Value *waveStart = nullptr;
  llvm::Value *shared = nullptr;
  bool hasFailed = false;
  llvm::DenseMap<mlir::Value, Scalars> values;
  /// Free tiles that have been computed, for each region that is open.
  llvm::SmallVector<llvm::DenseMap<std::pair<mlir::Value, mlir::Attribute>, Scalars>, 0> computed;
};

/// The elements of a tile in layout `to`, taken from the registers of a tile whose index is
/// `map` of theirs.
Scalars pickRegisters(llvm::ArrayRef<llvm::Value *> source, const Layout &from, const Layout &to,
                      const BitMap &map, uint32_t extraIndex = 0);

// The families of ops, one file each.

void emitOp(Emitter &emitter, mlir::scf::ForOp op);
void emitOp(Emitter &emitter, mlir::scf::IfOp op);
void emitOp(Emitter &emitter, mlir::scf::WhileOp op);
void emitOp(Emitter &emitter, wave::StopOp op);

void emitOp(Emitter &emitter, tile::LoadOp op);
void emitOp(Emitter &emitter, tile::StoreOp op);
void emitOp(Emitter &emitter, tile::AtomicOp op);
void emitOp(Emitter &emitter, tile::CompareSwapOp op);
void emitOp(Emitter &emitter, tile::ClockOp op);
void emitThreadCopy(Emitter &emitter, wave::CopyOp op);
void emitRowCopy(Emitter &emitter, wave::CopyOp op);

void emitOp(Emitter &emitter, tile::PrintOp op);
void emitOp(Emitter &emitter, tile::AssertOp op);
void emitOp(Emitter &emitter, wave::FailureFlagOp op);

void emitOp(Emitter &emitter, wave::ConvertOp op);
void emitOp(Emitter &emitter, wave::WriteOp op);
void emitOp(Emitter &emitter, wave::ReadOp op);
void emitOp(Emitter &emitter, tile::GatherOp op);

void emitOp(Emitter &emitter, tile::ReduceOp op);
void emitOp(Emitter &emitter, tile::ScanOp op);
void emitOp(Emitter &emitter, wave::PartialSumOp op);
void emitOp(Emitter &emitter, wave::VoteOp op);

void emitOp(Emitter &emitter, wave::MmaOp op);
void emitOp(Emitter &emitter, wave::AwaitOp op);
void emitOp(Emitter &emitter, wave::KeepOp op);

void emitOp(Emitter &emitter, wave::RolesOp op);
void emitOp(Emitter &emitter, wave::OnceOp op);
void emitOp(Emitter &emitter, wave::TakeTurnOp op);
void emitOp(Emitter &emitter, wave::GiveTurnOp op);
void emitOp(Emitter &emitter, wave::ChannelOp op);
void emitOp(Emitter &emitter, wave::AcquireOp op);
void emitOp(Emitter &emitter, wave::PublishOp op);
void emitOp(Emitter &emitter, wave::GetOp op);
void emitOp(Emitter &emitter, wave::ReleaseOp op);
void emitOp(Emitter &emitter, wave::DrawOp op);
/// Runs `body` on one thread of the role. That is in its last wave, since small tiles go to the
/// first.
void onOneThread(Emitter &emitter, llvm::function_ref<void()> body);
/// The barrier that says that a slot of a channel is full.
llvm::Value *fullBarrier(Emitter &emitter, mlir::Value channel, llvm::Value *slot);

void emitBulkCopy(Emitter &emitter, wave::CopyOp op);
void emitOp(Emitter &emitter, wave::StoreBulkOp op);

} // namespace nereid::codegen
