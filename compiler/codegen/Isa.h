// What the emitter needs from a vendor's instruction set, one thread at a time.
#pragma once

#include "compiler/layout/MatrixInstruction.h"
#include "dialects/wave/Wave.h"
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

/// A box of consecutive rows. All values are the same in all lanes.
struct GlobalRows {
  llvm::Value *base = nullptr;
  llvm::Value *stride = nullptr; ///< An `i64` number of elements, not negative.
  /// How many rows and columns are read, as `i32`. The rest of the box is filled with zeros.
  llvm::Value *validRows = nullptr, *validColumns = nullptr;
  unsigned rows = 0, columns = 0, elementBytes = 0;
  unsigned pitch = 0; ///< In shared memory, as in `wave::BufferType`.
  tile::CacheHint cache = tile::CacheHint::Normal;
};

/// What a chip with `BulkCopy` has: the copy engine, and the barriers in shared memory through
/// which roles hand its work over. A null predicate means always.
class CopyEngine {
public:
  /// Makes a parameter of type `ptr` a tensor map, and gives the address that copies take.
  virtual llvm::Value *declareTensorMap(llvm::Argument &parameter) = 0;
  virtual void prefetchTensorMap(llvm::Value *map) = 0;

  /// True in one lane of the wave, the same one every time.
  virtual llvm::Value *elect() = 0;
  virtual void setRegisterLimit(unsigned count, bool grows) = 0;

  virtual void initBarrier(llvm::Value *barrier, unsigned arrivals, llvm::Value *predicate) = 0;
  virtual void publishBarriers() = 0;
  virtual void arrive(llvm::Value *barrier, llvm::Value *predicate) = 0;
  virtual void arriveExpecting(llvm::Value *barrier, unsigned bytes) = 0;
  /// Arrives once this thread's own copies so far have landed, and does not wait for that.
  virtual void arriveAfterCopies(llvm::Value *barrier) = 0;
  /// Returns once the phase of this `i32` parity is complete.
  virtual void waitBarrier(llvm::Value *barrier, llvm::Value *parity) = 0;

  /// Coordinates are `i32`, innermost first.
  virtual void loadBulk(llvm::Value *shared, llvm::Value *barrier, llvm::Value *map,
                        llvm::ArrayRef<llvm::Value *> coordinates) = 0;
  /// Issues the store, or with `adds` the reduction, and commits it as one group.
  virtual void storeBulk(llvm::Value *shared, llvm::Value *map,
                         llvm::ArrayRef<llvm::Value *> coordinates, bool adds,
                         llvm::Value *predicate) = 0;
  /// Waits until at most `pending` of this thread's groups still read shared memory.
  virtual void waitBulkReads(unsigned pending) = 0;
  /// Waits until all of them have reached global memory.
  virtual void waitBulkStores() = 0;
  /// Orders this thread's accesses before those of the copy engine and of warp groups: to shared
  /// memory, or with `global` to all.
  virtual void fenceAsyncProxy(bool global) = 0;

protected:
  ~CopyEngine() = default;
};

class Emitter;
class ScalarIsa;
class TensorUnit;

/// What a chip with `WarpGroups` has.
class WarpGroupUnit {
public:
  /// Starts a whole product, as one group. `sum` holds the accumulator and receives the result.
  virtual void startProduct(Emitter &emitter, wave::MmaOp op, Scalars &sum) = 0;
  /// Keeps the assembler from moving instructions past this point.
  virtual void pinOrder() = 0;
  /// Waits until at most `pending` groups are in flight. The values are tied through the wait, so
  /// that their uses stay behind it.
  virtual Scalars waitGroup(unsigned pending, llvm::ArrayRef<llvm::Value *> values) = 0;
  /// `group` is the caller's own number, 0 or 1.
  virtual void takeTurn(llvm::Value *group) = 0;
  virtual void giveTurn(llvm::Value *group, llvm::Value *predicate) = 0;

protected:
  ~WarpGroupUnit() = default;
};

/// A method that names a feature of the target table may only be called where the chip has it.
///
/// No method makes a basic block, so each can be used in straight-line code, except where noted.
class Isa {
public:
  Isa(Builder &builder, const Target &target) : builder(builder), target(target) {}
  virtual ~Isa() = default;

