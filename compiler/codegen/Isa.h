// What the emitter needs from a vendor's instruction set, one thread at a time.
#pragma once

#include "compiler/layout/MatrixInstruction.h"
#include "dialects/tile/Tile.h"
#include "runtime/Target.h"

#include <llvm/Analysis/InstSimplifyFolder.h>
#include <llvm/IR/IRBuilder.h>

#include <memory>

namespace nereid::codegen {

using Builder = llvm::IRBuilder<llvm::InstSimplifyFolder>;

/// One LLVM value for each element that a thread holds. A pointer is `ptr addrspace(1)`, a bool
/// is `i1` and an fp8 is `i8`.
using Scalars = llvm::SmallVector<llvm::Value *, 8>;

inline constexpr unsigned kGlobalSpace = 1;
inline constexpr unsigned kSharedSpace = 3;

/// Where one access of 1 to 16 bytes goes in global memory. It is aligned to its size.
struct GlobalAddress {
  /// With no `offset`, the whole address. Otherwise a base that is the same in all lanes.
  llvm::Value *base = nullptr;
  /// An `i32` number of bytes, from 0 to 2^31 - 1 together with `constant`.
  llvm::Value *offset = nullptr;
  uint32_t constant = 0;
  llvm::Value *predicate = nullptr; ///< Null for always.
  tile::CacheHint cache = tile::CacheHint::Normal;
  bool isVolatile = false;
  /// Only with an offset, on a chip with `BufferAccess`: an `i32` that is the same in all lanes.
  /// An access that many bytes or more from the base is masked off, and reads zero.
  llvm::Value *limit = nullptr;
};

/// No method makes a basic block, so each can be used in straight-line code, except where noted.
class Isa {
public:
  Isa(Builder &builder, const Target &target) : builder(builder), target(target) {}
  virtual ~Isa() = default;

  /// Sets the calling convention and the attributes of an entry point. `maxRegisters` may be 0.
  virtual void markKernel(llvm::Function &kernel, unsigned threads, unsigned maxRegisters) = 0;
  /// Called once the body is complete.
  virtual void finishKernel(llvm::Function &kernel) {}
  /// The start of the program's shared memory, aligned to 1024 bytes.
  virtual llvm::Value *sharedMemory(unsigned bytes) = 0;

  virtual llvm::Value *threadId() = 0;
  virtual llvm::Value *blockId(unsigned axis) = 0;
  /// Tells the back end that an `i32` is the same in all lanes of the wave.
  virtual llvm::Value *uniform(llvm::Value *word) = 0;

  /// The `i32` of lane `self ^ mask`. All lanes are active.
  virtual llvm::Value *shuffleXor(llvm::Value *word, unsigned mask) = 0;
  /// The `i32` of the given lane. All lanes are active.
  virtual llvm::Value *shuffleFrom(llvm::Value *word, llvm::Value *lane) = 0;

  /// Whether an `i1` is true in any lane. All lanes are active.
  virtual llvm::Value *anyLane(llvm::Value *condition) = 0;

  /// Waits for the first `threads` threads, or all if 0, and orders their shared-memory accesses.
  /// With `global` it orders their global accesses too.
  virtual void barrier(unsigned threads, bool global) = 0;
  /// Orders the shared-memory accesses of one wave's lanes.
  virtual void syncWave() = 0;

  /// Reads an `i8`, `i16`, `i32`, `<2 x i32>` or `<4 x i32>`. Where the predicate is false the
  /// result is `fill`, or zero if that is null. May make blocks.
  virtual llvm::Value *load(llvm::Type *type, const GlobalAddress &address, llvm::Value *fill) = 0;
  /// Writes a value of one of those types. May make blocks.
  virtual void store(llvm::Value *value, const GlobalAddress &address) = 0;

  /// Closes a group of this thread's copies to shared memory.
  virtual void commitCopies() = 0;
  /// Waits until at most `pending` groups are in flight.
  virtual void waitCopies(unsigned pending) = 0;

  /// One synchronous matrix instruction. Operands and result are in slot order.
  virtual Scalars multiply(const MatrixInstruction &instruction, llvm::ArrayRef<llvm::Value *> lhs,
                           llvm::ArrayRef<llvm::Value *> rhs,
                           llvm::ArrayRef<llvm::Value *> accumulator) = 0;

protected:
  Builder &builder;
  const Target &target;
};

std::unique_ptr<Isa> makeAmdIsa(Builder &builder, const Target &target);

} // namespace nereid::codegen
