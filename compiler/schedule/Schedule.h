// A schedule as plain data. Planning reads the IR and changes nothing, so the search can compare
// many; only the winner is materialised.
#pragma once

#include "compiler/layout/BulkBox.h"
#include "compiler/layout/SharedLayout.h"
#include "compiler/transforms/Context.h"

namespace nereid::scheduling {

/// One point of the search.
struct Choice {
  bool hasProducer = false;
  unsigned fewestStages = 1; ///< For loops with products.
  unsigned mostStages = ~0U;
  unsigned rowStages = 0; ///< Of a ring for the loops that `walksRows`; 0 for none.
  /// For an operand that a producer loads once, and a loop reads from shared memory.
  unsigned residentSlots = 1;
  /// The largest tile that may go through shared memory when no product reads it there.
  unsigned sideBytes = ~0U;
  /// The producer takes only the loads of loops, and there are no bulk stores.
  bool isLean = false;

  /// How many iterations of a loop's loads may be in flight, counting the current one.
  unsigned stagesOf(mlir::Operation *loop, const KernelContext &context) const;
};

/// A load that becomes an asynchronous copy into a ring of slots.
struct Stream {
  tile::LoadOp load;
  wave::BufferType type;
  /// What is read back from the ring. Null if the ring replaces an operand's own buffer.
  mlir::Value read;
  Layout layout;              ///< Of the threads that copy,
  std::optional<BulkBox> box; ///< unless the copy engine does, by a box or into a padded type.

  /// A copy by these threads, if one can stand for the load.
  static std::optional<Stream> byThreads(tile::LoadOp load, ThreadShape threads,
                                         const Target &target);
  /// The same, if each wave can give whole rows to the copy engine.
  static std::optional<Stream> byRows(tile::LoadOp load, ThreadShape threads, const Target &target);

  /// Whether it has so many pages that each wave of a producer should start a share of them.
  bool isSharedOut() const;
  /// The op of the load's block before which the slot must be full.
  mlir::Operation *firstReader() const;
  /// The op whose shared memory, if it has any, is no longer needed.
  mlir::Operation *replacedBuffer() const;
  /// Starts a thread's share of `source`, which is the load or a clone of it.
  void copy(mlir::OpBuilder &builder, tile::LoadOp source, mlir::Value slot) const;
  /// Makes the load's users take the tile from a slot that is defined before `firstReader`.
  void redirect(mlir::Value slot) const;
};

/// Loads that are first read together travel in one slot.
struct Group {
  llvm::SmallVector<Stream, 2> streams;
  mlir::Operation *firstReader = nullptr;

  /// Whether all of a producer's waves have a part in filling a slot.
  bool takesAllThreads() const {
    return llvm::any_of(streams, [](const Stream &it) { return !it.box || it.isSharedOut(); });
  }
};

/// Loops that run one after another can use one ring, since both roles meet them in order.
struct Channel {
  unsigned slots = 1;
  llvm::SmallVector<Group, 1> groups;
};

/// The pieces of shared memory through which some stores go to the copy engine.
struct Staging {
  wave::BufferType type;
  unsigned pieces = 0; ///< Of each wave.
  unsigned slots = 1;  ///< For each wave.
  llvm::SmallVector<mlir::Operation *, 1> stores;
};

/// How many times the producer may pass a meeting before the consumers do.
inline constexpr unsigned kMeetingSlots = 4;

/// A sum that passes from zero through products alone. It starts and ends in one block.
struct IssuedSum {
  mlir::Operation *first = nullptr; ///< Its first product, or the loop that holds that.
  mlir::Value result;
  llvm::SmallVector<wave::MmaOp, 1> products;
};

/// Slots in tensor memory, which some sums take one after another.
struct SumRing {
  unsigned slots = 1;
  llvm::SmallVector<IssuedSum, 1> sums;
};

/// A role of one thread that only starts products, whose operands a producer loads.
struct Issuer {
  /// What it needs, where it does not share a warp group with the producer.
  static constexpr unsigned kRegisters = 32;

  llvm::SmallVector<SumRing, 1> rings;
  llvm::DenseSet<mlir::Operation *> products;
  unsigned columns = 0; ///< Of tensor memory.
};

/// A role that only loads. It runs as far ahead as slots allow, across loops and programs.
struct Producer {
  unsigned threads = 1;                          ///< More than one if it gathers.
  unsigned need = 0;                             ///< The fewest registers that each can do with.
  unsigned registers = 0, consumerRegisters = 0; ///< 0 keeps those of the launch.
  llvm::SmallVector<Channel, 2> channels;
  llvm::SmallVector<Staging, 1> stagings;
  /// Stores, or ops that hold some, at which the consumers wait for the producer to come as far.
  llvm::SmallVector<mlir::Operation *, 1> meetings;
  std::optional<Issuer> issuer;

  bool issues(mlir::Operation *product) const {
    return issuer && issuer->products.contains(product);
  }
  /// The issuer shares the warp group of a lone thread, but not of one that gathers.
  bool hasSecondGroup() const { return issuer && threads > 1; }
};

/// What the computing waves start early in one loop.
struct Stages {
  mlir::scf::ForOp loop;
  llvm::DenseSet<mlir::Operation *> gone; ///< Ops that only a producer still needs.
  llvm::SmallVector<Stream, 2> ring;
  unsigned slots = 0;
  unsigned ahead = 0; ///< How many iterations early the ring's copies start.
  /// Loads into registers: one iteration early, and the addresses of those one more.
  std::array<llvm::SmallVector<tile::LoadOp, 2>, 2> early;
  bool writesAtTop = false; ///< Early operands all go to their buffers first, behind one barrier.
  wave::MmaOp delayed;      ///< Half of it runs in the next iteration, beside those writes.
  /// Ops with scratch that run ahead too, as part of an address.
  llvm::SmallVector<mlir::Operation *, 0> moved;
};

struct Schedule {
  Choice choice;
  std::optional<Producer> producer;
  llvm::SmallVector<Stages, 1> loops;
  llvm::SmallVector<wave::MmaOp, 1> carried; ///< In flight into the next iteration.

  unsigned shared = 0;
  unsigned need = 0;            ///< Registers of a computing thread.
  unsigned spilled = 0;         ///< How many of those it cannot have.
  unsigned launchRegisters = 0; ///< 0 leaves it to the back end.
  unsigned blocks = 0;          ///< On one multiprocessor.
  Remarks remarks;
};

/// The schedule at one point of the search; nothing if a producer is asked for and has no work.
/// `remarks` then says why.
std::optional<Schedule> plan(tile::KernelOp kernel, const KernelContext &context,
                             const Choice &choice, Remarks &remarks);

/// Whether a loop with no product, and no stages of its own, reduces and stores in each iteration.
bool walksRows(mlir::Operation *loop);

unsigned bytesOf(tile::LoadOp load);
/// What to read from a ring in place of a load: its tile, in the layout that its users want.
mlir::Value readBack(tile::LoadOp load);
/// The type that a view of a buffer takes if the buffer takes this one.
wave::BufferType reinterpreted(wave::ReinterpretOp view, wave::BufferType source);

} // namespace nereid::scheduling
