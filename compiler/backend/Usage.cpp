#include "compiler/backend/Usage.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

namespace nereid::backend {

using llvm::StringRef;

std::optional<unsigned> numberAfter(StringRef text, StringRef label) {
  StringRef rest = text.split(label).second.ltrim();
  unsigned number = 0;
  return rest.consumeInteger(10, number) ? std::nullopt : std::optional(number);
}

std::vector<std::string> findOpcodes(StringRef assembly, llvm::ArrayRef<StringRef> prefixes) {
  std::vector<std::string> found;
  for (StringRef line : llvm::split(assembly, '\n')) {
    for (StringRef prefix : prefixes) {
      StringRef name = line.substr(line.find(prefix)).take_until(llvm::isSpace);
      if (!name.empty() && !llvm::is_contained(found, name))
        found.push_back(name.str());
    }
  }
  return found;
}

} // namespace nereid::backend
