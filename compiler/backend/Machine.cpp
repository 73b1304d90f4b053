#include "compiler/backend/Machine.h"

#include "runtime/Locks.h"

#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/TargetSelect.h>

#include <map>

namespace nereid::backend {
namespace {

/// Changes the default of one of LLVM's flags, because LLD resets them all whenever it runs.
void setFlag(llvm::StringRef name, bool value) {
  if (llvm::cl::Option *option = llvm::cl::getRegisteredOptions().lookup(name))
    static_cast<llvm::cl::opt<bool> *>(option)->setInitialValue(value);
}

struct Pool {
  Pool() {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    LLVMInitializeAMDGPUTargetInfo();
    LLVMInitializeAMDGPUTarget();
    LLVMInitializeAMDGPUTargetMC();
    LLVMInitializeAMDGPUAsmPrinter();
    LLVMInitializeAMDGPUAsmParser();
    setFlag("nvptx-short-ptr", true);
    // It would drop each `readfirstlane` of a uniform value, even where a vector instruction
    // computes that value.
    setFlag("amdgpu-enable-uniform-intrinsic-combine", false);
  }

  Mutex mutex;
  std::multimap<const Target *, std::unique_ptr<llvm::TargetMachine>> idle;
};

/// Never destroyed: another thread may be compiling while the process exits.
Pool &pool() {
  static auto *instance = new Pool;
  return *instance;
}

Result<Machine> createMachine(const Target &target) {
  llvm::Triple triple(target.isNvidia() ? "nvptx64-nvidia-cuda" : "amdgcn-amd-amdhsa");
  std::string message;
  const llvm::Target *backEnd = llvm::TargetRegistry::lookupTarget(triple, message);
  if (!backEnd)
    return Error(message, Error::Kind::Internal);
  std::string features = target.isNvidia() ? "+ptx" + std::to_string(target.ptxVersion)
                                           : "+wavefrontsize" + std::to_string(target.waveSize);
  llvm::TargetOptions options;
  return Machine(backEnd->createTargetMachine(triple, target.name, features, options,
                                              llvm::Reloc::PIC_, std::nullopt,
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
