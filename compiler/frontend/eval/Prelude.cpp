// The built-in modules, each parsed once for the process when it is first imported.
#include "compiler/frontend/eval/Program.h"

namespace nereid::frontend {
namespace {

struct PreludeFile {
  std::string_view name;
  std::string_view text;
};

constexpr PreludeFile kPrelude[] = {
#include <compiler/frontend/Prelude.inc>
};

} // namespace

Module *findPreludeModule(llvm::StringRef name) {
  // Never destroyed: another thread may still be compiling while the process exits.
  static Module *parsed[std::size(kPrelude)];
  for (auto [file, module] : llvm::zip(kPrelude, parsed)) {
    if (name != llvm::StringRef(file.name))
      continue;
    if (!module)
      if (auto tree = parse(SourceFile::decode("<" + name.str() + ">", std::string(file.text))))
        module = new Module{.name = name.str(), .isPackage = true, .tree = std::move(*tree)};
    return module;
  }
  return nullptr;
}

} // namespace nereid::frontend
