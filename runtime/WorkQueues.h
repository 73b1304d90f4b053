// Gives each stream, and each launch that a graph captures, one of a kernel's work queues.
#pragma once

#include "runtime/KernelImage.h"

#include <array>
#include <atomic>

namespace nereid {

/// A queue is a counter in the kernel's module, which each launch leaves at zero. Its owner keeps
/// it while the kernel is loaded. Each method gives -1 once all of its queues are taken.
class WorkQueues {
public:
  /// Launches on one stream never overlap, so they share a queue. `stream` is an identity that is
  /// never reused.
  int ofStream(uint64_t stream) {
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

  /// A graph may run beside any stream, but the driver never lets it overlap itself. So a captured
  /// launch takes one of the `count` that the code has for that, and shares it with nothing.
  int forCapture(int64_t count) {
    int64_t number = captured++;
    return number < count ? PlanStep::kQueues + static_cast<int>(number) : -1;
  }

private:
  std::array<std::atomic<uint64_t>, PlanStep::kQueues> owners{}; ///< Inverted, so that 0 is free.
  std::atomic<int64_t> captured = 0;
};

} // namespace nereid
