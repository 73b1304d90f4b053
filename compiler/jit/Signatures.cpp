#include "compiler/jit/Signatures.h"

#include "compiler/jit/Autotuner.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/Sequence.h>

namespace nereid::jit {
namespace {

using Kind = SignatureEntry::Kind;

/// A heuristic can be evaluated only if it reads nothing but constants and the pointers' types.
Status applyHeuristics(const Dispatcher &kernel, const Target &target,
                       std::vector<std::optional<SignatureEntry>> &known) {
  const frontend::FunctionInfo &function = kernel.function;
  std::vector<frontend::LaunchValue> values;
  bool isNeeded = false;
  for (const auto &[entry, parameter] : llvm::zip(known, function.parameters)) {
    if (!entry)
      isNeeded |= llvm::is_contained(function.heuristics, parameter.name);
    else if (entry->kind == Kind::One)
      values.push_back({parameter.name, SignatureEntry::ofInt(1)});
    else if (entry->isConstant() || entry->kind == Kind::Pointer)
      values.push_back({parameter.name, *entry});
  }
  if (!isNeeded)
    return {};
  auto computed = kernel.unit.source->evaluateHeuristics(function.name, values, &target);
  if (!computed)
    return Error(computed.error().message() +
                 "\nnote: a signature holds no run-time values, so give this constant in it");
  for (frontend::NamedConstant &constant : *computed)
    if (std::optional<size_t> index = kernel.findParameter(constant.name); index && !known[*index])
      known[*index] = std::move(constant.value);
  return {};
}

Result<Completion> complete(const Dispatcher &kernel, const Signature &written,
                            const Target &target, const Options &options,
                            const Autotuner::Config *config) {
  const frontend::FunctionInfo &function = kernel.function;
  Frame frame;
  frame.options = options;
  frame.values.resize(function.parameters.size(), Argument::unspecified());
  if (config)
    config->applyTo(frame);
  std::vector<std::optional<SignatureEntry>> known(written.entries.begin(), written.entries.end());
  for (size_t i = known.size(); i < function.parameters.size(); ++i) {
    const frontend::ParameterInfo &parameter = function.parameters[i];
    if (Result<SignatureEntry> tuned = toConstant(frame.values[i]))
      known.emplace_back(std::move(*tuned));
    else if (llvm::is_contained(function.heuristics, parameter.name))
      known.emplace_back();
    else
      known.push_back(parameter.defaultValue);
  }
  if (Status status = applyHeuristics(kernel, target, known); !status)
    return status.error();
  Completion completion{{function.name, {}, toCompileOptions(frame.options, target)},
                        written.entries.size()};
  // The front end reports a signature that ends too soon.
  for (std::optional<SignatureEntry> &entry : known) {
    if (!entry)
      break;
    completion.request.signature.entries.push_back(std::move(*entry));
  }
  return completion;
}

/// Whether a choice was made for the types and constants that the signature has.
bool suits(const Dispatcher &kernel, const TuningChoice &choice, const Signature &written) {
  return llvm::all_of(choice.key, [&](const auto &item) {
    std::optional<size_t> index = kernel.findParameter(item.first);
    if (!index || *index >= written.entries.size())
      return true;
    const SignatureEntry &entry = written.entries[*index];
    if (entry.kind == Kind::Pointer)
      return item.second == SignatureEntry::pointer(entry.type).str();
    return !entry.isConstant() || item.second == entry.str();
  });
}

Status addChoices(Dispatcher &kernel, const Autotuner &tuner, const Signature &written,
                  const Target &target, const Options &options, Completions &completions) {
  Result<std::vector<TuningChoice>> choices = tuner.savedChoices();
  if (!choices)
    return choices.error();
  for (const TuningChoice &choice : *choices) {
    auto config = llvm::find_if(tuner.configs(), [&](const Autotuner::Config &each) {
      return each.isRecordedIn(choice) && !each.hasPreHook;
    });
    if (choice.target != target.name || config == tuner.configs().end() ||
        !suits(kernel, choice, written))
      continue;
    Result<Completion> completion = complete(kernel, written, target, options, &*config);
    if (!completion)
      return completion.error();
    for (const auto &[name, text] : choice.key) {
      std::optional<size_t> index = kernel.findParameter(name);
      int64_t value = 0;
      if (index && !llvm::StringRef(text).getAsInteger(10, value))
        completion->tunedFor.emplace_back(*index, value);
    }
    completions.all.push_back(std::move(*completion));
  }
  completions.areChoices = !completions.all.empty();
  return {};
}

} // namespace

Result<Completions> completeSignature(Dispatcher &kernel, std::string_view signature,
                                      std::string_view target, const Options &options) {
  const frontend::FunctionInfo &function = kernel.function;
  Result<const Target *> chip = findTarget(target);
  if (!chip)
    return kernel.unit.errorAt(function.location, chip.error().message());
  Result<Signature> written = Signature::parse(signature);
  if (!written)
    return kernel.unit.errorAt(function.location, written.error().message());

  Completions completions;
  std::vector<const Autotuner::Config *> configs;
  if (function.hasAutotune && kernel.autotuner((*chip)->name)) {
    const Autotuner &tuner = **kernel.autotuner((*chip)->name);
    auto isWritten = [&](size_t i) { return tuner.sets(i) && i < written->entries.size(); };
    auto isOpen = [&](size_t i) { return tuner.sets(i) && !isWritten(i); };
    auto parameters = llvm::seq(function.parameters.size());
    if (llvm::any_of(parameters, isOpen) || llvm::none_of(parameters, isWritten)) {
      if (tuner.hasFile())
        if (Status status = addChoices(kernel, tuner, *written, **chip, options, completions);
            !status)
          return status.error();
      for (const Autotuner::Config &config : tuner.configs())
        if (!config.hasPreHook)
          configs.push_back(&config);
    }
  }
  if (completions.areChoices)
    return completions;
  if (configs.empty())
    configs.push_back(nullptr);
  for (const Autotuner::Config *config : configs) {
    Result<Completion> completion = complete(kernel, *written, **chip, options, config);
    if (!completion)
      return completion.error();
    completions.all.push_back(std::move(*completion));
  }
  return completions;
}

} // namespace nereid::jit
