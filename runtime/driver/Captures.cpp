#include "runtime/driver/Captures.h"

namespace nereid {

void Captures::begin(void *stream) {
  std::lock_guard lock(mutex);
  open.try_emplace(stream);
}

Captures::Kept Captures::end(void *stream) {
  std::lock_guard lock(mutex);
  auto entry = open.extract(stream);
  return entry ? std::move(entry.mapped()) : Kept();
}

void Captures::keep(void *stream, const std::shared_ptr<Replayable> &code) {
  std::lock_guard lock(mutex);
  auto own = open.find(stream);
  (own == open.end() ? forGood : own->second).insert(code);
}

void Captures::watch(const std::shared_ptr<Replayable> &code) {
  std::lock_guard lock(mutex);
  watched.insert(code);
  isWatching = true;
}

Status Captures::scan() {
  std::lock_guard lock(mutex);
  std::erase_if(watched, [](const auto &entry) { return entry.expired(); });
  isWatching = !watched.empty();
  for (const std::weak_ptr<Replayable> &entry : watched)
    if (std::shared_ptr<Replayable> code = entry.lock())
      if (Status status = code->takeFailure(); !status)
        return status;
  return {};
}

} // namespace nereid
