#include "Harness.h"

#include "compiler/frontend/Lower.h"

#include <mlir/IR/Verifier.h>

namespace nereid::frontend {
namespace {

std::string print(const SourceModule &module, const Signature &signature, const std::string &target,
                  bool withLocations) {
  thread_local mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  Result<Lowered> lowered =
      lower(context, module, "k", signature, **findTarget(target), /*numWarps=*/4);
  if (!lowered)
    return lowered.error().message();
  EXPECT_TRUE(succeeded(mlir::verify(*lowered->module)));
  std::string text;
  llvm::raw_string_ostream stream(text);
  lowered->module->print(stream,
                         mlir::OpPrintingFlags().enableDebugInfo(withLocations).useLocalScope());
  for (const KernelArgument &argument : lowered->arguments)
    text += "\nargument " + argument.name;
  for (const Remark &remark : lowered->remarks)
    text += "\nremark " + remark.message;
  return text;
}

} // namespace

std::string lowerModule(const SourceModule &module, const Settings &settings, bool withLocations) {
  Result<Signature> signature = Signature::parse(settings.signature);
  return signature ? print(module, *signature, settings.target, withLocations)
                   : signature.error().message();
}

std::string lowerSignature(const SourceModule &module, const Signature &signature) {
  return print(module, signature, "sm_90a", false);
}

std::string lowerSource(const std::string &source, const Settings &settings) {
  auto module = SourceModule::loadString(kImports + source, "t.py", settings.options);
  return module ? lowerModule(**module, settings) : module.error().message();
}

std::string lowerBody(const std::string &body, const Settings &settings) {
  std::string source = "@triton.jit\ndef k(p, n):\n    ";
  for (char c : body)
    source += c == '\n' ? "\n    " : std::string(1, c);
  return lowerSource(source, settings);
}

std::string valueOf(const std::string &expression, const std::string &globals,
                    const Settings &settings) {
  std::string text = lowerSource(globals + "\nVALUE = tl.constexpr(repr(" + expression +
                                     "))\n@triton.jit\ndef k(p, n):\n    tl.static_print(VALUE)",
                                 settings);
  constexpr std::string_view kMark = "\nremark ";
  size_t at = text.find(kMark);
  return at == std::string::npos ? text : text.substr(at + kMark.size());
}

size_t countOf(const std::string &text, const std::string &part) {
  return llvm::StringRef(text).count(part);
}

std::string repeat(const std::string &text, size_t count) {
  std::string result;
  while (count-- > 0)
    result += text;
  return result;
}

testing::AssertionResult has(const std::string &text, const std::string &part) {
  if (text.find(part) != std::string::npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "no \"" << part << "\" in:\n" << text.substr(0, 2000);
}

} // namespace nereid::frontend
