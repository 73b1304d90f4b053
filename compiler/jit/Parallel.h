// Spreads compiles over the machine's cores.
#pragma once

#include <nereid/interruption.h>

#include <llvm/Support/ThreadPool.h>

#include <atomic>
#include <future>

namespace nereid::jit {

/// Calls `body(0)` to `body(count - 1)` and waits. An interruption of this thread reaches them
/// all, and each is still called.
template <class F>
void parallelFor(size_t count, const F &body) {
  if (count == 1) {
    body(0);
    return;
  }
  bool isInterruptible = Interruption::isPossible();
  std::atomic<bool> isInterrupted = !Interruption::check();
  std::vector<std::promise<void>> ends(count);
  llvm::DefaultThreadPool pool;
  for (size_t i = 0; i < count; ++i) {
    pool.async([&, i] {
      std::optional<Interruption> relayed;
      if (isInterruptible)
        relayed.emplace([&] { return isInterrupted.load(); });
      if (relayed && isInterrupted)
        relayed->request();
      body(i);
      ends[i].set_value();
    });
  }
  for (std::promise<void> &end : ends) {
    std::future<void> ended = end.get_future();
    do
      isInterrupted = !Interruption::check();
    while (ended.wait_for(Interruption::kPeriod) != std::future_status::ready);
  }
}

} // namespace nereid::jit
