#include "compiler/jit/Signatures.h"

#include "compiler/frontend/WrittenSignature.h"
#include "compiler/jit/Autotuner.h"

#include <nereid/interruption.h>

#include <llvm/ADT/STLExtras.h>

namespace nereid::jit {
namespace {

using Kind = SignatureEntry::Kind;

/// Past this, the pruner is computing its configurations from the sizes, not choosing among them.
constexpr size_t kMaxVariantsForCases = 24;

/// A heuristic can be evaluated only if it reads nothing but constants and the pointers' types.
Status applyHeuristics(const Dispatcher &kernel, const Target &target, Frame &frame,
                       OpenSignature &known) {
  const frontend::FunctionInfo &function = kernel.function;
  bool isNeeded = kernel.derivesOption(frame.options);
  for (const auto &[entry, parameter] : llvm::zip(known, function.parameters))
    isNeeded |= !entry && llvm::is_contained(function.heuristics, parameter.name);
  if (!isNeeded)
    return {};
  Result<Derived> derived =
      kernel.evaluateHeuristics(launchValuesOf(kernel, known), frame.options, &target);
  if (!derived)
    return Error(derived.error().message() +
                 "\nnote: a signature holds no run-time values, so give the heuristic's result");
  frame.fill(derived->options);
  for (const auto &[parameter, value] : derived->assignments)
    if (Result<SignatureEntry> entry = toConstant(value.get()); entry && !known[parameter])
      known[parameter] = std::move(*entry);
  return {};
}

Result<Completion> complete(const Dispatcher &kernel, const OpenSignature &written,
                            const Target &target, const Options &options, const Config *config) {
  const frontend::FunctionInfo &function = kernel.function;
  Frame frame;
  frame.options = options;
  frame.values.resize(function.parameters.size(), Argument::unspecified());
  if (config)
    config->applyTo(frame);
  OpenSignature known = written;
  llvm::BitVector isOpen(known.size());
  for (const auto &[i, parameter] : llvm::enumerate(function.parameters)) {
    if (known[i])
      continue;
    isOpen.set(i);
    if (Result<SignatureEntry> tuned = toConstant(frame.values[i]))
      known[i] = std::move(*tuned);
    else if (!llvm::is_contained(function.heuristics, parameter.name))
      known[i] = parameter.defaultValue;
  }
  if (Status status = applyHeuristics(kernel, target, frame, known); !status)
    return status.error();
  Completion completion{{function.name, {}, toCompileOptions(frame.options, target)},
                        std::move(isOpen)};
  // The front end reports a signature that ends too soon.
  size_t gap = llvm::find(known, std::nullopt) - known.begin();
  if (llvm::any_of(llvm::drop_begin(written, gap), [](auto &entry) { return entry.has_value(); }))
    return kernel.unit.errorAt(function.parameters[gap].location,
                               "the signature gives no entry for '" +
                                   function.parameters[gap].name + "' of '" + function.name + "'");
  for (std::optional<SignatureEntry> &entry : known) {
    if (!entry)
      break;
    completion.request.signature.entries.push_back(std::move(*entry));
  }
  return completion;
}

/// Whether a choice was made for the types and constants that the signature has.
bool suits(const Dispatcher &kernel, const TuningChoice &choice, const OpenSignature &written) {
  return llvm::all_of(choice.key, [&](const auto &item) {
    std::optional<size_t> index = kernel.findParameter(item.first);
    std::optional<SignatureEntry> given = index ? written[*index] : std::nullopt;
    if (!given)
      return true;
    const SignatureEntry &entry = *given;
    if (entry.kind == Kind::Pointer)
      return item.second == SignatureEntry::pointer(entry.type).str();
    return !entry.isConstant() || item.second == entry.str();
  });
}

/// Completes one signature of an autotuned kernel for one target.
class TunedCompleter {
public:
  TunedCompleter(Dispatcher &kernel, const OpenSignature &written, const Target &target,
                 const Options &options)
      : kernel(kernel), written(written), target(target), options(options) {
    frame.options = options;
    frame.values.resize(kernel.function.parameters.size(), Argument::unspecified());
    for (auto [entry, value] : llvm::zip(written, frame.values)) {
      if (!entry)
        continue;
      Result<Constant> constant = Constant::of(*entry);
      // A run-time value is given, and agrees with no configuration.
      value = static_cast<void *>(nullptr);
      if (!constant)
        continue;
      constants.push_back(std::move(*constant));
      value = constants.back().get();
    }
  }

