// Spreads compiles over the machine's cores.
#pragma once

#include <llvm/Support/ThreadPool.h>

namespace nereid::jit {

/// Calls `body(0)` to `body(count - 1)` and waits. No thread outlives the call, so the host
/// application may fork or unload the library afterwards.
template <class F>
void parallelFor(size_t count, const F &body) {
  if (count == 1) {
    body(0);
    return;
  }
  llvm::DefaultThreadPool pool;
  for (size_t i = 0; i < count; ++i)
    pool.async([&body, i] { body(i); });
  pool.wait();
}

} // namespace nereid::jit
