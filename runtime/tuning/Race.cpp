#include "runtime/tuning/Race.h"

#include "runtime/tuning/Timer.h"

#include <algorithm>

namespace nereid {
namespace {

constexpr double kTrialMilliseconds = 8;
/// A GPU's clock drifts under load, so the best few are timed again in alternation.
constexpr size_t kFinalists = 3;
constexpr double kFinalistMargin = 1.1;
constexpr int kFinalRounds = 2;

Result<double> time(const Stream &stream, Timer &timer, const Race &race, size_t way) {
  Result<double> median = timer.median([&] { return race.setUp ? race.setUp(way) : Status(); },
                                       [&] { return race.run(way); }, kTrialMilliseconds);
  Status status = race.cleanUp ? race.cleanUp() : Status();
  if (status)
    status = stream.synchronize();
  bool isFatal = !median && median.error().kind() != Error::Kind::Resources;
  return status || isFatal ? median : status.error();
}

} // namespace

Result<std::vector<Standing>> runRace(const Stream &stream, const Race &race) {
  Result<Timer> timer = Timer::create(stream);
  if (!timer)
    return timer.error();
  std::vector<Standing> standings;
  std::optional<Error> firstDrop;
  for (size_t way = 0; way < race.count; ++way) {
    Result<double> median = time(stream, *timer, race, way);
    if (!median && median.error().kind() != Error::Kind::Resources)
      return median.error();
    if (race.report)
      race.report(way, median);
    if (median)
      standings.push_back({way, *median});
    else if (!firstDrop)
      firstDrop = median.error();
  }
  if (standings.empty())
    return firstDrop.value_or(Error("there is nothing to time", Error::Kind::Internal));

  std::ranges::sort(standings, {}, &Standing::milliseconds);
  std::span finalists = std::span(standings).first(std::min(standings.size(), kFinalists));
  while (finalists.back().milliseconds > finalists.front().milliseconds * kFinalistMargin)
    finalists = finalists.first(finalists.size() - 1);
  for (int round = 0; round < kFinalRounds && finalists.size() > 1; ++round) {
    for (auto &[way, milliseconds] : finalists) {
      Result<double> median = time(stream, *timer, race, way);
      if (!median)
        return median.error();
      milliseconds = (milliseconds * round + *median) / (round + 1);
    }
  }
  std::ranges::sort(finalists, {}, &Standing::milliseconds);
  return standings;
}

} // namespace nereid
