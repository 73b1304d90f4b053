// Which global accesses may meet, and which loads may start early. Any two pointers may overlap, so
// the argument that a pointer comes from only counts where docs/architecture.md makes an exception.
#pragma once

#include "dialects/wave/Wave.h"

namespace nereid {

/// The pointer of a load, store, atomic or asynchronous copy; null for any other op.
mlir::Value pointerOf(mlir::Operation *access);
/// Its mask, or null.
mlir::Value maskOf(mlir::Operation *access);

/// A set of kernel arguments, with one more member for all pointers made from integers.
/// Arguments past the width of the set share members, which is only cautious.
using Roots = uint64_t;

inline constexpr unsigned kComputedRoot = 63;
inline Roots rootOfArgument(unsigned number) { return Roots{1} << number % kComputedRoot; }

/// The arguments that a pointer, or any pointer of a tile, may come from, through integers too.
Roots rootsOf(mlir::Value pointer);

/// The arguments that `assume_exclusive` names, in the kernel around an op.
Roots exclusiveRoots(mlir::Operation *op);
/// Whether that promise keeps two accesses apart.
bool arePromisedApart(mlir::Operation *lhs, mlir::Operation *rhs);

/// Whether `check-overlaps` keeps two accesses apart, within one run of the branch that holds both.
bool areCheckedApart(mlir::Operation *lhs, mlir::Operation *rhs);

/// What the ops in and below one op do to global memory.
struct MemorySummary {
  Roots reads = 0;
  Roots writes = 0;
  /// It may wait for another program or for other threads, so no load may start early.
  bool waits = false;
  /// It may tell another program that data is ready, so no store may finish late.
  bool signals = false;
  /// It has an assertion, which must be able to stop every later access.
  bool stops = false;
  llvm::SmallVector<mlir::Operation *> writers;

  static MemorySummary of(mlir::Operation *scope);
  /// Whether a load may run at any earlier time within the scope: no store can come before it,
  /// except one through another argument in the load's own loop, if the load is `streamed` there
  /// or the two are checked to be apart; and except one that is promised to be apart.
  bool allowsEarly(tile::LoadOp load, bool isStreamed) const;
};

/// Whether the source expects a loop's load to be pipelined: the loop asks for stages, or what is
/// loaded becomes an operand of a product, or the address of one. That never holds under an `if`,
/// in a `while`, or where the source asks for one stage. `stages` is the launch's option.
bool isStreamed(tile::LoadOp load, unsigned stages);

/// True for a zero of any type, splat or converted, and for no value at all.
bool isZeroFill(mlir::Value value);

} // namespace nereid
