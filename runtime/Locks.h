// Locks that the child of a fork can take, whatever the parent's other threads were doing.
#pragma once

#include <nereid/error.h>

#include <atomic>
#include <cstdint>
#include <mutex>
#include <shared_mutex>

namespace nereid {

/// How many forks lie between this process and the one that loaded Nereid.
uint32_t forkGeneration();

/// While a thread holds this, a fork on another thread waits. So the holder must not call the host
/// application, which may be the one that forks. It nests, and any number of threads may hold it.
struct ForkFence {
  static void lock();
  static void unlock();
};

/// For a short change to shared data. No fork happens while it is held.
template <class Base>
class Fenced {
public:
  void lock() {
    ForkFence::lock();
    base.lock();
  }
  void unlock() {
    base.unlock();
    ForkFence::unlock();
  }
  void lock_shared() {
    ForkFence::lock();
    base.lock_shared();
  }
  void unlock_shared() {
    base.unlock_shared();
    ForkFence::unlock();
  }

private:
  Base base;
};

using Mutex = Fenced<std::mutex>;
using SharedMutex = Fenced<std::shared_mutex>;

/// For long work that only one thread should do at a time, such as a compile. A fork does not wait
/// for it, and the child finds it free. So the holder must publish its result in one step, under a
/// `Mutex` or a `ForkFence`.
class Turn {
public:
  /// Holds the turn while it lives, unless the wait for it was interrupted.
  class Taken {
  public:
    explicit Taken(Turn &wanted) : turn(wanted), taken(wanted.take()) {}
    Taken(const Taken &) = delete;
    Taken &operator=(const Taken &) = delete;
    ~Taken() {
      if (taken)
        turn.release();
    }
    const Status &status() const { return taken; }

  private:
    Turn &turn;
    Status taken;
  };

private:
  Status take();
  void release();

  std::atomic<uint32_t> holder = 0; ///< One more than the holder's fork generation, or 0.
};

} // namespace nereid
