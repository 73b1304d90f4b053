// `nereid report`.
#include "compiler/tools/nereid/Commands.h"
#include "compiler/tools/nereid/Findings.h"
#include "compiler/tools/nereid/LayoutPicture.h"
#include "compiler/tools/nereid/Outputs.h"

#include <cmath>

namespace nereid::cli {
namespace {

struct Column {
  CompiledKernel kernel;
  KernelResources resources;
};

/// A target that the kernel does not compile for, while it does for another.
struct Refusal {
  std::string target;
  Error error;
};

std::string numberOr(std::optional<unsigned> number, const char *otherwise) {
  return number ? std::to_string(*number) : otherwise;
}

std::string formatResources(std::span<const Column> columns) {
  std::vector<std::vector<std::string>> rows;
  auto row = [&](const char *label, const auto &cell) {
    rows.push_back({label});
    for (const Column &column : columns)
      rows.back().push_back(cell(column));
  };
  using C = const Column &;
  row("", [](C c) { return c.kernel.target(); });
  row("threads", [](C c) {
    const KernelResources &r = c.resources;
    return concat(r.threads, " (", r.threads / r.waveSize, " waves of ", r.waveSize, ")");
  });
  row("registers", [](C c) { return numberOr(c.resources.registers, "needs ptxas"); });
  row("spills (bytes)", [](C c) { return numberOr(c.resources.spillBytes, "needs ptxas"); });
  row("shared memory", [](C c) { return formatBytes(c.resources.sharedBytes); });
  row("programs per unit", [](C c) { return concat(c.resources.programsPerUnit); });
  row("occupancy", [](C c) { return concat(std::lround(100 * c.resources.occupancy), "%"); });
  row("limited by", [](C c) { return c.resources.limitedBy; });
  size_t most = 1;
  for (const Column &column : columns)
    most = std::max(most, column.resources.matrixInstructions.size());
  for (size_t i = 0; i < most; ++i)
    row(i == 0 ? "matrix instruction" : "", [i](C c) {
      const std::vector<std::string> &all = c.resources.matrixInstructions;
      return i < all.size() ? all[i] : i == 0 ? "none" : "";
    });
  return formatTable(rows);
}

void noteMerged(Findings &notes, const std::string &name, const KernelResources &resources,
                const std::string &target) {
  std::string text = concat("note: ", name, " has ", resources.threads, " threads and ",
                            formatBytes(resources.sharedBytes), " of shared memory");
  if (resources.registers)
    text += concat(", takes ", *resources.registers, " registers and spills ",
                   resources.spillBytes.value_or(0), " bytes");
  notes.add(text, target);
  for (const std::string &guard : resources.guards)
    notes.add(concat("note: a launch takes ", name, " if ", guard), target);
  for (const std::string &note : resources.assemblerNotes)
    notes.add(concat("note: ptxas, of ", name, ": ", note), target);
}

std::string formatText(std::span<const Column> columns, size_t targetCount) {
  std::vector<std::pair<SourceRemark, const CompiledKernel *>> all;
  Findings remarks, notes;
  for (const auto &[kernel, resources] : columns) {
    for (SourceRemark &remark : kernel.remarks())
      all.emplace_back(std::move(remark), &kernel);
    for (const std::string &guard : resources.guards)
      notes.add("note: a launch takes this code if " + guard, kernel.target());
    for (const std::string &note : resources.assemblerNotes)
      notes.add("note: ptxas: " + note, kernel.target());
    for (size_t i = 0; i < resources.merged.size(); ++i)
      noteMerged(notes, concat("merged kernel ", i + 1), resources.merged[i], kernel.target());
  }
  std::ranges::sort(all, {}, [](const auto &entry) {
    const SourceRemark &remark = entry.first;
    return std::tie(remark.file, remark.line, remark.column, remark.message, entry.second);
  });
  for (const auto &[remark, kernel] : all)
    remarks.add(remark.rendered, kernel->target());
  const CompiledKernel &first = columns.front().kernel;
  std::string text =
      concat(first.name(), "(", first.signature(), ")\n\n", formatResources(columns));
  for (const Findings *findings : {&remarks, &notes})
    if (!findings->empty())
      text += "\n" + findings->format(targetCount);
  return text;
}

std::string jsonStrings(std::vector<std::string> items) {
  std::ranges::transform(items, items.begin(), quoteJson);
  return jsonArray(items);
}

std::string formatJson(std::span<const Column> columns, std::span<const Refusal> refusals) {
  constexpr const char *kKinds[] = {"applied", "missed", "warning"};
  std::vector<std::string> targets;
  for (const auto &[kernel, resources] : columns) {
    std::vector<std::string> remarks;
    for (const SourceRemark &remark : kernel.remarks())
      remarks.push_back(jsonObject({{"kind", quoteJson(kKinds[static_cast<int>(remark.kind)])},
                                    {"file", quoteJson(remark.file)},
                                    {"line", concat(remark.line)},
                                    {"column", concat(remark.column)},
                                    {"message", quoteJson(remark.message)}}));
    std::vector<std::string> merged;
    for (const KernelResources &each : resources.merged)
      merged.push_back(jsonObject({{"threads", concat(each.threads)},
                                   {"registers", numberOr(each.registers, "null")},
                                   {"spill_bytes", numberOr(each.spillBytes, "null")},
                                   {"shared_bytes", concat(each.sharedBytes)},
                                   {"guards", jsonStrings(each.guards)},
                                   {"assembler_notes", jsonStrings(each.assemblerNotes)}}));
    targets.push_back(
        jsonObject({{"target", quoteJson(kernel.target())},
                    {"threads", concat(resources.threads)},
                    {"wave_size", concat(resources.waveSize)},
                    {"registers", numberOr(resources.registers, "null")},
                    {"spill_bytes", numberOr(resources.spillBytes, "null")},
                    {"shared_bytes", concat(resources.sharedBytes)},
                    {"programs_per_unit", concat(resources.programsPerUnit)},
                    {"occupancy", formatReal(resources.occupancy)},
                    {"limited_by", quoteJson(resources.limitedBy)},
                    {"matrix_instructions", jsonStrings(resources.matrixInstructions)},
                    {"guards", jsonStrings(resources.guards)},
                    {"assembler_notes", jsonStrings(resources.assemblerNotes)},
                    {"merged", jsonArray(merged)},
                    {"remarks", jsonArray(remarks)}}));
  }
  for (const auto &[target, error] : refusals)
    targets.push_back(
        jsonObject({{"target", quoteJson(target)}, {"error", quoteJson(error.message())}}));
  const CompiledKernel &first = columns.front().kernel;
  return jsonObject({{"version", "1"},
                     {"kernel", quoteJson(first.name())},
                     {"signature", quoteJson(first.signature())},
                     {"targets", jsonArray(targets)}}) +
         "\n";
}

Result<std::string> drawLayouts(const CommandLine &line, std::span<const Column> columns) {
  std::vector<TileLayout> layouts;
  for (const Column &column : columns) {
    Result<std::string> wave = column.kernel.text(Stage::Wave);
    Result<TileLayout> layout = wave ? findLayout(*wave, line.layoutLine) : wave.error();
    if (!layout)
      return layout.error();
    layout->title = concat(column.kernel.name(), " on ", column.kernel.target());
    layouts.push_back(std::move(*layout));
  }
  return drawSvg(layouts);
}

} // namespace

Status report(const CommandLine &line) {
  if (Status status = checkTuningFileExists(line); !status)
    return status;
  const Selection &selection = line.selections.front();
  Result<Module> module = Module::load(line.files.front(), line.module);
  Result<Kernel> kernel = module ? module->kernel(selection.kernel) : module.error();
  if (!kernel)
    return kernel.error();
  std::vector<Column> columns;
  std::vector<Refusal> refusals;
  for (const std::string &target : line.targets) {
    auto compiled = kernel->inspect(selection.signature.value_or(""), target, selection.options);
    Result<KernelResources> resources = compiled ? compiled->resources() : compiled.error();
    if (resources)
      columns.push_back({*compiled, std::move(*resources)});
    else
      refusals.push_back({target, resources.error()});
  }
  if (columns.empty())
    return refusals.front().error;

  Outputs outputs(line);
  outputs.protect(module->files());
  if (!line.svg.empty()) {
    Result<std::string> svg = drawLayouts(line, columns);
    if (!svg)
      return svg.error();
    outputs.add(line.svg, std::move(*svg));
  }
  outputs.add(line.output,
              line.json ? formatJson(columns, refusals) : formatText(columns, line.targets.size()));
  Status written = outputs.write();
  if (!written || refusals.empty())
    return written;
  Findings errors;
  for (const auto &[target, error] : refusals)
    errors.add(error.message(), target);
  return Error(std::string(trim(errors.format(line.targets.size()))));
}

} // namespace nereid::cli
