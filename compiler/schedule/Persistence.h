// Lets one block of threads run several programs, one after another, so that the loads of one
// overlap the stores of the last. Programs must not wait for one another.
#pragma once

#include "compiler/transforms/Context.h"

namespace nereid::scheduling {

/// The channel through which a producer names the next program.
inline constexpr unsigned kProgramSlots = 2;
wave::BufferType programBuffer(mlir::MLIRContext *context);

/// Wraps the kernel's body in a loop over program numbers, and starts no more blocks than fit the
/// device. `program_id` and `num_programs` keep their meaning.
///
/// Where programs differ in length, the longest start first, and taking turns would leave some
/// blocks idle. It then gives the number of the extra argument that names a queue. A launch that
/// has no queue gives each program a block of its own, for the hardware to balance.
std::optional<unsigned> makePersistent(tile::KernelOp kernel, KernelContext &context,
                                       unsigned blocksPerUnit);

/// Makes the producer draw each next program from the queue, and tell the other threads.
void drawPrograms(wave::RolesOp roles, unsigned queue, const Target &target);

/// Adds a `wave.once`, and gives a builder for its region.
mlir::OpBuilder once(mlir::OpBuilder &builder, mlir::Location where);

} // namespace nereid::scheduling
