#include <nereid/bundle_builder.h>

#include "compiler/backend/Backend.h"
#include "compiler/jit/Autotuner.h"
#include "compiler/jit/Parallel.h"
#include "compiler/jit/Ptxas.h"
#include "compiler/jit/Requirements.h"
#include "compiler/jit/Signatures.h"
#include "runtime/bundle/Launchers.h"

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

Result<std::shared_ptr<const KernelImage>> compileImage(const BundleBuilder::Entry &entry,
                                                        const Request &request) {
  auto code = entry.kernel.dispatcher()->unit.compile(
      request, {CompileEvent::Cause::Request, "it goes into a bundle"});
  if (!code)
    return code.error();
  auto image = std::make_shared<KernelImage>(*(*code)->image);
  image->cubin.clear();
  if (entry.assemble && backend::needsAssembler(*request.options.target) && findPtxas()) {
    Result<Assembled> assembled = runPtxas(*image);
    if (!assembled)
      return assembled.error();
    image->cubin = std::move(assembled->cubin);
  }
  return std::shared_ptr<const KernelImage>(std::move(image));
}

Result<BundleVariant> compileVariant(const BundleBuilder::Entry &entry,
                                     const Completion &completion) {
  Dispatcher &kernel = *entry.kernel.dispatcher();
  Request request = completion.request;
  BundleVariant variant{request.signature.str(), request.options.numWarps,
                        request.options.numStages};
  auto image = compileImage(entry, request);
  if (!image)
    return image.error();
  variant.image = *image;
  if (variant.image->plan.needsFallback()) {
    request.options.speculate = false;
    if (image = compileImage(entry, request); !image)
      return image.error();
    variant.plain = *image;
  }

  std::vector<Parameter> parameters = entry.kernel.parameters();
  uint32_t passed = 0;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const frontend::ParameterInfo &parameter = kernel.function.parameters[i];
    if (i >= request.signature.entries.size())
      return kernel.unit.errorAt(parameter.location, "a bundle cannot hold the default of '" +
                                                         parameter.name + "'; give a value");
    Result<BundleRequirement> requirement =
        toRequirement(request.signature.entries[i], Caller::Bundle, passed);
    if (!requirement)
      return kernel.unit.errorAt(parameter.location, requirement.error().message());
    requirement->isTuned = i >= completion.firstCompleted && parameters[i].isComputed &&
                           requirement->kind == BundleRequirement::Kind::Constant;
    variant.requirements.push_back(std::move(*requirement));
  }
  variant.condition = completion.condition;
  for (auto [parameter, value] : completion.tunedFor)
    variant.tunedFor.push_back({static_cast<uint32_t>(parameter), value});
  return variant;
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

BundleBuilder::BundleBuilder() : contents(std::make_unique<BundleContents>()) {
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
      Result<BundleVariant> variant = compileVariant(*job.entry, completion);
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

Status BundleBuilder::merge(std::string_view bundle) {
  Result<BundleContents> more = readBundle(bundle);
  Status status = more ? checkConflicts(*contents, *more) : more.error();
  return status ? mergeBundle(*contents, std::move(*more)) : status;
}

Result<std::string> BundleBuilder::bytes() const { return writeBundle(*contents); }

Result<BundleBuilder::Launchers> BundleBuilder::launchers(std::string_view name) const {
  Result<std::string> bundle = bytes();
  Result<LauncherSource> made = bundle ? generateLaunchers(name, *bundle) : bundle.error();
  if (!made)
    return made.error();
  return Launchers{std::move(made->header), std::move(made->source)};
}

} // namespace nereid
