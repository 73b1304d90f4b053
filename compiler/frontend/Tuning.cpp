// What `triton.autotune` and `triton.heuristics` say.
#include "compiler/frontend/Entry.h"

using llvm::StringRef;

namespace nereid::frontend {
namespace {

using Kind = Object::Kind;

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
    for (const Object &options : decorations("autotune")) {
      for (const Object &config : items(options.lookup("configs")))
        tuning.configs.push_back(readConfig(config));
      for (auto [name, list] : {std::pair{"key", &tuning.key},
                                {"reset_to_zero", &tuning.resetToZero},
                                {"restore_value", &tuning.restoreValue}})
        for (const Object &item : items(options.lookup(name)))
          list->push_back(format(item, false));
      if (tuning.configs.empty())
        tuning.configs.emplace_back();
    }
    return tuning;
  }

  std::vector<bool> prune(std::span<const LaunchValue> given) {
    std::vector<bool> isKept;
    for (const Object &options : decorations("autotune")) {
      Objects configs = items(options.lookup("configs")), kept = configs;
      Object rules = options.lookup("prune_configs_by");
      if (Object rule = rules.is(Kind::Dict) ? rules.lookup("early_config_prune") : Object();
          rule && !rule.isNone()) {
        Object named = dictionaryOf(given);
        Arguments arguments{{Object::ofItems(Kind::List, configs), named}};
        for (const LaunchValue &argument : given)
          arguments.keywords.emplace_back(argument.name, named.lookup(argument.name));
        kept = items(evaluator.call(known(rule), std::move(arguments)));
      }
      for (const Object &config : configs)
        isKept.push_back(llvm::any_of(
            kept, [&](const Object &other) { return evaluator.equals(config, other); }));
    }
    return !evaluator.hasFailed() && llvm::is_contained(isKept, true) ? isKept
                                                                      : std::vector<bool>();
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

  template <class T>
  Result<T> finish(T value) {
    if (evaluator.hasFailed())
      return evaluator.takeFailure().render();
    return value;
  }

private:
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
                        readCount(config, "maxnreg"),
                        !evaluator.getAttribute(config, "pre_hook").isNone()};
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
                 {{main.file(),
                   {},
                   "a heuristic needs the value of '" + path + "', which is not given"}}});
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

std::vector<bool> SourceModule::prune(std::string_view kernel,
                                      std::span<const LaunchValue> arguments,
                                      const Target *target) const {
  return DecorationReader(*state, kernel, target).prune(arguments);
}

Result<std::vector<NamedConstant>>
SourceModule::evaluateHeuristics(std::string_view kernel, std::span<const LaunchValue> arguments,
                                 const Target *target) const {
  DecorationReader reader(*state, kernel, target);
  return reader.finish(reader.evaluateHeuristics(arguments));
}

} // namespace nereid::frontend
