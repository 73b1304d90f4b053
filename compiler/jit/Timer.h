// Times work on a GPU.
#pragma once

#include <nereid/call.h>
#include <nereid/device.h>

namespace nereid::jit {

class Timer {
public:
  /// `stream` must outlive the timer.
  static Result<Timer> create(const Stream &stream);

  /// The median time of `work` in milliseconds, over about `budget` milliseconds of runs. Each run
  /// follows `setup`, which is optional and not timed, and finds the L2 cache cold.
  Result<double> median(FunctionRef<Status()> setup, FunctionRef<Status()> work, double budget);

private:
  explicit Timer(const Stream &stream) : stream(&stream) {}
  Result<double> medianOf(size_t runs, FunctionRef<Status()> setup, FunctionRef<Status()> work);

  const Stream *stream;
  std::optional<Memory> scrub; ///< Filling it empties the cache.
  std::vector<Event> events;
};

} // namespace nereid::jit
