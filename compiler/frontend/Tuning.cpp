// What `triton.autotune` and `triton.heuristics` say.
#include "compiler/frontend/Entry.h"
#include "compiler/frontend/eval/Tracer.h"
#include "runtime/LaunchPlan.h"

using llvm::StringRef;

namespace nereid::frontend {
namespace {

using Kind = Object::Kind;

constexpr size_t kMaxPaths = 2048;

bool isGiven(const Object &option) { return option && !option.isNone(); }

/// Reads the decorations of one kernel. Its errors point at the kernel's `def`.
class DecorationReader {
public:
  DecorationReader(Program &program, StringRef name, const Target *target)
      : evaluator(program, target), main(program.main()) {
    kernel = findJitFunction(evaluator, main, name);
    if (kernel)
      evaluator.setSite(*kernel.function().module, kernel.function().definition->position);
  }

  /// Outermost first.
  Objects decorations(StringRef kind) {
    Objects found;
    if (kernel)
      for (const auto &[name, given] : llvm::reverse(kernel.function().decorations))
        if (name == kind)
          found.push_back(known(given));
    return evaluator.hasFailed() ? Objects() : found;
  }

  Tuning readTuning() {
    Tuning tuning;
    Object options = tuningOptions();
    if (!options)
      return tuning;
    tuning.configs = readConfigs(options.lookup("configs"), options);
    for (auto [name, list] : {std::pair{"key", &tuning.key},
                              {"reset_to_zero", &tuning.resetToZero},
                              {"restore_value", &tuning.restoreValue}})
      for (const Object &item : items(options.lookup(name)))
        list->push_back(format(known(item), false));
    Object rules = options.lookup("prune_configs_by");
    tuning.hasPruner = tuning.configs.size() > 1 && isGiven(rules) &&
                       (!rules.is(Kind::Dict) || isGiven(rules.lookup("early_config_prune")) ||
                        isGiven(rules.lookup("perf_model")));
    if (tuning.configs.empty())
      tuning.configs.emplace_back();
    return tuning;
  }

  std::vector<TuningConfig> prune(std::span<const LaunchValue> given) {
    return prune(dictionaryOf(given));
  }

  std::vector<KeptConfig> pruneAhead(std::span<const LaunchValue> given) {
    auto tracer = std::make_shared<Tracer>();
    std::vector<KeptConfig> all;
    std::optional<Failure> firstRaised;
    size_t paths = 0;
    do {
      std::vector<TuningConfig> kept = prune(symbolsFor(given, *tracer));
      if (evaluator.hasFailed()) {
        // Where the pruner would raise, nothing is kept. The rest may be a symbol's fault.
        Failure failure = evaluator.takeFailure();
        if (failure.exception.empty() || failure.exception == "TypeError" ||
            failure.exception == "AttributeError")
          return giveUp(failure);
        firstRaised = firstRaised.value_or(failure);
        kept.clear();
      } else if (!tracer->isFaithful()) {
        evaluator.fail("the pruner keeps state, or makes text of a launch's values");
      }
      if (paths == kMaxPaths)
        evaluator.fail("the pruner tells too many cases apart");
      if (evaluator.hasFailed())
        return {};
      for (TuningConfig &config : kept) {
        auto found = std::ranges::find(all, config, &KeptConfig::config);
        std::vector<bool> &cases =
            (found == all.end() ? all.emplace_back(KeptConfig{std::move(config)}) : *found).cases;
        cases.resize(paths + 1);
        cases.back() = true;
      }
      ++paths;
    } while (tracer->nextPath());
    if (all.empty() && firstRaised)
      return giveUp(*firstRaised);
    for (KeptConfig &kept : all) {
      kept.cases.resize(paths);
      kept.condition = tracer->conditionFor(kept.cases);
      if (kept.condition.size() > kMaxPlanSteps)
        evaluator.fail("the pruner's condition is too long for a launch to check");
    }
    return all;
  }

  std::vector<NamedConstant> evaluateHeuristics(std::span<const LaunchValue> given) {
    Object arguments = dictionaryOf(given);
    std::vector<NamedConstant> results;
    for (const Object &rules : decorations("heuristics")) {
      for (const Object &name : items(rules)) {
        if (evaluator.find(arguments, name))
          continue;
        Object value = evaluator.call(evaluator.getItem(rules, name), {{arguments}});
        evaluator.setItem(arguments, name, value);
        results.push_back(constantOf(name, value));
      }
    }
    return results;
  }

