// Work that goes on after the call that started it.
#pragma once

#include <nereid/error.h>

#include <functional>
#include <future>

namespace nereid::jit {

/// Runs `work` on a thread of its own. If the main thread has called this, it waits for all such
/// work when it ends the process, before LLVM's static objects are destroyed.
std::future<Status> runInBackground(std::function<Status()> work);

} // namespace nereid::jit
