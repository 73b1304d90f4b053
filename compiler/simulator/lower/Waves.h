// What both vendors' chips do with a wave as a whole.
#pragma once

#include "compiler/simulator/lower/Builder.h"

namespace nereid::simulator {

enum class Position : uint8_t { Thread, Lane, Wave, Block, BlockSize, GridSize };

Row readPosition(Builder &b, Position position, unsigned axis = 0);
/// The steady counter, in the target's ticks. Each program has its own,
/// which only reading moves, and ever faster, so that a long timeout takes few steps.
Row readClock(Builder &b);
/// The mask of the active lanes in which `condition` is set.
Row ballot(Builder &b, Row condition);

void synchronizeWave(Builder &b);
/// Arrives at a barrier for `threads` threads, or for all if that is 0, and may wait there.
void arriveAtBarrier(Builder &b, Row id, Row threads, bool waits);
void stop(Builder &b, Fault::Kind kind, std::string message);

} // namespace nereid::simulator
