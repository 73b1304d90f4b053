// Turns what LLVM would print, and then exit on, into an Error.
#pragma once

#include <nereid/error.h>

#include <llvm/IR/Module.h>

namespace nereid::backend {

/// Takes over a module's context while it lives, and keeps the first error. Warnings are dropped.
///
/// An error in the user's inline assembly is placed by the statement's `srcloc` cookie, which holds
/// its line in the upper half and its column in the lower.
class Diagnostics {
public:
  explicit Diagnostics(llvm::Module &module);
  Diagnostics(const Diagnostics &) = delete;
  Diagnostics &operator=(const Diagnostics &) = delete;
  ~Diagnostics();

  const Status &status() const { return first; }

private:
  llvm::Module &module;
  std::unique_ptr<llvm::DiagnosticHandler> previous;
  Status first;
};

} // namespace nereid::backend
