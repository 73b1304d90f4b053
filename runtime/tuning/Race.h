// Finds the fastest of several ways to do the same work on a GPU.
#pragma once

#include <nereid/device.h>

#include <functional>

namespace nereid {

/// The ways are numbered from 0. All but `run` are optional.
struct Race {
  size_t count = 0;
  /// Queues the work. An error of the kind `Resources` only drops this way.
  std::function<Status(size_t)> run;
  std::function<Status(size_t)> setUp; ///< Before each run, and not timed.
  std::function<Status()> cleanUp;     ///< After each way's runs, even if they fail.
  /// Each way's first time in milliseconds, or why it is dropped.
  std::function<void(size_t, const Result<double> &)> report;
};

struct Standing {
  size_t way;
  double milliseconds;
};

/// The ways that ran, with the winner first. It fails if there is none.
Result<std::vector<Standing>> runRace(const Stream &stream, const Race &race);

} // namespace nereid