  std::optional<std::vector<PlanStep>> whereHeuristicGives(const NamedConstant &wanted,
                                                           std::span<const LaunchValue> given) {
    Object rule;
    for (const Object &rules : decorations("heuristics"))
      if (Object found = rules.lookup(wanted.name))
        rule = found;
    if (!rule)
      return std::nullopt;
    auto tracer = std::make_shared<Tracer>();
    std::vector<bool> gives;
    do {
      bool isSame = isValueOf(evaluator.call(rule, {{symbolsFor(given, *tracer)}}), wanted.value);
      gives.push_back(isSame && !evaluator.hasFailed());
      evaluator.takeFailure();
      if (!tracer->isFaithful() || gives.size() > kMaxPaths) {
        evaluator.fail("the heuristic keeps state, or tells too many cases apart");
        return std::nullopt;
      }
    } while (tracer->nextPath());
    return llvm::is_contained(gives, true) ? std::optional(tracer->conditionFor(gives))
                                           : std::nullopt;
  }

  template <class T>
  Result<T> finish(T value) {
    if (evaluator.hasFailed())
      return evaluator.takeFailure().render();
    return value;
  }

private:
  bool isValueOf(const Object &value, const SignatureEntry &entry) {
    if (value.is(Kind::Symbol))
      return entry.kind == SignatureEntry::Kind::Int &&
             evaluator.equals(value, Object::ofInt(entry.integer));
    return value && entryOfValue(evaluator, main, known(value)) == entry;
  }

  std::vector<KeptConfig> giveUp(const Failure &failure) {
    evaluator.failUnknown(Object::unknown(failure));
    return {};
  }

  Object tuningOptions() {
    Objects all = decorations("autotune");
    if (all.size() > 1)
      return evaluator.fail("a kernel can have only one 'autotune'");
    return all.empty() ? Object() : all.front();
  }

  std::vector<TuningConfig> prune(const Object &arguments) {
    Object options = tuningOptions();
    if (!options)
      return {};
    // The pruner sees what the heuristics before it give, and fails only if it reads a failure.
    for (const auto &[kind, rules] : llvm::reverse(kernel.function().decorations)) {
      if (kind == "autotune")
        break;
      for (const Object &name : kind == "heuristics" ? items(rules) : Objects()) {
        if (evaluator.hasFailed() || evaluator.find(arguments, name))
          continue;
        Object value = evaluator.call(evaluator.getItem(rules, name), {{arguments}});
        evaluator.setItem(arguments, name,
                          value ? value : Object::unknown(asError(evaluator.takeFailure())));
      }
    }
    return readConfigs(evaluator.call(evaluator.prelude("_tuning", "prune"),
                                      {{known(options.lookup("configs")),
                                        known(options.lookup("prune_configs_by")), arguments}}),
                       options);
  }

  /// Host code cannot go on past an error, as it can past what only Python could run.
  static Failure asError(Failure failure) {
    failure.kind = Failure::Kind::Error;
    return failure;
  }

  Object symbolsFor(std::span<const LaunchValue> given, Tracer &tracer) {
    Object arguments = dictionaryOf(given);
    for (const auto &[number, argument] : llvm::enumerate(given))
      if (ScalarType type = argument.value.type;
          argument.value.kind == SignatureEntry::Kind::Scalar && !isFloat(type) &&
          type != ScalarType::Bool && type != ScalarType::U64)
        evaluator.setItem(arguments, Object::ofString(argument.name),
                          tracer.argument(number, type));
    return arguments;
  }

  std::vector<TuningConfig> readConfigs(const Object &list, const Object &options) {
    std::vector<TuningConfig> configs;
    for (const Object &config : items(list))
      configs.push_back(readConfig(config));
    // As in Triton, the tuner's own hooks run only where there is a choice.
    for (const char *hook : {"post_hook", "pre_hook"})
      if (isGiven(options.lookup(hook)) && items(options.lookup("configs")).size() > 1)
        for (TuningConfig &config : configs)
          config.hook = hook;
    return configs;
  }

  Object known(const Object &value) {
    return value.is(Kind::Unknown) ? evaluator.failUnknown(value) : value;
  }

