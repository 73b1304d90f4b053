// What the back end needs to know about a vendor's tools.
#pragma once

#include "compiler/backend/Usage.h"
#include "runtime/Target.h"

#include <llvm/IR/Module.h>

namespace nereid::backend {

/// Has no state, so one object serves all chips of its vendor and all threads.
class Toolchain {
public:
  /// Registers LLVM's back end and sets its flags.
  virtual void initialize() const = 0;
  virtual llvm::StringRef triple() const = 0;
  virtual std::string features(const Target &target) const = 0;
  virtual void addModuleFlags(llvm::Module &module) const {}

  /// The bitcode of the embedded part of libclc.
  virtual llvm::StringRef mathLibrary() const = 0;
  /// Called on each function of that library before it is inlined.
  virtual void adaptLibraryFunction(llvm::Function &function) const {}
  /// Called once all of them are inlined, when only their tables are left.
  virtual void adaptLibraryTables(llvm::Module &module) const {}

  /// Keeps code away from what the tools are known to get wrong. Runs after optimisation, which
  /// would undo it.
  virtual void avoidErrata(llvm::Function &function) const = 0;
  /// Whether to leave out one of LLVM's code generation passes, named as on its command line.
  virtual bool skipsPass(llvm::StringRef name, const Target &target) const = 0;

  /// Whether LLVM's last product is assembly text. Otherwise it is a relocatable object.
  virtual bool needsAssembler() const = 0;
  /// Turns that product into what the driver loads.
  virtual Result<std::string> link(std::string product) const { return product; }
  virtual Usage readUsage(llvm::StringRef assembly, llvm::StringRef assemblerLog) const = 0;

protected:
  ~Toolchain() = default;

  /// Changes the default of one of LLVM's flags, because LLD resets them all whenever it runs.
  static void setFlag(llvm::StringRef name, bool value);
};

const Toolchain &toolchainFor(const Target &target);

/// LLVM's registry and flags belong to the whole process, so all vendors' are set up together,
/// once, before anything is compiled.
void initializeToolchains();

} // namespace nereid::backend
