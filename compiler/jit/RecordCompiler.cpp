#include "compiler/jit/RecordCompiler.h"

#include "compiler/jit/BundledVariant.h"
#include "compiler/jit/Parallel.h"
#include "compiler/jit/RecordedChoices.h"
#include "runtime/Arguments.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/StringExtras.h>

#include <deque>
#include <set>

namespace nereid::jit {
namespace {

using Kind = SignatureEntry::Kind;

/// Many recorded variants lead to the same general one.
class CompiledOnce {
public:
  explicit CompiledOnce(Extras extras) : extras(extras) {}

  Result<BundleVariant> get(Dispatcher &kernel, const Request &request) {
    std::unique_lock lock(mutex);
    Slot &slot = slots[{&kernel, localKey(request)}];
    lock.unlock();
    std::call_once(slot.once, [&] { slot.variant = compileVariant(kernel, request, extras); });
    return slot.variant;
  }

private:
  struct Slot {
    std::once_flag once;
    Result<BundleVariant> variant = BundleVariant();
  };
  Extras extras;
  Mutex mutex;
  std::map<std::pair<const Dispatcher *, std::string>, Slot> slots;
};

/// One recorded variant on one target.
class Job {
public:
  Job(Dispatcher &kernel, const RecordedKernel &recorded, const RecordedVariant &variant,
      OpenSignature entries, const Target &target)
      : kernel(kernel), recorded(recorded), variant(variant), target(target),
        entries(std::move(entries)) {}

  void run(CompiledOnce &compiler) {
    compiled = &compiler;
    RecordedChoices choices(kernel, recorded, variant, entries, target);
    notes = recorded.notes;
    llvm::append_range(notes, choices.notes);
    tuned = choices.tuned;
    heuristics = choices.heuristics;
    if (!recorded.onlyRecordedSizes.empty())
      notes.push_back("it runs only at the recorded sizes, because " + recorded.onlyRecordedSizes);
    for (const Sizes &sizes : variant.launches)
      if (status = serve(choices, sizes); !status)
        return;
  }

  Dispatcher &kernel;
  const RecordedKernel &recorded;
  const RecordedVariant &variant;
  const Target &target;

  Status status;
  std::vector<BundleVariant> variants;
  std::vector<std::string> notes;

private:
  /// Takes the first configuration that fits.
  Status serve(const RecordedChoices &choices, const Sizes &sizes) {
    std::optional<Error> first;
    for (Choice &configuration : choices.configurations(sizes)) {
      limitWaves(configuration.options);
      Result<std::vector<Choice>> outcomes = choices.applyHeuristics(configuration, sizes);
      Status added = outcomes ? add(outcomes->front(), sizes) : outcomes.error();
      if (!added && added.error().kind() > Error::Kind::Resources)
        return added;
      if (!added) {
        first = first.value_or(added.error());
        continue;
      }
      if (configuration.entries != entries)
        notes.push_back("on " + std::string(target.name) + " it takes " +
                        spellTuned(configuration.entries) + ", because the recorded " +
                        spellTuned(entries) + (first ? " does not fit" : " is pruned"));
      return recorded.onlyRecordedSizes.empty() ? addGeneral(*outcomes, sizes) : Status();
    }
    return first.value_or(kernel.unit.errorAt(
        kernel.function.location, "the pruner keeps no configuration for the recorded sizes"));
  }

  /// A count of waves is only a hint, and some targets' waves are wider.
  void limitWaves(Options &options) const {
    options.numWarps = std::min(options.numWarps, Target::kMaxThreads / target.waveSize);
  }

  std::string spellTuned(const OpenSignature &signature) const {
    Names parts;
    for (auto [parameter, entry] : llvm::zip(kernel.function.parameters, signature))
      if (entry && llvm::is_contained(tuned, parameter.name))
        parts.push_back(parameter.name + "=" + entry->str());
    return llvm::join(parts, ", ");
  }

