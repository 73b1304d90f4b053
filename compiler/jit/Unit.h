// A loaded file: its source, its kernels, and the one place where they are compiled.
#pragma once

#include "compiler/jit/Code.h"
#include "compiler/jit/DiskCache.h"
#include "runtime/Locks.h"

#include <nereid/nereid.h>

#include <atomic>
#include <map>

namespace nereid::jit {

/// Why a compile was asked for.
struct Motive {
  CompileEvent::Cause cause;
  std::string reason;
};

/// Calls the host application's listener, if there is one. What it throws could reach no caller
/// from a worker thread, so it becomes an error.
template <class Event>
Status notify(const std::function<void(const Event &)> &listener, const char *name,
              const Event &event) {
  try {
    if (listener)
      listener(event);
    return {};
  } catch (const std::exception &thrown) {
    return Error(std::string(name) + " threw: " + thrown.what());
  } catch (...) {
    return Error(std::string(name) + " threw");
  }
}

class Unit {
public:
  Unit(std::shared_ptr<const frontend::SourceModule> source, ModuleOptions options);
  ~Unit();

  /// Lives as long as this unit.
  Result<Dispatcher *> kernel(std::string_view name);

  /// The kernel as it is in the present environment. Once a variable that its code has read
  /// changes, that is the kernel of the same name in another unit, which this one owns.
  Result<Dispatcher *> follow(Dispatcher &kernel);

  /// Takes the code from memory, from the disk cache or from the compiler. Threads that ask for the
  /// same code share one compile, and others do not wait for it. The unit keeps no code alive.
  Result<std::shared_ptr<const Code>> compile(const Request &request, const Motive &motive);

  /// Runs the compiler, whatever the caches hold.
  Result<Compilation> compileAfresh(const Request &request) const;

  Status freeze();
  bool isFrozen() const { return frozen.load(std::memory_order_acquire); }

  std::vector<SourceRemark> render(std::span<const Remark> remarks) const;
  Error errorAt(const frontend::SourceLocation &location, std::string_view message) const;

  const std::shared_ptr<const frontend::SourceModule> source;
  const ModuleOptions options;
  const DiskCache cache;

private:
  struct Slot {
    Turn turn;
    std::weak_ptr<const Code> code; ///< Under the unit's mutex.
  };

  std::shared_ptr<Slot> slotFor(const Request &request);
  Result<Code> produce(const Request &request, const Motive &motive, bool &fromCache) const;

  Mutex mutex;
  std::map<std::string, std::unique_ptr<Dispatcher>, std::less<>> kernels;
  std::map<std::string, std::shared_ptr<Slot>> slots;
  std::unique_ptr<Unit> successor;
  std::atomic<bool> frozen = false;
};

} // namespace nereid::jit
