// What a kernel keeps in shared memory, and when. The scheduler asks it about a schedule that does
// not exist yet, and `allocate-shared` about the one that does.
#pragma once

#include "dialects/wave/Wave.h"

namespace nereid {

class SharedUse {
public:
  /// Positions in the kernel, both inclusive.
  struct Span {
    unsigned begin = 0, end = 0;

    bool meets(Span other) const { return other.begin <= end && begin <= other.end; }
  };

  struct Buffer {
    mlir::Operation *owner;
    unsigned bytes;
    unsigned alignment;
    Span life;
    unsigned offset = 0;
  };

  /// Finds the allocations, the channels and the ops that need scratch.
  explicit SharedUse(tile::KernelOp kernel);

  /// Of an op and all that it contains.
  Span spanOf(mlir::Operation *op) const { return spans.lookup(op); }

  void addTiles(mlir::Operation *owner, wave::BufferType type, unsigned slots, Span life);
  void addChannel(mlir::Operation *owner, unsigned slots, Span life);
  void remove(mlir::Operation *owner);
  /// Makes a buffer's life cover a span too.
  void extend(mlir::Operation *owner, Span span);

  /// Gives each buffer an offset, largest first, and returns the total. Two share bytes only if
  /// their lives do not meet.
  unsigned pack();

  llvm::SmallVector<Buffer> buffers;

private:
  llvm::DenseMap<mlir::Operation *, Span> spans;
};

/// The bytes that an allocation, or an op's scratch, has been given.
std::pair<unsigned, unsigned> bytesGivenTo(mlir::Operation *op);

} // namespace nereid
