#include "compiler/jit/Configurations.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/Sequence.h>
#include <llvm/ADT/StringExtras.h>

namespace nereid::jit {
namespace {

/// A server meets endless values, and the pruner can be asked again.
constexpr size_t kMaxRememberedPrunings = 4096;

bool isGiven(const Frame &frame, size_t parameter) {
  return !isUnspecified(frame.values[parameter]);
}

} // namespace

void Config::applyTo(Frame &frame) const {
  frame.fill(assignments);
  frame.fill(options);
}

std::string Config::describe() const {
  std::vector<std::string> parts;
  for (const auto &[name, value] : values)
    parts.push_back((llvm::Twine(name) + "=" + value).str());
  for (auto [name, count] : kCounts)
    if (options.*count != 0 && !values.contains(name))
      parts.push_back(name + ("=" + std::to_string(options.*count)));
  return llvm::join(parts, ", ");
}

bool Config::isRecordedIn(const TuningChoice &choice) const {
  return values == choice.values && llvm::all_of(kCounts, [&](const auto &count) {
           return options.*count.second == choice.options.*count.second;
         });
}

Result<std::unique_ptr<Configurations>> Configurations::read(Dispatcher &kernel,
                                                             const Target *target) {
  const frontend::FunctionInfo &function = kernel.function;
  Result<frontend::Tuning> tuning = kernel.unit.source->tuning(function.name, target);
  if (!tuning)
    return tuning.error();
  if (tuning->configs.empty())
    tuning->configs.emplace_back();
  std::unique_ptr<Configurations> result(new Configurations(kernel));
  result->isPruned = tuning->hasPruner;
  for (const frontend::ParameterInfo &parameter : function.parameters) {
    auto isIn = [&](const auto &names) { return llvm::is_contained(names, parameter.name); };
    result->roles.push_back(
        {.isKey = isIn(tuning->key),
         .isRestored = isIn(tuning->resetToZero) || isIn(tuning->restoreValue)});
  }
  for (frontend::TuningConfig &source : tuning->configs) {
    Result<const Config *> config = result->intern(std::move(source));
    if (!config)
      return config.error();
    result->inSource.push_back(*config);
    for (const auto &[parameter, value] : (*config)->assignments)
      result->roles[parameter].isTuned = true;
  }
  return result;
}

Result<const Config *> Configurations::intern(frontend::TuningConfig source) {
  Config config{.options = {source.numWarps, source.numStages, source.maxRegisters},
                .hook = std::move(source.hook)};
  for (auto [name, count] : kCounts)
    if (unsigned value = withDefaults(config.options).*count)
      source.values.push_back({name, SignatureEntry::ofInt(value)});
  for (const auto &[name, entry] : source.values) {
    // What is neither is an option of Triton's back ends, such as `waves_per_eu`.
    std::optional<size_t> parameter = kernel.findParameter(name);
    if ((!setFlag(config.options, name, entry) && !parameter) ||
        !config.values.emplace(name, entry.str()).second || !parameter)
      continue;
    Result<Constant> value = Constant::of(entry);
    if (!value)
      return kernel.unit.errorAt(kernel.function.location, value.error().message());
    config.assignments.emplace_back(*parameter, std::move(*value));
    // Triton would let the heuristic replace it.
    if (llvm::is_contained(kernel.function.heuristics, name))
      config.hook = "heuristic for '" + name + "'";
  }
  std::string identity = config.describe() + " " + config.hook;
  std::unique_lock lock(mutex);
  return &all.try_emplace(identity, std::move(config)).first->second;
}

Result<const Config *> Configurations::intern(const Configuration &given) {
  const Options &options = given.options;
  frontend::TuningConfig source{{}, options.numWarps, options.numStages, options.maxRegisters};
  for (const auto &[name, value] : given.values)
    if (Result<SignatureEntry> entry = toConstant(value); entry && entry->isConstant())
      source.values.push_back({std::string(name), std::move(*entry)});
  for (auto [name, flag] : kFlags)
    if (options.*flag != Options().*flag)
      source.values.push_back({name, SignatureEntry::ofBool(options.*flag)});
  return intern(std::move(source));
}

bool Configurations::isSpeltOut(const Frame &frame) const {
  bool setsValues = false;
  for (const auto &[parameter, role] : llvm::enumerate(roles)) {
    if (role.isTuned && !isGiven(frame, parameter))
      return false;
    setsValues |= role.isTuned;
  }
  return setsValues || frame.options.numWarps != 0;
}

bool Configurations::agrees(const Config &config, const Frame &frame) const {
  Key given, own;
  for (const auto &[parameter, value] : config.assignments) {
    if (!isGiven(frame, parameter))
      continue;
    appendConstant(given, frame.values[parameter]);
    appendConstant(own, value.get());
  }
  return given == own;
}

Error Configurations::pruningFailed(const Error &cause) const {
  return Error(cause.message() +
                   "\nnote: only what 'early_config_prune' and 'perf_model' keep of '" +
                   kernel.function.name + "' may run; give a configuration's values yourself",
               cause.kind());
}

Error Configurations::refuseHook(const Config &config) const {
  return kernel.unit.errorAt(kernel.function.location,
                             "the configuration '" + config.describe() + "' of '" +
                                 kernel.function.name + "' depends on its " + config.hook +
                                 ", which needs Python; do that work before the launch, and give "
                                 "a configuration's values yourself");
}

bool Configurations::isHidden(size_t parameter, const Argument &value, Detail detail) const {
  using enum Argument::Kind;
  bool isNumber = value.kind() == Integer || value.kind() == LargeInteger || value.kind() == Float;
  return detail == Detail::Key && isNumber && !roles[parameter].isKey &&
         !kernel.function.parameters[parameter].isConstexpr;
}

Result<const Configurations::List *> Configurations::prune(const Call &call, const Frame &frame,
                                                           Detail detail) {
  std::vector<frontend::LaunchValue> shown =
      kernel.launchValues(call, frame, detail == Detail::Shapes);
  for (frontend::LaunchValue &argument : shown)
    if (size_t parameter = *kernel.findParameter(argument.name);
        isHidden(parameter, frame.values[parameter], detail))
      argument.value = SignatureEntry::scalar(ScalarType::I64);
  auto configs = kernel.unit.source->prune(kernel.function.name, shown, targetNamed(frame.target));
  List kept;
  for (size_t i = 0; configs && i < configs->size(); ++i) {
    Result<const Config *> config = intern(std::move((*configs)[i]));
    if (!config)
      return config.error();
    kept.push_back(*config);
  }
  if (isSpeltOut(frame) &&
      llvm::none_of(kept, [&](const Config *config) { return agrees(*config, frame); }))
    return &inSource;
  if (!configs && detail < (call.describe ? Detail::Shapes : Detail::Values))
    return nullptr;
  if (!configs)
    return pruningFailed(configs.error());
  if (kept.empty())
    return pruningFailed(kernel.unit.errorAt(
        kernel.function.location, "the pruner keeps no configuration for these arguments"));
  std::unique_lock lock(mutex);
  return &*lists.insert(std::move(kept)).first;
}

Result<const Configurations::List *> Configurations::keptFor(const Call &call, const Frame &frame) {
  if (!isPruned)
    return &inSource;
  for (Detail detail : {Detail::Key, Detail::Values, Detail::Shapes}) {
    Key key;
    appendBytes(key, std::array{static_cast<bool>(call.describe), isSpeltOut(frame)});
    appendBytes(key, detail);
    for (const auto &[parameter, value] : llvm::enumerate(frame.values)) {
      appendConstant(key, isHidden(parameter, value, detail) ? Argument(0) : value);
      if (detail == Detail::Shapes)
        appendShape(key, call, parameter, value);
    }
    std::optional<const List *> kept;
    {
      std::shared_lock lock(mutex);
      if (auto found = pruned.find(key); found != pruned.end())
        kept = found->second;
    }
    if (!kept) {
      Result<const List *> answer = prune(call, frame, detail);
      if (!answer)
        return answer;
      std::unique_lock lock(mutex);
      if (pruned.size() >= kMaxRememberedPrunings)
        pruned.clear();
      kept = pruned[key] = *answer;
    }
    if (*kept)
      return *kept;
  }
  return Error("the pruner gave no answer", Error::Kind::Internal);
}

Result<std::vector<size_t>> Configurations::narrow(const List &kept, const Frame &frame,
                                                   bool canRunHooks) const {
  bool someAgree = llvm::any_of(kept, [&](const Config *config) { return agrees(*config, frame); });
  const Config *hooked = nullptr;
  std::vector<size_t> places;
  std::set<std::string> seen;
  for (const auto &[place, config] : llvm::enumerate(kept)) {
    if (someAgree && !agrees(*config, frame))
      continue;
    bool isTakenOver = config->assignments.empty()
                           ? isSpeltOut(frame)
                           : llvm::all_of(config->assignments, [&](const auto &assignment) {
                               return isGiven(frame, assignment.first);
                             });
    if (!config->hook.empty() && !canRunHooks && !isTakenOver) {
      hooked = hooked ? hooked : config;
      continue;
    }
    Frame applied = frame;
    config->applyTo(applied);
    Key key;
    for (const Argument &value : applied.values)
      appendConstant(key, value);
    appendOptions(key, withDefaults(applied.options));
    if (seen.emplace(key).second)
      places.push_back(place);
  }
  if (!places.empty())
    return places;
  if (hooked)
    return refuseHook(*hooked);
  return pruningFailed(kernel.unit.errorAt(
      kernel.function.location, "the pruner keeps no configuration for these arguments"));
}

} // namespace nereid::jit
