#include "compiler/pipeline/Compile.h"

#include "compiler/analysis/Memory.h"
#include "compiler/backend/Backend.h"
#include "compiler/backend/Fusion.h"
#include "compiler/codegen/Emit.h"
#include "compiler/frontend/Lower.h"
#include "compiler/pipeline/Merger.h"

#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Support/Endian.h>
#include <llvm/Support/FormatVariadic.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <mlir/IR/Verifier.h>

namespace nereid {
namespace {

/// Collects the errors that passes report on ops, worded like the front end's.
class ErrorCollector {
public:
  ErrorCollector(mlir::MLIRContext &context, const frontend::SourceModule &source)
      : source(source), handler(&context, [this](mlir::Diagnostic &diagnostic) {
          add(diagnostic, frontend::Severity::Error);
          for (mlir::Diagnostic &note : diagnostic.getNotes())
            add(note, frontend::Severity::Note);
        }) {}

  Error take(Error::Kind kind) {
    std::string prefix = kind == Error::Kind::Internal ? "internal compiler error\n" : "";
    return Error(prefix + std::exchange(text, {}), kind);
  }

private:
  void add(mlir::Diagnostic &diagnostic, frontend::Severity severity) {
    mlir::FileLineColLoc place = sourceLocation(diagnostic.getLocation());
    text += text.empty() ? "" : "\n";
    text += place ? source.render(place.getFilename().strref(), place.getLine(), place.getColumn(),
                                  severity, diagnostic.str())
                  : "error: " + diagnostic.str();
  }

