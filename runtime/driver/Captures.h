// What the graphs of one GPU need after their capture has ended.
#pragma once

#include "runtime/Locks.h"

#include <map>
#include <memory>
#include <set>
#include <vector>

namespace nereid {

/// Loaded code that a graph may replay.
class Replayable {
public:
  virtual ~Replayable() = default;
  /// An assertion that has failed in a replay since the last call.
  virtual Status takeFailure() = 0;
};

class Captures {
public:
  using Kept = std::set<std::shared_ptr<Replayable>>;

  /// These bracket a capture by `Graph::capture`, whose graph owns what `end` gives.
  void begin(void *stream);
  Kept end(void *stream);

  /// Keeps `code` for the graph that `stream` is recording. Nothing tells when a graph of the host
  /// application goes, so for one of those it is kept for good.
  void keep(void *stream, const std::shared_ptr<Replayable> &code);
  /// From now on `takeFailure` asks `code`.
  void watch(const std::shared_ptr<Replayable> &code);
  Status takeFailure() { return isWatching.load(std::memory_order_relaxed) ? scan() : Status(); }

private:
  Status scan();

  Mutex mutex;
  std::map<void *, Kept> open;
  Kept forGood;
  std::set<std::weak_ptr<Replayable>, std::owner_less<>> watched;
  std::atomic<bool> isWatching = false;
};

} // namespace nereid
