#include "runtime/tuning/Timer.h"

#include <algorithm>
#include <chrono>

namespace nereid {
namespace {

constexpr size_t kMinScrubBytes = size_t{32} << 20;
constexpr double kMinRuns = 3;
constexpr double kMaxRuns = 500;

} // namespace

Result<Timer> Timer::create(const Stream &stream) {
  Device device = stream.device();
  if (device.isSimulated())
    return Error("the simulator says nothing about speed; timing needs a GPU", Error::Kind::Device);
  Timer timer(stream);
  size_t bytes = std::max(kMinScrubBytes, size_t{2} * device.properties().cacheBytes);
  // On a full device, warm timings are better than none.
  if (Result<Memory> memory = Memory::allocate(device, bytes))
    timer.scrub = std::move(*memory);
  return timer;
}

Result<double> Timer::medianOf(size_t runs, const Work &setup, const Work &work) {
  while (events.size() < 2 * runs) {
    Result<Event> event = Event::create(stream->device());
    if (!event)
      return event.error();
    events.push_back(std::move(*event));
  }
  for (size_t run = 0; run < runs; ++run) {
    Status status = setup ? setup() : Status();
    if (status && scrub)
      status = stream->fill(scrub->data(), 0, scrub->size());
    if (status)
      status = events[2 * run].record(*stream);
    if (status)
      status = work();
    if (status)
      status = events[2 * run + 1].record(*stream);
    if (!status)
      return status.error();
  }
  std::vector<double> times;
  for (size_t run = 0; run < runs; ++run) {
    Result<float> time = events[2 * run + 1].millisecondsSince(events[2 * run]);
    if (!time)
      return time.error();
    times.push_back(*time);
  }
  std::ranges::sort(times);
  return times[(runs - 1) / 2];
}

Result<double> Timer::median(const Work &setup, const Work &work, double budget) {
  if (Result<double> warmUp = medianOf(1, setup, work); !warmUp)
    return warmUp;
  // The host's clock also sees the setup and the scrub, which count against the budget.
  auto start = std::chrono::steady_clock::now();
  if (Result<double> probe = medianOf(1, setup, work); !probe)
    return probe;
  std::chrono::duration<double, std::milli> oneRun = std::chrono::steady_clock::now() - start;
  double runs = std::clamp(budget / oneRun.count(), kMinRuns, kMaxRuns);
  return medianOf(static_cast<size_t>(runs), setup, work);
}

} // namespace nereid
