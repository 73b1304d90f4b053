#include "compiler/frontend/Limits.h"

#include <pthread.h>

namespace nereid::frontend {
namespace {

constexpr uintptr_t kReserveBytes = uintptr_t{64} << 10;

uintptr_t findStackEnd() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0)
    return 0;
  void *lowest = nullptr;
  size_t size = 0;
  pthread_attr_getstack(&attributes, &lowest, &size);
  pthread_attr_destroy(&attributes);
  return reinterpret_cast<uintptr_t>(lowest);
}

} // namespace

bool isStackLow() {
  static thread_local const uintptr_t end = findStackEnd();
  // On a fiber's stack the difference is huge or wraps around, and only the fixed limits apply.
  return reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - end < kReserveBytes;
}

} // namespace nereid::frontend
