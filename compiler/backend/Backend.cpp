#include "compiler/backend/Backend.h"

#include "compiler/backend/Conditions.h"
#include "compiler/backend/Diagnostics.h"
#include "compiler/backend/Divisions.h"
#include "compiler/backend/Fusion.h"
#include "compiler/backend/Machine.h"
#include "compiler/backend/MathLibrary.h"
#include "compiler/backend/Toolchain.h"
#include "runtime/Locks.h"

#include <llvm/Analysis/AssumptionCache.h>
#include <llvm/Analysis/PostDominators.h>
#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/PassInstrumentation.h>
#include <llvm/Pass.h>
#include <llvm/PassInfo.h>
#include <llvm/Transforms/Scalar/ADCE.h>
#include <llvm/Transforms/Scalar/EarlyCSE.h>
#include <llvm/Transforms/Scalar/SROA.h>
#include <llvm/Transforms/Scalar/SimplifyCFG.h>

namespace nereid::backend {
namespace {

/// Leaves out the back ends' passes that cost time and find nothing: there are no variables to
/// track, and the emitter has already shared the common parts of addresses.
class CodePasses final : public llvm::legacy::PassManager {
public:
  explicit CodePasses(const Target &target) : target(target) {}

  void add(llvm::Pass *pass) override {
    constexpr llvm::StringLiteral kSkipped[] = {"livedebugvalues", "nary-reassociate", "slsr"};
    std::unique_ptr<llvm::Pass> owned(pass);
    const llvm::PassInfo *info = llvm::Pass::lookupPassInfo(pass->getPassID());
    llvm::StringRef name = info ? info->getPassArgument() : "";
    if (!llvm::is_contained(kSkipped, name) && !toolchainFor(target).skipsPass(name, target))
      PassManager::add(owned.release());
  }

private:
  const Target &target;
};

Result<std::string> generate(llvm::Module &module, const Target &target,
                             llvm::CodeGenFileType kind) {
  Result<Machine> machine = borrowMachine(target);
  if (!machine)
    return machine.error();
  Diagnostics diagnostics(module);
  llvm::SmallString<0> code;
  {
    llvm::raw_svector_ostream stream(code);
    CodePasses passes(target);
    // Passes enter themselves in a registry of the whole process, under a lock of LLVM's.
    ForkFence fence;
    if (std::lock_guard lock(fence);
        (*machine)->addPassesToEmitFile(passes, stream, nullptr, kind, /*DisableVerify=*/true))
      return Error("LLVM cannot emit code for " + std::string(target.name), Error::Kind::Internal);
    passes.run(module);
  }
  if (!diagnostics.status())
    return diagnostics.status().error();
  return std::string(code);
}

/// The emitter's IR is already folded and unrolled, and each back end has IR passes of its own.
void runPipeline(llvm::Module &module, llvm::TargetMachine &machine) {
  llvm::FunctionAnalysisManager analyses;
  analyses.registerPass([] { return llvm::PassInstrumentationAnalysis(); });
  analyses.registerPass([] { return llvm::AssumptionAnalysis(); });
  analyses.registerPass([] { return llvm::DominatorTreeAnalysis(); });
  analyses.registerPass([] { return llvm::PostDominatorTreeAnalysis(); });

  analyses.registerPass([] { return llvm::TargetLibraryAnalysis(); });
  analyses.registerPass([&] { return machine.getTargetIRAnalysis(); });

  llvm::FunctionPassManager passes;
  passes.addPass(llvm::SROAPass(llvm::SROAOptions::PreserveCFG));
  passes.addPass(llvm::EarlyCSEPass());
  passes.addPass(llvm::SimplifyCFGPass());
  passes.addPass(llvm::ADCEPass());
  for (llvm::Function &function : module)
    if (!function.isDeclaration())
      passes.run(function, analyses);
}

} // namespace

Result<std::unique_ptr<llvm::Module>> createModule(llvm::LLVMContext &context,
                                                   const Target &target) {
  Result<Machine> machine = borrowMachine(target);
  if (!machine)
    return machine.error();
  auto module = std::make_unique<llvm::Module>("nereid", context);
  module->setTargetTriple((*machine)->getTargetTriple());
  module->setDataLayout((*machine)->createDataLayout());
  toolchainFor(target).addModuleFlags(*module);
  return module;
}

Status optimize(llvm::Module &module, const Target &target, bool fuses) {
  Result<Machine> machine = borrowMachine(target);
  if (!machine)
    return machine.error();
  const Toolchain &toolchain = toolchainFor(target);
  Diagnostics diagnostics(module);
  if (Status inlined = inlineMathLibrary(module, toolchain); !inlined)
    return inlined;
  runPipeline(module, **machine);
  for (llvm::Function &function : module) {
    hoistDivisions(function);
    fuseMultiplyAdds(function, fuses);
  }
  for (llvm::Function &function : module)
    toolchain.avoidErrata(function);
  if (!target.has(MaskRegisters))
    llvm::for_each(module, sinkConditions);
  return diagnostics.status();
}

bool needsAssembler(const Target &target) { return toolchainFor(target).needsAssembler(); }

Result<std::string> emitCode(llvm::Module &module, const Target &target) {
  using enum llvm::CodeGenFileType;
  Result<std::string> product =
      generate(module, target, needsAssembler(target) ? AssemblyFile : ObjectFile);
  if (!product)
    return product;
  return toolchainFor(target).link(std::move(*product));
}

Result<std::string> emitAssembly(llvm::Module &module, const Target &target) {
  return generate(module, target, llvm::CodeGenFileType::AssemblyFile);
}

Usage readUsage(const Target &target, llvm::StringRef assembly, llvm::StringRef assemblerLog) {
  return toolchainFor(target).readUsage(assembly, assemblerLog);
}

} // namespace nereid::backend
