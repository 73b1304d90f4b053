// Between the outside world and the evaluator: jit functions by name, and signature entries as
// values.
#pragma once

#include "compiler/frontend/eval/Evaluator.h"

namespace nereid::frontend {

/// Fails unless `name`, which may be dotted, is a jit function in `module`.
Object findJitFunction(Evaluator &evaluator, Module &module, llvm::StringRef name);

/// Builds the value of `entry`. `runtime` makes each part that is not a constant or a tuple, and is
/// given its path, such as `extra.0`.
Object
valueOfEntry(Evaluator &evaluator, Module &module, const SignatureEntry &entry,
             const std::string &path,
             llvm::function_ref<Object(const SignatureEntry &, const std::string &)> runtime);

/// The entry that spells a constant in a signature for `module`, if there is one.
std::optional<SignatureEntry> entryOfValue(Evaluator &evaluator, Module &module,
                                           const Object &value);

} // namespace nereid::frontend
