// Vector clocks, which say what has happened before what.
#pragma once

#include "compiler/simulator/machine/Code.h"

#include <algorithm>

namespace nereid::simulator {

/// Whatever touches shared memory in an order of its own: a wave, a queue of asynchronous
/// operations, or the copies that complete on one `mbarrier`. Its time starts at 1.
using Agent = uint32_t;

inline constexpr Agent kMaxAgents = 511;
inline constexpr Agent kNoAgent = kMaxAgents;
/// Stands for several lanes, or for a wave as a whole.
inline constexpr unsigned kManyLanes = kMaxLanes;

/// Who touched a place, when, and from which line. Time 0 means nobody.
struct Stamp {
  uint32_t time;
  uint32_t agent : 9;
  uint32_t lane : 7;
  uint32_t site : 16;

  static Stamp of(Agent agent, uint32_t time, unsigned lane, uint32_t site) {
    return {time, agent, lane, site <= UINT16_MAX ? site : 0};
  }
};

/// How much of one agent's past is known: all of it up to `all`, and that of `lanes` up to `some`.
struct Epoch {
  uint32_t all = 0;
  uint32_t some = 0;
  Mask lanes = 0;

  void join(const Epoch &other) {
    all = std::max(all, other.all);
    if (other.some >= some)
      lanes = other.lanes | (other.some == some ? lanes : 0);
    some = std::max(some, other.some);
  }
};

class Clock {
public:
  bool covers(Stamp stamp) const {
    if (stamp.agent >= epochs.size())
      return stamp.time == 0;
    const Epoch &epoch = epochs[stamp.agent];
    return stamp.time <= epoch.all || (stamp.time <= epoch.some && stamp.lane != kManyLanes &&
                                       hasLane(epoch.lanes, stamp.lane));
  }

  void advance(Agent agent, const Epoch &epoch) {
    if (agent >= epochs.size())
      epochs.resize(agent + 1);
    epochs[agent].join(epoch);
  }

  void join(const Clock &other) {
    for (Agent agent = other.epochs.size(); agent-- > 0;)
      advance(agent, other.epochs[agent]);
  }

private:
  std::vector<Epoch> epochs;
};

/// What a barrier passes from those who arrive to those who wait.
struct Knowledge {
  Clock ordered;
  /// The accesses that asynchronous operations come after: by a proxy fence (PTX ISA, "Async
  /// Proxy"), or on AMD by a wait on `lgkmcnt`.
  Clock fenced;
  /// The complete accesses to tensor memory that a fence or a commit has handed on.
  Clock tensorsReleased;

  void join(const Knowledge &other) {
    ordered.join(other.ordered);
    fenced.join(other.fenced);
    tensorsReleased.join(other.tensorsReleased);
  }
};

} // namespace nereid::simulator
