#include "compiler/jit/Background.h"

#include "runtime/Locks.h"

#include <nereid/interruption.h>

#include <atomic>
#include <latch>
#include <thread>
#include <unistd.h>

namespace nereid::jit {
namespace {

std::atomic<int> running;

/// A thread's objects are destroyed before any static one, whenever those were made.
struct ExitGuard {
  ExitGuard() = default;
  ExitGuard(const ExitGuard &) = delete;
  ExitGuard &operator=(const ExitGuard &) = delete;
  ~ExitGuard() {
    while (int count = running.load())
      running.wait(count);
  }
};

/// Holds the fence to the very end of a thread, which is after its future has become ready.
struct FenceToEnd {
  ForkFence fence;
  std::lock_guard<ForkFence> lock{fence};
};

} // namespace

std::future<Status> runInBackground(std::function<Status()> work) {
  if (::gettid() == ::getpid())
    thread_local const ExitGuard guard;
  ForkFence fence;
  std::lock_guard lock(fence);
  ++running;
  auto counted = [work = std::move(work)] {
    Status status = work();
    --running;
    running.notify_all();
    return status;
  };
  try {
    auto isFenced = std::make_shared<std::latch>(1);
    std::future<Status> future = std::async(std::launch::async, [counted, isFenced] {
      thread_local const FenceToEnd held;
      isFenced->count_down();
      return counted();
    });
    isFenced->wait();
    return future;
  } catch (const std::system_error &) {
    // With no thread to be had, the work is done now.
    std::promise<Status> done;
    done.set_value(counted());
    return done.get_future();
  }
}

Status runOrAbandon(std::function<void()> work) {
  if (!Interruption::isPossible()) {
    work();
    return {};
  }
  if (Status status = Interruption::check(); !status)
    return status;
  auto task = std::make_shared<std::packaged_task<void()>>(std::move(work));
  std::future<void> done = task->get_future();
  try {
    std::thread([task] { (*task)(); }).detach();
  } catch (const std::system_error &) {
    (*task)();
  }
  uint32_t generation = forkGeneration();
  while (done.wait_for(Interruption::kPeriod) != std::future_status::ready) {
    if (Status status = Interruption::check(); !status)
      return status;
    if (generation != forkGeneration())
      return Error("interrupted by a fork");
  }
  done.get();
  return {};
}

} // namespace nereid::jit
