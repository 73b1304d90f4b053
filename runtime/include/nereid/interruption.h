// Stops a compile, a tuning or a simulation that takes too long.
#pragma once

#include <nereid/error.h>

#include <chrono>
#include <functional>

namespace nereid {

/// While it lives, long calls on this thread ask `isRequested` now and then, on this thread. Once
/// it has said yes, they fail, and so does every later launch or compile.
class NEREID_API Interruption {
public:
  /// The least time between two questions.
  static constexpr std::chrono::milliseconds kPeriod{25};

  explicit Interruption(std::function<bool()> isRequested);
  Interruption(const Interruption &) = delete;
  Interruption &operator=(const Interruption &) = delete;
  ~Interruption();

  /// Has the effect of a yes.
  void request() { hasHappened = true; }

  /// Fails if this thread's work is to stop.
  static Status check();
  /// Whether this thread has an `Interruption`.
  static bool isPossible();

private:
  std::function<bool()> ask;
  Interruption *outer;
  bool hasHappened = false;
  bool isChecked = false;
  std::chrono::steady_clock::time_point lastAsked;
};

} // namespace nereid
