// Work that goes on after the call that started it.
#pragma once

#include <nereid/error.h>

#include <functional>
#include <future>
#include <memory>
#include <optional>

namespace nereid::jit {

/// Runs `work` on a thread of its own. If the main thread has called this, it waits for all such
/// work when it ends the process, before LLVM's static objects are destroyed. A fork waits
/// for it too, or else the child's future would never be ready.
std::future<Status> runInBackground(std::function<Status()> work);

/// Runs `work` and waits. If this thread is interrupted it fails at once, and leaves `work` to end
/// on a thread of its own. So `work` must own all that it uses.
Status runOrAbandon(std::function<void()> work);

/// The same for work with a `Result`. It serves code that cannot be told to stop, such as LLVM.
template <class Work>
std::invoke_result_t<Work> interruptibly(Work work) {
  auto result = std::make_shared<std::optional<std::invoke_result_t<Work>>>();
  Status status = runOrAbandon([result, work = std::move(work)] { result->emplace(work()); });
  if (!status)
    return status.error();
  return std::move(**result);
}

} // namespace nereid::jit
