#include "tests/unit/isa/TestKernel.h"

#include "compiler/backend/Backend.h"
#include "compiler/codegen/scalar/Elementwise.h"
#include "compiler/codegen/scalar/Packing.h"

#include <llvm/IR/Verifier.h>
#include <llvm/Support/FileUtilities.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Program.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <mlir/Parser/Parser.h>

namespace nereid::codegen {
namespace {

/// Where the compiler looks for it.
llvm::ErrorOr<std::string> findPtxas() {
  if (const char *named = std::getenv("NEREID_PTXAS"))
    return *named ? llvm::ErrorOr<std::string>(named) : std::errc::no_such_file_or_directory;
  llvm::ErrorOr<std::string> found = llvm::sys::findProgramByName("ptxas");
  return found ? found : llvm::sys::findProgramByName("ptxas", {"/usr/local/cuda/bin"});
}

Status assemble(const std::string &ptx, const Target &target) {
  static const llvm::ErrorOr<std::string> ptxas = findPtxas();
  if (!ptxas) {
    // The test goes on, and can still fail for another reason.
    [] { GTEST_SKIP() << "ptxas is not installed"; }();
    return {};
  }
  llvm::SmallString<64> source;
  llvm::SmallString<64> log;
  int descriptor = 0;
  if (llvm::sys::fs::createTemporaryFile("nereid", "ptx", descriptor, source) ||
      llvm::sys::fs::createTemporaryFile("nereid", "log", log))
    return Error("no temporary file");
  llvm::FileRemover removeSource(source);
  llvm::FileRemover removeLog(log);
  llvm::raw_fd_ostream(descriptor, /*shouldClose=*/true) << ptx;
  int code = llvm::sys::ExecuteAndWait(
      *ptxas, {"ptxas", "-v", "-arch", target.name, "-o", "/dev/null", source}, std::nullopt,
      {std::nullopt, log, log});
  std::string text = (*llvm::MemoryBuffer::getFile(log))->getBuffer().str();
  if (code != 0 || llvm::StringRef(text).contains("C75") ||
      !llvm::StringRef(text).contains(" 0 bytes spill stores"))
    return Error(text);
  return {};
}

} // namespace

const Target &targetNamed(std::string_view name) { return **findTarget(name); }

TestKernel::TestKernel(const Target &target, unsigned threads, unsigned maxRegisters)
    : target(target), module(*backend::createModule(context, target)),
      builder(context, llvm::InstSimplifyFolder(module->getDataLayout())),
      isa(target.isNvidia() ? std::make_unique<NvidiaIsa>(builder, target)
                            : makeIsa(builder, target)) {
  types.loadDialect<tile::TileDialect>();
  llvm::SmallVector<llvm::Type *> parameters{builder.getPtrTy(kGlobalSpace)};
  if (target.has(BulkCopy))
    parameters.push_back(builder.getPtrTy());
  function = llvm::Function::Create(llvm::FunctionType::get(builder.getVoidTy(), parameters, false),
                                    llvm::GlobalValue::ExternalLinkage, "test", *module);
  if (target.has(BulkCopy))
    isa->copyEngine().declareTensorMap(*function->getArg(1));
  builder.SetInsertPoint(llvm::BasicBlock::Create(context, "", function));
  isa->markKernel(*function, threads, maxRegisters);
}

llvm::Value *TestKernel::nextPlace() {
  llvm::Value *own = builder.CreateGEP(builder.getInt128Ty(), function->getArg(0), isa->threadId());
  return builder.CreatePtrAdd(own, builder.getInt64(16 * static_cast<uint64_t>(places++)));
}

llvm::Value *TestKernel::input(llvm::Type *type) { return builder.CreateLoad(type, nextPlace()); }

Scalars TestKernel::inputs(mlir::Type type, unsigned count) {
  Scalars values;
  while (values.size() < count)
    values.push_back(input(registerType(type, context)));
  return values;
}

void TestKernel::output(llvm::ArrayRef<llvm::Value *> values) {
  for (llvm::Value *value : values)
    builder.CreateStore(value, nextPlace());
}

std::string TestKernel::emitOps(llvm::StringRef arguments, llvm::StringRef body, unsigned count) {
  std::string error;
  mlir::ScopedDiagnosticHandler handler(&types, [&](mlir::Diagnostic &diagnostic) {
    if (error.empty())
      error = diagnostic.str();
  });
  std::string divisors = "1";
  for (size_t i = arguments.count(','); i > 0; --i)
    divisors += ", 1";
  auto parsed = mlir::parseSourceString(
      ("tile.kernel \"k\" divisors [" + divisors + "] {^bb0(" + arguments + "):\n" + body + "\n}")
          .str(),
      &types);
  if (!parsed)
    return error;
  for (mlir::Operation &op : parsed->getRegion(0).front()) {
    llvm::SmallVector<Scalars> operands;
    for (mlir::Type type : op.getOperandTypes())
      operands.push_back(inputs(type, count));
    auto results = emitElementwise(isa->scalar(), &op, operands);
    if (failed(results))
      return error;
    for (const Scalars &result : *results)
      output(result);
  }
  return error;
}

Result<std::string> TestKernel::compile() {
  builder.CreateRetVoid();
  std::string faults;
  if (llvm::raw_string_ostream stream(faults); llvm::verifyModule(*module, &stream))
    return Error(faults);
  if (Status optimized = backend::optimize(*module, target); !optimized)
    return optimized.error();
  Result<std::string> code = backend::emitCode(*llvm::CloneModule(*module), target);
  if (!code)
    return code;
  if (target.isNvidia()) {
    Status assembled = assemble(*code, target);
    return assembled ? code : assembled.error();
  }
  if (!code->starts_with("\177ELF"))
    return Error("the code object is not ELF");
  return backend::emitAssembly(*module, target);
}

testing::AssertionResult compilesTo(TestKernel &kernel, llvm::ArrayRef<llvm::StringRef> texts) {
  Result<std::string> assembly = kernel.compile();
  if (!assembly)
    return testing::AssertionFailure() << kernel.target.name << ": " << assembly.error().message();
  for (llvm::StringRef text : texts)
    if (!llvm::StringRef(*assembly).contains(text))
      return testing::AssertionFailure() << kernel.target.name << ": no '" << text.str() << "' in\n"
                                         << *assembly;
  return testing::AssertionSuccess();
}

} // namespace nereid::codegen
