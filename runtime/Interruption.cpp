#include <nereid/interruption.h>

#include <utility>

namespace nereid {
namespace {

thread_local Interruption *innermost = nullptr;

} // namespace

Interruption::Interruption(std::function<bool()> isRequested)
    : ask(std::move(isRequested)), outer(std::exchange(innermost, this)) {}

Interruption::~Interruption() { innermost = outer; }

Status Interruption::check() {
  Interruption *self = innermost;
  if (!self)
    return {};
  // A warm launch checks once, and so never reads the clock.
  if (std::exchange(self->isChecked, true) && !self->hasHappened) {
    auto now = std::chrono::steady_clock::now();
    if (self->lastAsked == decltype(now)())
      self->lastAsked = now;
    if (now - self->lastAsked >= kPeriod) {
      self->lastAsked = now;
      self->hasHappened = self->ask();
    }
  }
  return self->hasHappened ? Error("interrupted") : Status();
}

bool Interruption::isPossible() { return innermost != nullptr; }

} // namespace nereid