  /// Sets the calling convention and the attributes of an entry point. `maxRegisters` may be 0.
  virtual void markKernel(llvm::Function &kernel, unsigned threads, unsigned maxRegisters) = 0;
  /// Whether source lines go into the code as directives for an assembler, and not as DWARF.
  virtual bool linesAreDirectives() const { return false; }
  /// Called once the body is complete.
  virtual void finishKernel(llvm::Function &kernel) {}
  /// The start of the program's shared memory, aligned to 1024 bytes.
  virtual llvm::Value *sharedMemory(unsigned bytes) = 0;
  /// The same address, in a register that the back end keeps and does not compute anew.
  virtual llvm::Value *holdAddress(llvm::Value *shared) { return shared; }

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

  /// The `i32` of the lower and of the upper of two lanes that differ in the one bit of `mask`, if
  /// one instruction gives both.
  virtual bool swapsLanes(unsigned mask) const { return false; }
  virtual std::array<llvm::Value *, 2> swapLanes(llvm::Value *word, unsigned mask) { return {}; }
  /// One bit of an `i32`.
  virtual llvm::Value *testBit(llvm::Value *word, unsigned bit);
  /// The thread's number in a form that LLVM shares with no earlier one; null if the back end
  /// recomputes indices well enough by itself.
  virtual llvm::Value *threadIdAnew() { return nullptr; }

  /// Waits for the `threads` of a role, or for the whole block if that is 0, and orders their
  /// shared-memory accesses. With `global` it orders their global accesses too.
  virtual void barrier(unsigned role, unsigned threads, bool global) = 0;
  /// `tile.await_launch` and `tile.admit_launch`. Without `DependentLaunch` they need no code.
  virtual void awaitLaunch() {}
  virtual void admitLaunch() {}
  /// Orders the shared-memory accesses of one wave's lanes.
  virtual void syncWave() = 0;

  /// Reads an `i8`, `i16`, `i32`, `<2 x i32>` or `<4 x i32>`. Where the predicate is false the
  /// result is `fill`, or zero if that is null. May make blocks.
  virtual llvm::Value *load(llvm::Type *type, const GlobalAddress &address, llvm::Value *fill) = 0;
  /// Writes a value of one of those types. May make blocks.
  virtual void store(llvm::Value *value, const GlobalAddress &address) = 0;

  /// `MatrixLoad` or `TransposingRead`: the words that the wave reads together for each lane.
  virtual Scalars loadMatrices(llvm::Value *address, unsigned words, bool transposed,
                               unsigned elementBytes) = 0;
  /// `MatrixStore`.
  virtual void storeMatrices(llvm::Value *address, llvm::ArrayRef<llvm::Value *> words,
                             bool transposed);

  /// Starts to copy some bytes for each lane, or zeros where it is masked. With `AsyncCopy` or
  /// `AsyncToShared` those are 4, 8 or 16. With `DirectToShared` they are 16, the source has an
  /// offset, and the lanes land one after another from `shared`, which is the same in all of them.
  virtual void copyAsync(llvm::Value *shared, const GlobalAddress &source, unsigned bytes) = 0;
  /// `TensorCopy`: starts to copy rows for the whole wave. It counts as one copy of a view, even if
  /// it has nothing to read.
  virtual void copyRows(llvm::Value *shared, const GlobalRows &source);
  /// Waits until at most `pending` of those are in flight.
  virtual void waitRows(unsigned pending) {}
  /// Waits for this wave's own reads of shared memory, where such a copy could overtake them.
  virtual void waitShared() {}
  /// Closes a group of this thread's copies.
  virtual void commitCopies() = 0;
  /// Waits until at most `pending` are in flight, counted as in `wave.await`.
  virtual void waitCopies(unsigned pending) = 0;

  /// One synchronous matrix instruction. Operands and result are in slot order, and so are the two
  /// `scales` of a scaled one.
  virtual Scalars multiply(const MatrixInstruction &instruction, llvm::ArrayRef<llvm::Value *> lhs,
                           llvm::ArrayRef<llvm::Value *> rhs,
                           llvm::ArrayRef<llvm::Value *> accumulator,
                           llvm::ArrayRef<Scalars> scales = {}) = 0;
  /// How many bytes of operands each lane should read ahead of them; 0 leaves that to
  /// the back end.
  virtual unsigned readAheadBytes() const { return 0; }
  /// Keeps them, and accesses to shared memory, on their side of this point; or else `everything`.
  virtual void holdOrder(bool everything) {}

  /// Math, conversions and atomics.
  virtual ScalarIsa &scalar() = 0;
  /// `BulkCopy`, `WarpGroups` and `TensorMemory`.
  virtual CopyEngine &copyEngine();
  virtual WarpGroupUnit &warpGroups();
  virtual TensorUnit &tensorUnit();

protected:
  Builder &builder;
  const Target &target;
};

std::unique_ptr<Isa> makeIsa(Builder &builder, const Target &target);

} // namespace nereid::codegen
