#include "compiler/jit/Background.h"

#include <atomic>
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
    // The child of a fork has the count, but not the threads.
    while (int count = process == ::getpid() ? running.load() : 0)
      running.wait(count);
  }
  pid_t process = ::getpid();
};

} // namespace

std::future<Status> runInBackground(std::function<Status()> work) {
  if (::gettid() == ::getpid())
    thread_local const ExitGuard guard;
  ++running;
  auto counted = [work = std::move(work)] {
    Status status = work();
    --running;
    running.notify_all();
    return status;
  };
  try {
    return std::async(std::launch::async, counted);
  } catch (const std::system_error &) {
    // With no thread to be had, the work is done now.
    std::promise<Status> done;
    done.set_value(counted());
    return done.get_future();
  }
}

} // namespace nereid::jit
