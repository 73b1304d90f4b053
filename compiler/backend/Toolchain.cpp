#include "compiler/backend/Toolchain.h"

#include "compiler/backend/amd/AmdToolchain.h"
#include "compiler/backend/nvidia/NvidiaToolchain.h"

#include <llvm/Support/CommandLine.h>

namespace nereid::backend {
namespace {

constexpr NvidiaToolchain kNvidia;
constexpr AmdToolchain kAmd;

} // namespace

void Toolchain::setFlag(llvm::StringRef name, bool value) {
  if (llvm::cl::Option *option = llvm::cl::getRegisteredOptions().lookup(name))
    static_cast<llvm::cl::opt<bool> *>(option)->setInitialValue(value);
}

const Toolchain &toolchainFor(const Target &target) {
  if (target.vendor == Vendor::Nvidia)
    return kNvidia;
  return kAmd;
}

void initializeToolchains() {
  kNvidia.initialize();
  kAmd.initialize();
}

} // namespace nereid::backend