  /// Empty if the signature leaves nothing to tuning.
  Result<Completions> run(Pruning pruning) {
    Result<std::vector<TuningChoice>> choices = readChoices();
    if (!choices)
      return choices.error();
    const Result<std::unique_ptr<Autotuner>> &tuner = kernel.autotuner(target.name);
    if (!tuner)
      return withoutConfigurations(tuner.error(), !choices->empty());
    Configurations &configurations = *(*tuner)->configurations;
    bool setsValues = llvm::any_of(configurations.declared(),
                                   [](const Config *each) { return !each->assignments.empty(); });
    if (setsValues && configurations.isSpeltOut(frame))
      return Completions();

    if (Status status = findKept(configurations, pruning); !status)
      return status.error();
    Result<std::vector<size_t>> places = configurations.narrow(kept, frame, /*canRunHooks=*/false);
    if (!places)
      return places.error();
    for (const TuningChoice &choice : *choices)
      if (Status status = addChoice(configurations, choice); !status)
        return status.error();
    completions.numChoices = completions.all.size();
    for (size_t place : *places)
      if (Status status = add(place); !status)
        return status.error();

    size_t needed = 0;
    (void)serveRemainingCases(completions, [&](const Completion &) { return ++needed, Status(); });
    if (pruning == Pruning::Ahead && needed > kMaxVariantsForCases)
      return configurations.pruningFailed(kernel.unit.errorAt(
          kernel.function.location, "the pruner needs " + std::to_string(needed) +
                                        " variants to serve every size, and the limit is " +
                                        std::to_string(kMaxVariantsForCases)));
    return std::move(completions);
  }

private:
  Result<std::vector<TuningChoice>> readChoices() const {
    std::string file = tuningFileOf(kernel.unit);
    Result<std::vector<TuningChoice>> choices = std::vector<TuningChoice>();
    if (!file.empty())
      choices = readTuningFile(file);
    if (choices)
      std::erase_if(*choices, [&](const TuningChoice &choice) {
        return choice.kernel != kernel.function.name || choice.target != target.name ||
               !suits(kernel, choice, written);
      });
    return choices;
  }

  Result<Completions> withoutConfigurations(const Error &cause, bool hasChoices) const {
    if (hasChoices)
      return Error(cause.message() + "\nnote: the choices in the tuning file '" +
                   tuningFileOf(kernel.unit) + "' cannot be used without the configurations");
    if (auto open = kernel.findOpenParameter([&](size_t i) { return written[i].has_value(); }))
      return kernel.unreadTuning(cause, *open);
    return Completions();
  }

  Status findKept(Configurations &configurations, Pruning pruning) {
    kept = configurations.declared();
    verdicts.assign(kept.size(), {.cases = {true}});
    if (!configurations.hasPruner())
      return {};
    auto traced = pruneAhead(kernel, written, target);
    if (!traced && configurations.isSpeltOut(frame))
      return {};
    if (!traced && pruning == Pruning::Ahead)
      return configurations.pruningFailed(traced.error());
    if (!traced) {
      // A launch may be left with any one of them.
      for (auto [place, verdict] : llvm::enumerate(verdicts)) {
        verdict.cases.assign(kept.size(), false);
        verdict.cases[place] = true;
      }
      return {};
    }
    // The source's order says which to prefer, and those that the pruner made come last.
    std::vector<std::pair<const Config *, frontend::KeptConfig>> all;
    for (frontend::KeptConfig &verdict : *traced) {
      Result<const Config *> config = configurations.intern(verdict.config);
      if (!config)
        return config.error();
      all.emplace_back(*config, std::move(verdict));
    }
    llvm::stable_sort(all, [&](const auto &a, const auto &b) {
      return llvm::find(kept, a.first) < llvm::find(kept, b.first);
    });
    kept.clear();
    verdicts.clear();
    for (auto &[config, verdict] : all) {
      kept.push_back(config);
      verdicts.push_back(std::move(verdict));
    }
    return {};
  }

  Status add(size_t place) {
    Result<Completion> completion = complete(kernel, written, target, options, kept[place]);
    if (!completion)
      return completion.error();
    completion->cases.clear();
    for (bool isKept : verdicts[place].cases)
      completion->cases.push_back(isKept);
    completion->condition = verdicts[place].condition;
    completions.all.push_back(std::move(*completion));
    return {};
  }

