// The embedded part of libclc.
#pragma once

#include "compiler/backend/Toolchain.h"

#include <llvm/IR/Module.h>

/// Defines the arrays `symbol` and `symbolEnd` at the two ends of a file of bitcode that this
/// folder's CMakeLists.txt makes.
#define NEREID_EMBED(symbol, file)                                                                 \
  asm(".pushsection .rodata\n.balign 16\n" #symbol ":\n.incbin \"" NEREID_BITCODE_DIR "/" file     \
      "\"\n" #symbol "End:\n.popsection");                                                         \
  extern "C" __attribute__((visibility("hidden"))) const char(symbol)[], symbol##End[]

namespace nereid::backend {

/// Replaces each call of a library function by its body. Reads no bitcode if there is none.
Status inlineMathLibrary(llvm::Module &module, const Toolchain &toolchain);

} // namespace nereid::backend