  /// For each outcome of the heuristics: a variant that keeps the facts about pointers and strides,
  /// which most often hold at other sizes and on which speed rests, and one that keeps none.
  Status addGeneral(std::span<const Choice> outcomes, const Sizes &sizes) {
    for (const Choice &outcome : outcomes) {
      Choice dense = outcome, general = outcome;
      for (auto [i, parameter] : llvm::enumerate(kernel.function.parameters)) {
        SignatureEntry entry = outcome.entries[i].value_or(SignatureEntry());
        if (llvm::is_contained(tuned, parameter.name) ||
            llvm::is_contained(variant.defaults, parameter.name))
          continue;
        general.entries[i] = withoutFacts(parameter, entry);
        if (sizes.contains(parameter.name) && !llvm::is_contained(variant.strides, parameter.name))
          dense.entries[i] = general.entries[i];
      }
      std::vector<Choice> wanted = inEachWidth(general);
      wanted.insert(wanted.begin(), {dense, general});
      for (const Choice &choice : wanted) {
        Status added = add(choice, sizes);
        if (!added && added.error().kind() > Error::Kind::Resources)
          return added;
        if (!added)
          notes.push_back("on " + std::string(target.name) +
                          " some other sizes are refused, because of " +
                          llvm::StringRef(added.error().message()).split('\n').first.str());
      }
    }
    return {};
  }

  /// With 64 bits for none of the integers that may need them, for each alone, and for all.
  std::vector<Choice> inEachWidth(const Choice &general) const {
    std::vector<size_t> wide;
    for (auto [i, entry] : llvm::enumerate(general.entries))
      if (isWide(i) && (entry == SignatureEntry::scalar(ScalarType::I32) ||
                        entry == SignatureEntry::scalar(ScalarType::I64)))
        wide.push_back(i);
    std::vector<Choice> choices(wide.size() + 2, general);
    for (auto [place, choice] : llvm::enumerate(choices))
      for (auto [number, i] : llvm::enumerate(wide))
        choice.entries[i] = SignatureEntry::scalar(
            place == number || place == wide.size() ? ScalarType::I64 : ScalarType::I32);
    return choices;
  }

  bool isWide(size_t index) const {
    const frontend::ParameterInfo &parameter = kernel.function.parameters[index];
    return !parameter.annotatedType && llvm::is_contained(recorded.wide, parameter.name);
  }

  Status add(const Choice &choice, const Sizes &sizes) {
    Request request{kernel.function.name, {}, toCompileOptions(choice.options, target)};
    for (const std::optional<SignatureEntry> &entry : choice.entries)
      request.signature.entries.push_back(entry.value_or(SignatureEntry()));
    Result<BundleVariant> made = compiled->get(kernel, request);
    if (!made)
      return made.error();
    made->condition = choice.condition;
    for (auto [i, parameter, entry, requirement] : llvm::enumerate(
             kernel.function.parameters, request.signature.entries, made->requirements)) {
      const std::string &name = parameter.name;
      if (entry.kind != Kind::Tuple && entry.isConstant()) {
        requirement.isTuned =
            llvm::is_contained(tuned, name) || llvm::is_contained(heuristics, name);
        requirement.isRequired =
            !requirement.isTuned && !llvm::is_contained(variant.defaults, name);
      }
      auto size = sizes.find(name);
      if (size != sizes.end() && llvm::is_contained(recorded.tuningKey, name))
        made->tunedFor.push_back({static_cast<uint32_t>(i), size->second});
      if (size != sizes.end() && !recorded.onlyRecordedSizes.empty())
        made->condition = both(made->condition, isWithin(i, size->second, size->second));
      // As in Triton, a value that fits 32 bits is computed with in 32.
      if (entry.kind == Kind::Scalar && entry.type == ScalarType::I64 && isWide(i))
        made->condition = both(made->condition, negated(isWithin(i, INT32_MIN, INT32_MAX)));
    }
    variants.push_back(std::move(*made));
    return {};
  }

