#include <cstdint>
#include <cstdlib>

namespace {
thread_local uint64_t count = 0;
}

namespace nereid {
uint64_t allocationCount() { return count; }
} // namespace nereid

// The sanitizers bring their own operators, and under them the count stays at zero.
#ifndef NEREID_SANITIZE
void *operator new(size_t bytes) {
  ++count;
  return std::malloc(bytes);
}
void operator delete(void *memory) noexcept { std::free(memory); }
void operator delete(void *memory, size_t) noexcept { std::free(memory); }
#endif