  Objects items(const Object &list) {
    return !list || list.isNone() ? Objects() : evaluator.iterate(known(list)).value_or(Objects());
  }

  NamedConstant constantOf(const Object &name, const Object &value) {
    std::optional<SignatureEntry> entry = entryOfValue(evaluator, main, known(value));
    if (!entry)
      evaluator.fail(format(name) + " is given " + describe(value) +
                     ", which cannot be a kernel's constant");
    return {format(name, false), entry.value_or(SignatureEntry())};
  }

  unsigned readCount(const Object &config, StringRef name) {
    Object count = known(evaluator.getAttribute(config, name));
    if (!count.isNone() && !(count.isInteger() && fits(count.integer(), ScalarType::U16)))
      evaluator.fail("'" + name + "' of a config must be a count, but is " + describe(count));
    return count.isInteger() ? static_cast<unsigned>(count.integer()) : 0;
  }

  TuningConfig readConfig(const Object &config) {
    if (typeNameOf(known(config)) != "Config") {
      evaluator.fail("'autotune' expects 'triton.Config' objects, but got " + describe(config));
      return {};
    }
    TuningConfig result{{},
                        readCount(config, "num_warps"),
                        readCount(config, "num_stages"),
                        readCount(config, "maxnreg")};
    for (const char *hook : {"ir_override", "pre_hook"})
      if (isGiven(evaluator.getAttribute(config, hook)))
        result.hook = hook;
    Object values = known(evaluator.getAttribute(config, "kwargs"));
    for (const Object &name : items(values))
      result.values.push_back(constantOf(name, evaluator.getItem(values, name)));
    return result;
  }

  Object dictionaryOf(std::span<const LaunchValue> given) {
    Object arguments = Object::ofItems(Kind::Dict, {});
    for (const LaunchValue &argument : given)
      evaluator.setItem(arguments, Object::ofString(argument.name), hostValueOf(argument));
    return arguments;
  }

  Object hostValueOf(const LaunchValue &argument) {
    return valueOfEntry(
        evaluator, main, argument.value, argument.name,
        [&](const SignatureEntry &entry, const std::string &path) {
          if (entry.kind == SignatureEntry::Kind::One)
            return Object::ofInt(1);
          if (entry.kind != SignatureEntry::Kind::Pointer)
            return Object::unknown(
                {Failure::Kind::Error,
                 "",
                 {{main.file(), {}, "the value of '" + path + "' is needed, but is not given"}}});
          auto listed = [](ShapeRef values) {
            return values.empty() ? Object::none() : Object::ofShape(values);
          };
          return evaluator.call(
              evaluator.prelude("torch", "Tensor"),
              {{Object::ofDType(entry.type), listed(argument.shape), listed(argument.strides)}});
        });
  }

  HostLock lock = lockHost();
  Evaluator evaluator;
  Module &main;
  Object kernel;
};

} // namespace

Result<Tuning> SourceModule::tuning(std::string_view kernel, const Target *target) const {
  DecorationReader reader(*state, kernel, target);
  return reader.finish(reader.readTuning());
}

Result<std::vector<TuningConfig>> SourceModule::prune(std::string_view kernel,
                                                      std::span<const LaunchValue> arguments,
                                                      const Target *target) const {
  DecorationReader reader(*state, kernel, target);
  return reader.finish(reader.prune(arguments));
}

Result<std::vector<KeptConfig>> SourceModule::pruneAhead(std::string_view kernel,
                                                         std::span<const LaunchValue> parameters,
                                                         const Target *target) const {
  DecorationReader reader(*state, kernel, target);
  return reader.finish(reader.pruneAhead(parameters));
}

Result<std::optional<std::vector<PlanStep>>>
SourceModule::whereHeuristicGives(std::string_view kernel, const NamedConstant &wanted,
                                  std::span<const LaunchValue> parameters,
                                  const Target *target) const {
  DecorationReader reader(*state, kernel, target);
  return reader.finish(reader.whereHeuristicGives(wanted, parameters));
}

Result<std::vector<NamedConstant>>
SourceModule::evaluateHeuristics(std::string_view kernel, std::span<const LaunchValue> arguments,
                                 const Target *target) const {
  DecorationReader reader(*state, kernel, target);
  return reader.finish(reader.evaluateHeuristics(arguments));
}

} // namespace nereid::frontend
