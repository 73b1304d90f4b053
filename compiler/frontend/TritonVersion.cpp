#include "compiler/frontend/TritonVersion.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

namespace nereid::frontend {

Result<TritonVersion> TritonVersion::parse(std::string_view text) {
  if (text.empty())
    return TritonVersion();
  llvm::StringRef rest = text;
  unsigned minor = 0;
  unsigned patch = 0;
  if (rest.consume_front("3.") && !rest.starts_with("0") && !rest.consumeInteger(10, minor) &&
      minor >= kOldest && minor <= kNewest) {
    if (rest.empty())
      return TritonVersion{minor, std::string(text) + ".0"};
    if (rest.consume_front(".") && !rest.consumeInteger(10, patch) &&
        llvm::all_of(rest, [](char c) { return llvm::isAlnum(c) || c == '.' || c == '+'; }))
      return TritonVersion{minor, std::string(text)};
  }
  return Error("unknown Triton version '" + std::string(text) + "'; the versions are 3." +
               std::to_string(kOldest) + " to 3." + std::to_string(kNewest));
}

} // namespace nereid::frontend
