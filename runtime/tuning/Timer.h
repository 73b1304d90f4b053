// Times work on a GPU.
#pragma once

#include <nereid/device.h>

#include <functional>

namespace nereid {

class Timer {
public:
  using Work = std::function<Status()>;

  /// `stream` must outlive the timer.
  static Result<Timer> create(const Stream &stream);

  /// The median time of `work` in milliseconds, over about `budget` milliseconds of runs. Each run
  /// follows `setup`, which is optional and not timed, and finds the L2 cache cold.
  Result<double> median(const Work &setup, const Work &work, double budget);

private:
  explicit Timer(const Stream &stream) : stream(&stream) {}
  Result<double> medianOf(size_t runs, const Work &setup, const Work &work);

  const Stream *stream;
  std::optional<Memory> scrub; ///< Filling it empties the cache.
  std::vector<Event> events;
};

} // namespace nereid
