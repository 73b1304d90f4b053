// How libnereid.so treats static objects, LLVM's included. The linker's `--wrap` sends the calls
// that the C++ compiler makes for them here.
#include "runtime/Locks.h"

#include <cxxabi.h>

// NOLINTBEGIN(bugprone-reserved-identifier): the linker derives these names.
extern "C" {

int __real___cxa_guard_acquire(__cxxabiv1::__guard *guard);
void __real___cxa_guard_release(__cxxabiv1::__guard *guard);
void __real___cxa_guard_abort(__cxxabiv1::__guard *guard);

/// None is ever destroyed: a compile that was interrupted may still run while the process exits.
int __wrap___cxa_atexit(void (*)(void *), void *, void *) { return 0; }

/// No fork happens while one is being made, or the child would wait for it for ever.
int __wrap___cxa_guard_acquire(__cxxabiv1::__guard *guard) {
  nereid::ForkFence::lock();
  int mustMake = __real___cxa_guard_acquire(guard);
  if (mustMake == 0)
    nereid::ForkFence::unlock();
  return mustMake;
}

void __wrap___cxa_guard_release(__cxxabiv1::__guard *guard) {
  __real___cxa_guard_release(guard);
  nereid::ForkFence::unlock();
}

void __wrap___cxa_guard_abort(__cxxabiv1::__guard *guard) {
  __real___cxa_guard_abort(guard);
  nereid::ForkFence::unlock();
}
}
// NOLINTEND(bugprone-reserved-identifier)
