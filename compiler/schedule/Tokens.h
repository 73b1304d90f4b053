// How old a token is, which is what a chip's wait instruction wants to know.
#pragma once

#include "dialects/wave/Wave.h"
#include "runtime/Target.h"

namespace nereid::scheduling {

/// Sets `pending` on each `wave.await` of a kernel: the fewest groups of its kind that can have
/// been started, on any path, since the youngest of its tokens.
///
/// A ring of four slots carries three tokens, and shifts them by one in each iteration. The await
/// at the top takes the oldest. Two commits follow that one, in the prologue and round the loop
/// alike.
void countPending(tile::KernelOp kernel, const Target &target);

} // namespace nereid::scheduling
