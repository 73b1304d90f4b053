#include "runtime/Locks.h"

#include <nereid/interruption.h>

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <thread>
#include <unistd.h>

namespace nereid {
namespace {

constexpr int kForking = -1;

std::atomic<uint32_t> generation;
/// How many threads hold the fence, or `kForking`.
std::atomic<int> fencedThreads;
thread_local int fenceDepth = 0;

int ownShare() { return fenceDepth > 0 ? 1 : 0; }

void pause() { std::this_thread::sleep_for(std::chrono::microseconds(50)); }

/// A fork that waits keeps no one out, so that it cannot stall a thread that a holder waits for.
void beforeFork() {
  for (int count = ownShare(); !fencedThreads.compare_exchange_strong(count, kForking);
       count = ownShare())
    pause();
  // The host application's own handlers may call Nereid.
  ++fenceDepth;
}

void afterFork() {
  --fenceDepth;
  fencedThreads = ownShare();
}

[[gnu::constructor]] void watchForks() {
  pthread_atfork(beforeFork, afterFork, [] {
    ++generation;
    afterFork();
  });
}

} // namespace

uint32_t forkGeneration() { return generation.load(std::memory_order_relaxed); }

void ForkFence::lock() {
  if (fenceDepth++ > 0)
    return;
  int count = fencedThreads.load(std::memory_order_relaxed);
  while (count == kForking || !fencedThreads.compare_exchange_weak(count, count + 1)) {
    if (count == kForking) {
      pause();
      count = 0;
    }
  }
}

void ForkFence::unlock() {
  if (--fenceDepth == 0)
    --fencedThreads;
}

Status Turn::take() {
  // The standard library has no wait with a time limit that a fork leaves sound.
  constexpr timespec kPatience{0, std::chrono::nanoseconds(Interruption::kPeriod).count()};
  for (uint32_t mine = forkGeneration() + 1; holder.exchange(mine) == mine;
       mine = forkGeneration() + 1) {
    syscall(SYS_futex, &holder, FUTEX_WAIT_PRIVATE, mine, &kPatience);
    if (Status status = Interruption::check(); !status)
      return status;
  }
  return {};
}

void Turn::release() {
  holder = 0;
  syscall(SYS_futex, &holder, FUTEX_WAKE_PRIVATE, INT32_MAX);
}

} // namespace nereid
