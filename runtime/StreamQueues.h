// Gives each stream one of a kernel's work queues.
#pragma once

#include "runtime/KernelImage.h"

#include <array>
#include <atomic>

namespace nereid {

/// A queue is a counter in the kernel's module, which each launch leaves at zero. Launches on one
/// stream never overlap, so they can share one. A stream keeps its queue while the kernel is
/// loaded.
class StreamQueues {
public:
  /// `stream` is an identity that is never reused. Gives -1 once all queues are taken.
  int queueOf(uint64_t stream) {
    uint64_t mark = ~stream;
    for (int queue = 0; mark != 0 && queue < PlanStep::kQueues; ++queue) {
      uint64_t owner = owners[queue].load();
      if (owner == 0 && owners[queue].compare_exchange_strong(owner, mark))
        return queue;
      if (owner == mark)
        return queue;
    }
    return -1;
  }

private:
  std::array<std::atomic<uint64_t>, PlanStep::kQueues> owners{}; ///< Inverted, so that 0 is free.
};

} // namespace nereid
