// LLD, in process.
#pragma once

#include <nereid/error.h>

#include <llvm/ADT/StringRef.h>

namespace nereid::backend {

/// Links one relocatable AMDGPU object into a code object. Calls from many threads take turns.
Result<std::string> linkCodeObject(llvm::StringRef object);

} // namespace nereid::backend
