// `nereid compile` and `nereid bundle`.
#include "compiler/jit/Files.h"
#include "compiler/tools/nereid/Commands.h"
#include "compiler/tools/nereid/Depfile.h"
#include "compiler/tools/nereid/Outputs.h"
#include "compiler/tools/nereid/Text.h"

#include <nereid/bundle.h>
#include <nereid/bundle_builder.h>

#include <filesystem>

namespace nereid::cli {
namespace {

Result<std::string> depfile(const CommandLine &line, std::vector<std::string> files) {
  std::error_code error;
  if (std::string tuning = tuningFileOf(line);
      line.record.empty() && std::filesystem::exists(tuning, error))
    files.push_back(tuning);
  for (std::string &file : files)
    file = std::filesystem::absolute(file, error);
  return formatDepfile(line.output, files);
}

Result<Outputs> bundleOutputs(const CommandLine &line, const BundleBuilder &builder) {
  Result<std::string> bytes = builder.bytes();
  if (!bytes)
    return bytes.error();
  Outputs outputs(line);
  if (!line.output.empty())
    outputs.add(line.output, std::move(*bytes));
  if (line.header.empty() && line.source.empty())
    return outputs;
  std::filesystem::path named = line.header.empty() ? line.source : line.header;
  Result<BundleBuilder::Launchers> launchers =
      builder.launchers(line.bundleName.empty() ? named.stem().string() : line.bundleName);
  if (!launchers)
    return launchers.error();
  if (!line.header.empty())
    outputs.add(line.header, std::move(launchers->header));
  if (!line.source.empty())
    outputs.add(line.source, std::move(launchers->source));
  return outputs;
}

Result<Outputs> compileBundle(const CommandLine &line, const Module &module) {
  std::vector<BundleBuilder::Entry> entries;
  for (const Selection &selection : line.selections) {
    Result<Kernel> kernel = module.kernel(selection.kernel);
    if (!kernel)
      return kernel.error();
    entries.push_back({*kernel, selection.signature.value_or(""), line.targets, selection.options,
                       !line.ptxOnly});
  }
  BundleBuilder builder(line.withIr ? BundleBuilder::Ir::Keep : BundleBuilder::Ir::Omit);
  if (Status status = builder.add(entries); !status)
    return status.error();
  return bundleOutputs(line, builder);
}

Result<Outputs> compileCode(const CommandLine &line, const Module &module) {
  const Selection &selection = line.selections.front();
  Result<Kernel> kernel = module.kernel(selection.kernel);
  if (!kernel)
    return kernel.error();
  Stage stage = line.emit == "tile"   ? Stage::Tile
                : line.emit == "wave" ? Stage::Wave
                : line.emit == "llvm" ? Stage::Llvm
                                      : Stage::Assembly;
  bool isBinary = line.emit == "binary";
  std::string bytes, signature = selection.signature.value_or("");
  for (const std::string &target : line.targets) {
    Result<CompiledKernel> compiled = isBinary
                                          ? kernel->compile(signature, target, selection.options)
                                          : kernel->inspect(signature, target, selection.options);
    if (!compiled)
      return compiled.error();
    showWarnings(compiled->remarks());
    Result<std::string> code = isBinary ? compiled->binary() : compiled->text(stage);
    if (!code)
      return code.error();
    if (line.targets.size() > 1)
      bytes += concat(stage == Stage::Llvm ? ";" : "//", " ==== ", compiled->target(), " ====\n");
    bytes += *code;
    if (!isBinary && !bytes.ends_with('\n'))
      bytes += '\n';
  }
  Outputs outputs(line);
  outputs.add(line.output, std::move(bytes));
  return outputs;
}

/// `files` are those that were read.
Status write(const CommandLine &line, Result<Outputs> outputs,
             const std::vector<std::string> &files) {
  if (!outputs)
    return outputs.error();
  if (!line.depfile.empty()) {
    Result<std::string> rule = depfile(line, files);
    if (!rule)
      return rule.error();
    outputs->add(line.depfile, std::move(*rule));
  }
  outputs->protect(files);
  return outputs->write();
}

Status compileRecord(const CommandLine &line) {
  BundleBuilder::RecordEntry entry{
      line.record, line.targets, {}, terminalOptions(line), !line.ptxOnly};
  for (const Selection &selection : line.selections)
    if (!selection.kernel.empty())
      entry.kernels.push_back(selection.kernel);
  BundleBuilder builder(line.withIr ? BundleBuilder::Ir::Keep : BundleBuilder::Ir::Omit);
  Result<BundleBuilder::RecordReport> report = builder.addRecord(entry);
  if (!report)
    return report.error();
  for (const std::string &note : report->notes)
    say("nereid: note: " + note);
  return write(line, bundleOutputs(line, builder), report->files);
}

} // namespace

Status compile(const CommandLine &line) {
  if (!line.record.empty())
    return compileRecord(line);
  if (Status status = checkTuningFileExists(line); !status)
    return status;
  Result<Module> module = Module::load(line.files.front(), terminalOptions(line));
  if (!module)
    return module.error();
  Result<Outputs> outputs =
      line.emit == "bundle" ? compileBundle(line, *module) : compileCode(line, *module);
  return write(line, std::move(outputs), module->files());
}

Status bundle(const CommandLine &line) {
  BundleBuilder builder;
  for (const std::string &path : line.files) {
    Result<std::string> bytes = readFile(path);
    if (!bytes)
      return bytes.error();
    if (Status status = builder.merge(*bytes); !status)
      return Error("in '" + path + "': " + status.error().message());
  }
  if (line.strip)
    builder.strip();
  Result<Outputs> outputs = bundleOutputs(line, builder);
  if (!outputs)
    return outputs.error();
  if (!outputs->empty())
    return outputs->write();
  Result<std::string> bytes = builder.bytes();
  Result<Bundle> merged = bytes ? Bundle::parse(*bytes) : bytes.error();
  if (!merged)
    return merged.error();
  print(concat(trim(merged->describe()), "\n"));
  return {};
}

} // namespace nereid::cli
