// What a kernel's code takes from the chip, as the vendor's tools report it.
#pragma once

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/StringRef.h>

#include <optional>
#include <string>
#include <vector>

namespace nereid::backend {

/// A figure is absent where the tools did not give it.
struct Usage {
  std::optional<unsigned> registers;  ///< Of one thread.
  std::optional<unsigned> spillBytes; ///< Of one thread.
  std::optional<unsigned> sharedBytes;
  std::vector<std::string> matrixInstructions;
  std::vector<std::string> assemblerNotes;
};

/// The decimal number that follows the first `label` in a report.
std::optional<unsigned> numberAfter(llvm::StringRef text, llvm::StringRef label);

/// The opcodes that start with one of `prefixes`, each once, in the order of their first use.
std::vector<std::string> findOpcodes(llvm::StringRef assembly,
                                     llvm::ArrayRef<llvm::StringRef> prefixes);

} // namespace nereid::backend
