// LLVM's target machines, which are slow to make and may serve one thread at a time.
#pragma once

#include "runtime/Target.h"

#include <llvm/Target/TargetMachine.h>

namespace nereid::backend {

struct ReturnToPool {
  const Target *target;
  void operator()(llvm::TargetMachine *machine) const;
};

/// The caller's own until it is destroyed; then the next caller gets it.
using Machine = std::unique_ptr<llvm::TargetMachine, ReturnToPool>;

Result<Machine> borrowMachine(const Target &target);

} // namespace nereid::backend
