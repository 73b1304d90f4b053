#include "compiler/backend/Machine.h"

#include "compiler/backend/Toolchain.h"
#include "runtime/Locks.h"

#include <llvm/MC/TargetRegistry.h>

#include <map>

namespace nereid::backend {
namespace {

struct Pool {
  Pool() { initializeToolchains(); }

  Mutex mutex;
  std::multimap<const Target *, std::unique_ptr<llvm::TargetMachine>> idle;
};

/// Never destroyed: another thread may be compiling while the process exits.
Pool &pool() {
  static auto *instance = new Pool;
  return *instance;
}

Result<Machine> createMachine(const Target &target) {
  const Toolchain &toolchain = toolchainFor(target);
  llvm::Triple triple(toolchain.triple());
  std::string message;
  const llvm::Target *backEnd = llvm::TargetRegistry::lookupTarget(triple, message);
  if (!backEnd)
    return Error(message, Error::Kind::Internal);
  llvm::TargetOptions options;
  return Machine(backEnd->createTargetMachine(triple, target.name, toolchain.features(target),
                                              options, llvm::Reloc::PIC_, std::nullopt,
                                              llvm::CodeGenOptLevel::Default),
                 {&target});
}

} // namespace

void ReturnToPool::operator()(llvm::TargetMachine *machine) const {
  std::lock_guard lock(pool().mutex);
  pool().idle.emplace(target, machine);
}

Result<Machine> borrowMachine(const Target &target) {
  std::unique_lock lock(pool().mutex);
  if (auto entry = pool().idle.extract(&target))
    return Machine(entry.mapped().release(), {&target});
  lock.unlock();
  return createMachine(target);
}

} // namespace nereid::backend