  const frontend::SourceModule &source;
  std::string text;
  mlir::ScopedDiagnosticHandler handler;
};

mlir::LogicalResult checkWaveCount(tile::KernelOp kernel, const CompileOptions &options) {
  const Target &target = *options.target;
  unsigned most = Target::kMaxThreads / target.waveSize;
  if (llvm::isPowerOf2_32(options.numWarps) && options.numWarps <= most)
    return mlir::success();
  return mlir::emitError(kernel.getLoc())
         << llvm::formatv(
                "num_warps is {0}, but must be a power of two up to {1}: {2} runs at most "
                "{3} threads in a program, in waves of {4} lanes",
                options.numWarps, most, target.name, Target::kMaxThreads, target.waveSize)
                .str();
}

mlir::LogicalResult checkLimits(tile::KernelOp kernel, const CompileOptions &options) {
  constexpr unsigned kMostStages = 64, kFewestRegisters = 16, kMostRegisters = 512;
  if (options.numStages > kMostStages)
    return mlir::emitError(kernel.getLoc())
           << "num_stages is " << options.numStages << ", but must be at most " << kMostStages;
  if (unsigned count = options.maxRegisters;
      count != 0 && (count < kFewestRegisters || count > kMostRegisters))
    return mlir::emitError(kernel.getLoc()) << "maxnreg is " << count << ", but must be from "
                                            << kFewestRegisters << " to " << kMostRegisters;
  return mlir::success();
}

void dropFolders(llvm::Module &module, std::span<DeviceMessage> messages) {
  auto shortened = [](llvm::StringRef path) { return path.substr(path.rfind('/') + 1).str(); };
  for (DeviceMessage &message : messages)
    message.location = shortened(message.location);
  llvm::DebugInfoFinder found;
  found.processModule(module);
  auto rename = [&](llvm::DIScope *scope) {
    for (unsigned i = 0; i < scope->getNumOperands(); ++i)
      if (auto *file = llvm::dyn_cast_or_null<llvm::DIFile>(scope->getOperand(i)))
        scope->replaceOperandWith(
            i, llvm::DIFile::get(module.getContext(), shortened(file->getFilename()), ""));
  };
  llvm::for_each(found.compile_units(), rename);
  llvm::for_each(found.subprograms(), rename);
  llvm::for_each(found.scopes(), rename);
}

Status generateCode(llvm::Module &module, const CompileOptions &options, Compilation &result,
                    backend::Multiplications &multiplications) {
  const Target &target = *options.target;
  std::string faults;
  llvm::raw_string_ostream stream(faults);
  if (llvm::verifyModule(module, &stream))
    return Error("internal compiler error\n" + faults, Error::Kind::Internal);
  if (Status status = backend::optimize(module, target, options.fuse); !status)
    return status;
  if (options.merge && options.fuse)
    multiplications = backend::multiplicationsOf(module);
  if (options.keepBitcode) {
    llvm::raw_string_ostream bitcode(result.bitcode);
    llvm::WriteBitcodeToFile(module, bitcode);
  }
  if (options.keepText) {
    llvm::raw_string_ostream(result.llvm) << module;
    if (!backend::needsAssembler(target)) {
      Result<std::string> assembly = backend::emitAssembly(*llvm::CloneModule(module), target);
      if (!assembly)
        return assembly.error();
      result.assembly = std::move(*assembly);
    }
  }
  Result<std::string> code = backend::emitCode(module, target);
  if (!code)
    return code.error();
  result.image.code = std::move(*code);
  if (options.keepText && backend::needsAssembler(target))
    result.assembly = result.image.code;
  return {};
}

/// Fills in all of the result that follows from the scheduled kernel.
Status emit(tile::KernelOp kernel, Job &job, Paths paths, ErrorCollector &errors,
            Compilation &result, backend::Multiplications &multiplications) {
  const CompileOptions &options = job.options;
  const Target &target = *options.target;
  if (mlir::failed(mlir::verify(kernel)))
    return errors.take(Error::Kind::Internal);
  if (options.keepText)
    result.wave = printKernel(kernel);

  llvm::LLVMContext threads;
  threads.setDiscardValueNames(true);
  Result<std::unique_ptr<llvm::Module>> module = backend::createModule(threads, target);
  if (!module)
    return module.error();
  KernelImage &image = result.image;
  if (mlir::failed(codegen::emitKernel(kernel, target, **module, image.messages, job.remarks)))
    return errors.take(Error::Kind::Input);
  if (paths == Paths::WithoutFolders)
    dropFolders(**module, image.messages);

  image.name = codegen::symbolFor(kernel.getSymbol());
  image.target = target.name;
  image.threads = wave::wavesOf(kernel) * target.waveSize;
  image.sharedBytes = wave::resourcesOf(kernel).getShared();
  image.cooperative = options.cooperative;
  image.dependent = options.overlapsLaunches();
  image.plan = wave::planOf(kernel);
  return generateCode(**module, options, result, multiplications);
}

/// The two modules of bitcode follow the size of the first.
void attach(Compilation &plain, Compilation merged) {
  plain.image.merged = std::make_shared<KernelImage>(std::move(merged.image));
  plain.tile += merged.tile;
  plain.wave += merged.wave;
  plain.mergedAssemblies = std::move(merged.mergedAssemblies);
  plain.mergedAssemblies.insert(plain.mergedAssemblies.begin(), std::move(merged.assembly));
  if (plain.bitcode.empty())
    return;
  std::string size(sizeof(uint32_t), 0);
  llvm::support::endian::write32le(size.data(), plain.bitcode.size());
  plain.bitcode = size + plain.bitcode + merged.bitcode;
}

} // namespace

Result<Compilation> compile(const frontend::SourceModule &source, std::string_view name,
                            const frontend::Signature &signature, const CompileOptions &options,
                            Paths paths) {
  const Target &target = *options.target;
  mlir::MLIRContext tiles(mlir::MLIRContext::Threading::DISABLED);
  tiles.printOpOnDiagnostic(false);
  tiles.loadDialect<wave::WaveDialect>();
  Result<frontend::Lowered> lowered =
      frontend::lower(tiles, source, name, signature, target, options.numWarps);
  if (!lowered)
    return lowered.error();
  auto kernel = llvm::cast<tile::KernelOp>(lowered->module->getBody()->front());
  ErrorCollector errors(tiles, source);
  if (mlir::failed(checkWaveCount(kernel, options)))
    return errors.take(Error::Kind::Resources);
  if (mlir::failed(checkLimits(kernel, options)))
    return errors.take(Error::Kind::Input);

  Compilation result;
  Job job{options, {std::move(lowered->remarks)}};
  result.image.arguments = std::move(lowered->arguments);
  std::optional<Merger> merger;
  if (options.merge && options.speculate) {
    if (mlir::failed(runPhases(kernel, job, Phase::Rewriting, Phase::Rewriting)))
      return errors.take(Error::Kind::Internal);
    merger.emplace(kernel, job);
  }
  if (mlir::failed(
          runPhases(kernel, job, merger ? Phase::Viewing : Phase::Rewriting, Phase::Viewing)))
    return errors.take(Error::Kind::Internal);
  MemorySummary memory = MemorySummary::of(kernel);
  result.effects = {memory.reads, memory.writes};
  if (options.keepText)
    result.tile = printKernel(kernel);
  if (mlir::failed(runPhases(kernel, job, Phase::Placing, Phase::Placing)))
    return errors.take(Error::Kind::Resources);
  llvm::SmallVector<Merger::Merged, 2> merged;
  if (merger)
    merged = merger->finish();
  if (mlir::failed(runPhases(kernel, job, Phase::Scheduling, Phase::Scheduling)))
    return errors.take(Error::Kind::Resources);
  if (!merged.empty() && merged[0].hasLeftovers && target.has(DependentLaunch)) {
    merging::overlapLaunches(*merged[0].kernel, kernel);
    job.options.dependent = true;
  }
  backend::Multiplications multiplications;
  if (Status status = emit(kernel, job, paths, errors, result, multiplications); !status)
    return status.error();
  // A plain kernel that is launched alone runs all programs, even if it could take leftovers.
  std::optional<Compilation> chain;
  for (Merger::Merged &each : llvm::reverse(merged)) {
    Compilation other{.image = {.arguments = result.image.arguments}, .tile = each.tile};
    Job own{options};
    backend::Multiplications others;
    if (!emit(*each.kernel, own, paths, errors, other, others)) {
      job.remarks.missed(kernel, "not merged: no code could be made for it");
    } else if (others != multiplications) {
      job.remarks.missed(kernel, "not merged: its floats would round otherwise");
    } else {
      job.remarks.applied(kernel, each.remark);
      if (chain)
        attach(other, std::move(*chain));
      chain = std::move(other);
    }
  }
  if (chain)
    attach(result, std::move(*chain));
  result.remarks = std::move(job.remarks.all);
  return result;
}

std::pair<std::string_view, std::string_view> splitBitcode(const KernelImage &image,
                                                           std::string_view bitcode) {
  if (!image.merged || bitcode.size() < sizeof(uint32_t))
    return {bitcode, {}};
  size_t size = llvm::support::endian::read32le(bitcode.data());
  bitcode.remove_prefix(sizeof(uint32_t));
  return {bitcode.substr(0, size), bitcode.substr(std::min(size, bitcode.size()))};
}

} // namespace nereid