  const OpenSignature entries;
  CompiledOnce *compiled = nullptr;
  Names tuned, heuristics;
};

bool isRepeat(const BundleVariant &a, const BundleVariant &b) {
  auto keyOf = [](const BundleTuningKey &key) { return std::pair(key.parameter, key.value); };
  auto marksOf = [](const BundleRequirement &each) {
    return std::pair(each.isTuned, each.isRequired);
  };
  return a.image == b.image && a.condition == b.condition &&
         std::ranges::equal(a.tunedFor, b.tunedFor, {}, keyOf, keyOf) &&
         std::ranges::equal(a.requirements, b.requirements, {}, marksOf, marksOf);
}

/// Of two variants that suit a launch equally, the first runs. So those that were timed on a GPU
/// come first, then those of this very target, and then the newer.
std::vector<const RecordedVariant *> byPreference(const RecordedKernel &kernel,
                                                  const Target &target) {
  std::vector<const RecordedVariant *> variants;
  for (const RecordedVariant &variant : kernel.variants)
    variants.push_back(&variant);
  std::ranges::stable_sort(variants, std::greater(), [&](const RecordedVariant *each) {
    return std::tuple(!each->isSimulated, targetNamed(each->target) == &target, each->run);
  });
  return variants;
}

class RecordCompiler {
public:
  RecordCompiler(const Record &record, const BundleBuilder::RecordEntry &entry)
      : record(record), entry(entry) {}

  Status plan(const RecordedKernel &recorded, llvm::ArrayRef<const Target *> targets) {
    std::vector<Dispatcher *> kernels;
    for (const std::vector<frontend::SourceText> &modules : recorded.sources) {
      Result<Dispatcher *> kernel = load(recorded, modules);
      if (!kernel)
        return within(recorded.path, "the source of '" + recorded.name + "' is damaged",
                      kernel.error());
      kernels.push_back(*kernel);
    }
    for (const Target *target : targets) {
      for (const RecordedVariant *variant : byPreference(recorded, *target)) {
        Dispatcher &kernel = *kernels[variant->source];
        Result<OpenSignature> entries = bind(kernel, recorded, *variant);
        if (!entries)
          return entries.error();
        jobs.emplace_back(kernel, recorded, *variant, std::move(*entries), *target);
      }
    }
    return {};
  }

  Result<CompiledRecord> run(bool withIr) {
    CompiledOnce compiler({entry.assemble, withIr});
    parallelFor(jobs.size(), [&](size_t i) { jobs[i].run(compiler); });
    CompiledRecord result;
    std::set<std::string> said;
    for (Job &job : jobs) {
      const std::string &name = job.recorded.name;
      if (!job.status)
        return within(job.variant.path,
                      "cannot build this variant of '" + name + "' for " +
                          std::string(job.target.name),
                      job.status.error());
      if (result.kernels.empty() || result.kernels.back().name != name)
        result.kernels.push_back({name});
      BundleKernel &kernel = result.kernels.back();
      Names parameters;
      for (const frontend::ParameterInfo &parameter : job.kernel.function.parameters)
        parameters.push_back(parameter.name);
      if (!kernel.variants.empty() && kernel.parameters != parameters)
        return record.errorAt(job.recorded.path, "sources",
                              "the sources of '" + name + "' differ in its parameters");
      kernel.parameters = std::move(parameters);
      for (BundleVariant &variant : job.variants)
        if (llvm::none_of(kernel.variants, [&](auto &known) { return isRepeat(known, variant); }))
          kernel.variants.push_back(std::move(variant));
      for (const std::string &note : job.notes)
        if (std::string text = (llvm::Twine(name) + ": " + note).str(); said.insert(text).second)
          result.notes.push_back(text);
    }
    result.files = {record.file.name};
    for (const Unit &unit : units)
      llvm::append_range(result.files, unit.source->files());
    return result;
  }

private:
  Error within(const JsonFile::Path &path, const std::string &what, const Error &cause) const {
    return Error(record.errorAt(path, "", what).message() + "\n" + cause.message(), cause.kind());
  }

