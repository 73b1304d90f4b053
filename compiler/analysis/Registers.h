// How many registers each thread needs, from the placed tiles that are live together.
//
// The back ends interleave a chain of elementwise ops, so a chain takes no more than its two ends,
// and only the other ops are sampled. A broadcast, and integer arithmetic on broadcasts, takes no
// registers of its own: it keeps its sources live. Scalars and free tiles count as `kSpare`.
//
// In `s = q @ k; p = exp(s - m); acc += p.to(f16) @ v` on 128 x 128 tiles and eight waves, `acc`
// and `s` take 64 words each. The peak is at the row maximum: 128, a few for `m`, and the spare.
#pragma once

#include "compiler/layout/Layout.h"
#include "runtime/Target.h"

namespace nereid {

/// How many 32-bit registers of each thread a placed tile takes.
unsigned wordsPerThread(mlir::Type placed);

/// The write to a buffer that is a load's only use, or null.
wave::WriteOp stagingWrite(tile::LoadOp load);

class RegisterPressure {
public:
  static constexpr unsigned kSpare = 32;

  /// Loads that go straight to a buffer are left out, and so are those that are `copied` there.
  RegisterPressure(tile::KernelOp kernel, const Target &target,
                   const llvm::DenseSet<mlir::Operation *> &copied = {});

  /// The most at any point within a loop, or within the kernel.
  unsigned within(mlir::Operation *scope) const { return peaks.lookup(scope) + kSpare; }

private:
  llvm::DenseMap<mlir::Operation *, unsigned> peaks;
};

/// What a load takes while it is in flight. An access narrower than a word takes a whole register.
unsigned wordsInFlight(tile::LoadOp load);

/// The registers that a loop's operands take on their way to shared memory, one iteration early. It
/// is 0 on a chip that can copy them there.
unsigned wordsInTransit(mlir::scf::ForOp loop, const Target &target);

/// Integers that are made from rows and columns, and only compared, need no tile of their own. But
/// while a warp group's product runs, `ptxas` has nothing else to do, and makes about this much.
unsigned wordsMadeEarly(mlir::scf::ForOp loop);

} // namespace nereid