  /// Passes over a choice whose configuration the source no longer has, or never keeps.
  Status addChoice(const Configurations &configurations, const TuningChoice &choice) {
    auto config =
        llvm::find_if(kept, [&](const Config *each) { return each->isRecordedIn(choice); });
    if (config == kept.end())
      return {};
    if (!(*config)->hook.empty())
      return configurations.refuseHook(**config);
    if (Status status = add(config - kept.begin()); !status)
      return status;
    for (const auto &[name, text] : choice.key) {
      std::optional<size_t> index = kernel.findParameter(name);
      int64_t value = 0;
      if (index && !llvm::StringRef(text).getAsInteger(10, value))
        completions.all.back().tunedFor.emplace_back(*index, value);
    }
    return {};
  }

  Dispatcher &kernel;
  const OpenSignature &written;
  const Target &target;
  const Options &options;
  std::vector<Constant> constants;
  Frame frame; ///< What the signature gives.

  Configurations::List kept;
  std::vector<frontend::KeptConfig> verdicts; ///< One for each of `kept`.
  Completions completions;
};

} // namespace

Result<OpenSignature> bindSignature(const Dispatcher &kernel, std::string_view text) {
  Result<frontend::WrittenSignature> written = frontend::WrittenSignature::parse(text);
  if (!written)
    return written.error();
  OpenSignature entries(written->positional.begin(), written->positional.end());
  entries.resize(std::max(entries.size(), kernel.function.parameters.size()));
  for (auto &[name, entry] : written->named) {
    std::optional<size_t> index = kernel.findParameter(name);
    if (!index)
      return Error("the signature names '" + name + "', but '" + kernel.function.name +
                   "' has no such parameter");
    if (entries[*index])
      return Error("the signature gives '" + name + "' twice");
    entries[*index] = std::move(entry);
  }
  return entries;
}

std::vector<frontend::LaunchValue> launchValuesOf(const Dispatcher &kernel,
                                                  const OpenSignature &signature) {
  std::vector<frontend::LaunchValue> values;
  for (auto [parameter, entry] : llvm::zip(kernel.function.parameters, signature))
    if (entry)
      values.push_back({parameter.name, *entry});
  return values;
}

void renumberArguments(const Dispatcher &kernel, std::span<const frontend::LaunchValue> values,
                       std::span<PlanStep> condition) {
  for (PlanStep &step : condition)
    if (step.op == PlanStep::Op::Argument)
      step.lhs = static_cast<int64_t>(kernel.findParameter(values[step.lhs].name).value_or(0));
}

Result<std::vector<frontend::KeptConfig>>
pruneAhead(const Dispatcher &kernel, const OpenSignature &signature, const Target &target) {
  std::vector<frontend::LaunchValue> values = launchValuesOf(kernel, signature);
  auto traced = kernel.unit.source->pruneAhead(kernel.function.name, values, &target);
  if (traced)
    for (frontend::KeptConfig &kept : *traced)
      renumberArguments(kernel, values, kept.condition);
  return traced;
}

Result<Completions> completeSignature(Dispatcher &kernel, std::string_view signature,
                                      std::string_view target, const Options &options,
                                      Pruning pruning) {
  const frontend::FunctionInfo &function = kernel.function;
  Result<const Target *> chip = findTarget(target);
  if (!chip)
    return kernel.unit.errorAt(function.location, chip.error().message());
  Result<OpenSignature> written = bindSignature(kernel, signature);
  if (!written)
    return kernel.unit.errorAt(function.location, written.error().message());

  if (function.hasAutotune) {
    Result<Completions> tuned = TunedCompleter(kernel, *written, **chip, options).run(pruning);
    if (!tuned || !tuned->all.empty())
      return tuned;
  }
  Result<Completion> completion = complete(kernel, *written, **chip, options, nullptr);
  if (!completion)
    return completion.error();
  return Completions{{std::move(*completion)}};
}

Status serveRemainingCases(const Completions &completions,
                           FunctionRef<Status(const Completion &)> attempt) {
  llvm::BitVector served(completions.all.front().cases.size());
  std::optional<Error> firstFailure;
  for (const auto &[index, completion] : llvm::enumerate(completions.all)) {
    if (!completion.cases.test(served))
      continue;
    if (Status status = index < completions.numChoices ? Status() : attempt(completion))
      served |= completion.cases;
    else
      firstFailure = firstFailure.value_or(status.error());
  }
  return served.none() && firstFailure ? *firstFailure : Interruption::check();
}

} // namespace nereid::jit
