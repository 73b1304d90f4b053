// Reads each input both as a Python file and as a signature.
#include "compiler/frontend/Signature.h"
#include "compiler/frontend/syntax/Ast.h"

#include <cstdlib>

using namespace nereid::frontend;

namespace {

void require(bool holds) {
  if (!holds)
    std::abort();
}

void readAsSource(const std::string &text) {
  auto tree = parse(SourceFile::decode("input.py", text));
  if (!tree)
    return require(tree.error().message().starts_with("input.py:"));
  forEachExpression((*tree)->body, [](const Expr &expr) { require(expr.position.line > 0); });
  forEachWrittenName((*tree)->body, [](llvm::StringRef name) { require(!name.empty()); });
}

void readAsSignature(const std::string &text) {
  if (auto signature = Signature::parse(text)) {
    auto again = Signature::parse(signature->str());
    require(again && *again == *signature);
  }
}

} // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  std::string text(reinterpret_cast<const char *>(data), size);
  readAsSource(text);
  readAsSignature(text);
  return 0;
}
