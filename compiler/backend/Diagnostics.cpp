#include "compiler/backend/Diagnostics.h"

#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Support/FormatVariadic.h>

namespace nereid::backend {
namespace {

/// Blames the user's statement that has this cookie, or their first if the cookie is 0.
std::optional<Error> blameAssembly(const llvm::Module &module, uint64_t cookie,
                                   const llvm::Twine &message) {
  for (const llvm::Function &function : module) {
    for (const llvm::Instruction &instruction : llvm::instructions(function)) {
      if (!instruction.getMetadata("srcloc"))
        continue;
      const llvm::DILocation *place = instruction.getDebugLoc();
      if (!place)
        return Error(("error: inline assembly: " + message).str());
      if (cookie == 0 || cookie == llvm::Make_64(place->getLine(), place->getColumn()))
        return Error(llvm::formatv("{0}:{1}:{2}: error: inline assembly: {3}", place->getFilename(),
                                   place->getLine(), place->getColumn(), message.str()));
    }
  }
  return std::nullopt;
}

Error describe(const llvm::Module &module, const llvm::DiagnosticInfo &info) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  llvm::DiagnosticPrinterRawOStream printer(stream);
  info.print(printer);
  if (llvm::isa<llvm::DiagnosticInfoResourceLimit>(info))
    return Error(text, Error::Kind::Resources);

  std::optional<Error> error;
  if (const auto *parse = llvm::dyn_cast<llvm::DiagnosticInfoSrcMgr>(&info))
    error = blameAssembly(module, parse->getLocCookie(),
                          parse->getSMDiag().getMessage() + " in '" +
                              parse->getSMDiag().getLineContents().trim() + "'");
  else if (const auto *operand = llvm::dyn_cast<llvm::DiagnosticInfoInlineAsm>(&info))
    error = blameAssembly(module, operand->getLocCookie(), operand->getMsgStr());
  else
    error = blameAssembly(module, 0, llvm::StringRef(text).trim());
  return error.value_or(Error("LLVM: " + text, Error::Kind::Internal));
}

struct Handler final : llvm::DiagnosticHandler {
  Handler(const llvm::Module &module, Status &first) : module(module), first(first) {}

  bool handleDiagnostics(const llvm::DiagnosticInfo &info) override {
    if (info.getSeverity() == llvm::DS_Error && first)
      first = describe(module, info);
    return true;
  }

  const llvm::Module &module;
  Status &first;
};

} // namespace

Diagnostics::Diagnostics(llvm::Module &module)
    : module(module), previous(module.getContext().getDiagnosticHandler()) {
  module.getContext().setDiagnosticHandler(std::make_unique<Handler>(module, first));
}

Diagnostics::~Diagnostics() { module.getContext().setDiagnosticHandler(std::move(previous)); }

} // namespace nereid::backend
