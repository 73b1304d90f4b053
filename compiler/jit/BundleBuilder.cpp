#include <nereid/bundle_builder.h>

#include "compiler/jit/Autotuner.h"
#include "compiler/jit/BundledVariant.h"
#include "compiler/jit/Parallel.h"
#include "compiler/jit/Record.h"
#include "compiler/jit/RecordCompiler.h"
#include "compiler/jit/Signatures.h"
#include "runtime/bundle/Launchers.h"

#include <zstd.h>

namespace nereid {
namespace {

using namespace jit;

/// Compiles one saved choice, or else what serves the cases that the choices leave.
struct Job {
  const BundleBuilder::Entry *entry;
  std::shared_ptr<const Completions> completions;
  const Completion *choice;
  std::vector<BundleVariant> variants;
  Status status;
};

Result<BundleVariant> compileCompletion(const BundleBuilder::Entry &entry,
                                        const Completion &completion, bool withIr) {
  Result<BundleVariant> variant =
      compileVariant(*entry.kernel.dispatcher(), completion.request, {entry.assemble, withIr});
  if (!variant)
    return variant;
  std::vector<Parameter> parameters = entry.kernel.parameters();
  for (auto [i, requirement] : llvm::enumerate(variant->requirements))
    requirement.isTuned = completion.wasOpen[i] && parameters[i].isComputed &&
                          requirement.kind == BundleRequirement::Kind::Constant;
  variant->condition = completion.condition;
  for (auto [parameter, value] : completion.tunedFor)
    variant->tunedFor.push_back({static_cast<uint32_t>(parameter), value});
  return variant;
}

Result<std::string> compress(std::string_view bytes) {
  // Higher levels take ten times as long, for a tenth less.
  constexpr int kLevel = 12;
  std::string frame(ZSTD_compressBound(bytes.size()), '\0');
  size_t size = ZSTD_compress(frame.data(), frame.size(), bytes.data(), bytes.size(), kLevel);
  if (ZSTD_isError(size))
    return Error(std::string("cannot compress the bundle: ") + ZSTD_getErrorName(size),
                 Error::Kind::Internal);
  frame.resize(size);
  return frame;
}

/// Of two variants that suit the same launches, one would never run.
Status checkConflicts(const BundleContents &known, const BundleContents &more) {
  auto identity = [](const BundleVariant &variant) {
    return std::tie(variant.signature, variant.numWarps, variant.numStages, variant.image->target,
                    variant.condition);
  };
  for (const BundleKernel &kernel : more.kernels) {
    auto same = std::ranges::find(known.kernels, kernel.name, &BundleKernel::name);
    if (same == known.kernels.end())
      continue;
    for (const BundleVariant &variant : kernel.variants)
      for (const BundleVariant &rival : same->variants)
        if (identity(variant) == identity(rival) && variant.tunedFor.empty() &&
            rival.tunedFor.empty() && variant.image->code != rival.image->code)
          return Error("two bundles have different code for '" + kernel.name + "(" +
                       variant.signature + ")' on " + variant.image->target);
  }
  return {};
}

} // namespace

BundleBuilder::BundleBuilder(Ir ir) : contents(std::make_unique<BundleContents>()), ir(ir) {
  contents->producer = "nereid " + std::string(version());
}

BundleBuilder::~BundleBuilder() = default;

Status BundleBuilder::add(std::span<const Entry> entries) {
  std::vector<Job> jobs;
  for (const Entry &entry : entries) {
    for (const std::string &target : entry.targets) {
      Result<Completions> completions =
          completeSignature(*entry.kernel.dispatcher(), entry.signature, target, entry.options);
      if (!completions)
        return completions.error();
      if (entry.parsed)
        completions->all.front().request.signature = *entry.parsed;
      auto shared = std::make_shared<const Completions>(std::move(*completions));
      for (const Completion &choice : std::span(shared->all).first(shared->numChoices))
        jobs.push_back({&entry, shared, &choice});
      jobs.push_back({&entry, shared, nullptr});
    }
  }
  parallelFor(jobs.size(), [&](size_t i) {
    Job &job = jobs[i];
    auto attempt = [&](const Completion &completion) -> Status {
      Result<BundleVariant> variant = compileCompletion(*job.entry, completion, ir == Ir::Keep);
      if (!variant)
        return variant.error();
      job.variants.push_back(std::move(*variant));
      return {};
    };
    job.status = job.choice ? attempt(*job.choice) : serveRemainingCases(*job.completions, attempt);
  });

  BundleContents grown = *contents;
  for (Job &job : jobs) {
    if (!job.status)
      return job.status;
    BundleKernel kernel{job.entry->kernel.name(), {}, std::move(job.variants)};
    for (const Parameter &parameter : job.entry->kernel.parameters())
      kernel.parameters.push_back(parameter.name);
    if (Status status = mergeBundle(grown, {grown.producer, {std::move(kernel)}}); !status)
      return status;
  }
  *contents = std::move(grown);
  return {};
}

Result<BundleBuilder::RecordReport> BundleBuilder::addRecord(const RecordEntry &entry) {
  Result<CompiledRecord> compiled = compileRecord(entry, ir == Ir::Keep);
  if (!compiled)
    return compiled.error();
  BundleContents more{contents->producer, std::move(compiled->kernels)};
  Status status = checkConflicts(*contents, more);
  if (status)
    status = mergeBundle(*contents, std::move(more));
  if (!status)
    return status.error();
  return RecordReport{std::move(compiled->notes), std::move(compiled->files)};
}

Status BundleBuilder::checkRecord(const std::string &path) {
  Result<Record> record = Record::read(path);
  return record ? Status() : record.error();
}

Status BundleBuilder::merge(std::string_view bundle) {
  Result<BundleContents> more = readBundle(bundle);
  Status status = more ? checkConflicts(*contents, *more) : more.error();
  return status ? mergeBundle(*contents, std::move(*more)) : status;
}

void BundleBuilder::strip() {
  for (BundleKernel &kernel : contents->kernels)
    for (BundleVariant &variant : kernel.variants)
      variant.imageIr = variant.plainIr = "";
}

Result<std::string> BundleBuilder::bytes() const { return writeBundle(*contents, compress); }

Result<BundleBuilder::Launchers> BundleBuilder::launchers(std::string_view name) const {
  Result<std::string> bundle = bytes();
  Result<LauncherSource> made = bundle ? generateLaunchers(name, *bundle) : bundle.error();
  if (!made)
    return made.error();
  return Launchers{std::move(made->header), std::move(made->source)};
}

} // namespace nereid