  Result<Dispatcher *> load(const RecordedKernel &recorded,
                            std::span<const frontend::SourceText> modules) {
    frontend::SourceOptions options{entry.options.includeDirs,
                                    {{"TRITON_DEBUG", recorded.hasAssertions ? "1" : "0"}},
                                    {modules.begin() + 1, modules.end()},
                                    recorded.tritonVersion,
                                    recorded.environment};
    llvm::append_range(options.defines, entry.options.defines);
    auto source =
        frontend::SourceModule::loadString(modules[0].text, modules[0].file, std::move(options));
    if (!source)
      return source.error();
    return units.emplace_back(std::move(*source), entry.options).kernel(recorded.function);
  }

  /// Checks all that the variant says of the kernel's parameters.
  Result<OpenSignature> bind(const Dispatcher &kernel, const RecordedKernel &recorded,
                             const RecordedVariant &variant) const {
    Result<OpenSignature> entries = bindSignature(kernel, variant.signature);
    if (!entries)
      return record.errorAt(variant.path, "signature", entries.error().message());
    if (entries->size() != kernel.function.parameters.size() ||
        llvm::is_contained(*entries, std::nullopt))
      return record.errorAt(variant.path, "signature",
                            "expected one entry for each parameter of '" + recorded.function + "'");
    Names sized;
    for (const Sizes &sizes : variant.launches) {
      llvm::append_range(sized, llvm::make_first_range(sizes));
      for (auto [parameter, given] : llvm::zip(kernel.function.parameters, *entries))
        if (given && given->kind == Kind::Scalar && isSignedInteger(given->type) &&
            !sizes.contains(parameter.name))
          return record.errorAt(variant.path, "launches",
                                "a launch has no size for '" + parameter.name + "'");
    }
    const std::tuple<const JsonFile::Path &, const char *, const Names &> lists[] = {
        {variant.path, "tuned", variant.tuned},
        {variant.path, "heuristics", variant.heuristics},
        {variant.path, "defaults", variant.defaults},
        {variant.path, "strides", variant.strides},
        {variant.path, "launches", sized},
        {recorded.path, "tuning_key", recorded.tuningKey},
        {recorded.path, "wide", recorded.wide}};
    for (const auto &[path, key, names] : lists)
      for (const std::string &name : names)
        if (!kernel.findParameter(name))
          return record.errorAt(path, key,
                                "'" + recorded.function + "' has no parameter '" + name + "'");
    return entries;
  }

  const Record &record;
  const BundleBuilder::RecordEntry &entry;
  std::deque<Unit> units;
  std::deque<Job> jobs;
};

} // namespace

Result<CompiledRecord> compileRecord(const BundleBuilder::RecordEntry &entry, bool withIr) {
  Result<Record> record = Record::read(entry.path);
  if (!record)
    return record.error();
  if (record->kernels.empty())
    return record->errorAt({}, "kernels", "the recorded run launched no kernel under Nereid");
  llvm::SetVector<const Target *> targets;
  for (const std::string &name : entry.targets) {
    Result<const Target *> target = findTarget(name);
    if (!target)
      return target.error();
    targets.insert(*target);
  }
  for (const std::string &name : entry.kernels)
    if (std::ranges::count(record->kernels, name, &RecordedKernel::name) == 0)
      return record->errorAt(
          {}, "kernels",
          "the record has no kernel '" + name + "'; it has " +
              llvm::join(llvm::map_range(record->kernels, [](auto &each) { return each.name; }),
                         ", "));
  RecordCompiler compiler(*record, entry);
  for (const RecordedKernel &kernel : record->kernels)
    if (entry.kernels.empty() || llvm::is_contained(entry.kernels, kernel.name))
      if (Status status = compiler.plan(kernel, targets.getArrayRef()); !status)
        return status.error();
  return compiler.run(withIr);
}

} // namespace nereid::jit
