// The life of an `mbarrier` (PTX ISA, "Parallel Synchronization and Communication: mbarrier").
#pragma once

#include "compiler/simulator/machine/Machine.h"

namespace nereid::simulator::ptx {

inline constexpr unsigned kBarrierBytes = 8;

/// The barrier that a lane may use at this shared address, or null after a fault.
TransactionBarrier *findBarrier(Instance &x, unsigned lane, Word address);
/// Makes `count` arrivals, which pass on what is `known`, and expects more bytes. Gives false after
/// a fault.
bool arriveAt(Instance &x, unsigned lane, Word address, const Knowledge &known, Word count,
              Word bytes);
/// Starts the next phase if all arrivals and all expected bytes are in.
void completeIfDone(TransactionBarrier &barrier);

} // namespace nereid::simulator::ptx
