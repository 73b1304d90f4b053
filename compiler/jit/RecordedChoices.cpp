#include "compiler/jit/RecordedChoices.h"

#include "runtime/LaunchPlan.h"
#include "runtime/bundle/Selection.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include <cmath>

namespace nereid::jit {
namespace {

using Kind = SignatureEntry::Kind;

/// Each of these heuristics doubles the variants.
constexpr size_t kMaxFlipped = 3;

/// How far apart two configurations are: the doublings between their counts, and one for each other
/// value that differs.
double distanceBetween(const Choice &a, const Choice &b) {
  auto doublings = [](double x, double y) {
    return std::fabs(std::log2(std::max(x, 1.0) / std::max(y, 1.0)));
  };
  double distance = (doublings(a.options.numWarps, b.options.numWarps) +
                     doublings(a.options.numStages, b.options.numStages)) /
                    16;
  for (auto [x, y] : llvm::zip(a.entries, b.entries))
    if (x && y && x->kind == Kind::Int && y->kind == Kind::Int)
      distance += doublings(static_cast<double>(x->integer), static_cast<double>(y->integer));
    else if (x != y)
      distance += 1;
  return distance;
}

} // namespace

SignatureEntry withoutFacts(const frontend::ParameterInfo &parameter, SignatureEntry entry) {
  bool isEnum = entry.kind == Kind::Tuple && entry.elements.size() > 2 &&
                entry.elements[0].text == frontend::kInstanceMark &&
                entry.elements[1].text.starts_with("enum.");
  if (parameter.isConstexpr || isEnum)
    return entry;
  if (entry.kind == Kind::One)
    return SignatureEntry::scalar(entry.type);
  if (entry == SignatureEntry::ofInt(1))
    return SignatureEntry::scalar(parameter.annotatedType.value_or(ScalarType::I32));
  entry.divisor = 1;
  for (SignatureEntry &element : entry.elements)
    element = withoutFacts({}, std::move(element));
  return entry;
}

RecordedChoices::RecordedChoices(Dispatcher &kernel, const RecordedKernel &recorded,
                                 const RecordedVariant &variant, OpenSignature entries,
                                 const Target &target)
    : tuned(variant.tuned), kernel(kernel), recorded(recorded), variant(variant),
      entries(std::move(entries)), target(target) {
  checkHeuristics();
  if (kernel.function.hasAutotune && heuristics.size() == variant.heuristics.size())
    findKept();
}

bool RecordedChoices::holdsAt(const Condition &condition, const Sizes &sizes) const {
  std::vector<Argument> arguments(entries.size(), 0);
  for (const auto &[name, value] : sizes)
    arguments[indexOf(name)] = value;
  return condition.size() <= kMaxPlanSteps && holds(condition, arguments);
}

OpenSignature RecordedChoices::traceable(OpenSignature signature, const Names &left) const {
  for (auto [parameter, entry] : llvm::zip(kernel.function.parameters, signature)) {
    if (!entry || llvm::is_contained(left, parameter.name)) {
      entry.reset();
      continue;
    }
    entry = withoutFacts(parameter, *entry);
    if (entry == SignatureEntry::scalar(ScalarType::I32) &&
        llvm::is_contained(recorded.wide, parameter.name))
      entry = SignatureEntry::scalar(ScalarType::I64);
  }
  return signature;
}

std::optional<Condition> RecordedChoices::trace(const OpenSignature &signature,
                                                const std::string &name, const Target *chip) const {
  std::vector<frontend::LaunchValue> values = launchValuesOf(kernel, traceable(signature, {name}));
  auto traced = kernel.unit.source->whereHeuristicGives(
      kernel.function.name, {name, signature[indexOf(name)].value_or(SignatureEntry())}, values,
      chip);
  std::optional<Condition> condition = traced ? std::move(*traced) : std::nullopt;
  if (condition)
    renumberArguments(kernel, values, *condition);
  return condition;
}

/// A trace counts only if it agrees with what Python gave, where the run was recorded.
void RecordedChoices::checkHeuristics() {
  for (const std::string &name : variant.heuristics) {
    std::optional<Condition> condition = trace(entries, name, targetNamed(variant.target));
    if (condition && llvm::all_of(variant.launches,
                                  [&](const Sizes &sizes) { return holdsAt(*condition, sizes); })) {
      heuristics.push_back(name);
      continue;
    }
    Names shown = std::exchange(tuned, {});
    shown.push_back(name);
    notes.push_back("its launcher takes " + llvm::join(shown, ", ") +
                    ", because the heuristic for " + name +
                    " needs more than the integer arguments");
  }
}

void RecordedChoices::findKept() {
  Result<frontend::Tuning> tuning = kernel.unit.source->tuning(kernel.function.name, &target);
  if (tuning && !tuning->hasPruner) {
    for (frontend::TuningConfig &config : tuning->configs)
      kept.push_back({std::move(config)});
    return;
  }
  Names open = tuned;
  llvm::append_range(open, heuristics);
  auto traced = tuning ? pruneAhead(kernel, traceable(entries, open), target) : tuning.error();
  if (traced) {
    kept = std::move(*traced);
    isPruned = true;
  } else if (!tuned.empty()) {
    notes.push_back("its launcher takes " + llvm::join(std::exchange(tuned, {}), ", ") +
                    ", because the pruner needs more than the integer arguments");
  }
}

std::vector<Choice> RecordedChoices::configurations(const Sizes &sizes) const {
  const Choice own{entries, variant.options};
  std::vector<Choice> choices;
  if (!isPruned)
    choices.push_back(own);
  for (const auto &[config, cases, condition] : kept) {
    Choice choice{entries, variant.options, condition};
    for (const std::string &name : tuned)
      choice.entries[indexOf(name)] = kernel.function.parameters[indexOf(name)].defaultValue;
    bool isUsable = config.hook.empty() && holdsAt(condition, sizes);
    for (const auto &[name, value] : config.values)
      if (llvm::is_contained(tuned, name))
        choice.entries[indexOf(name)] = value;
      else if (kernel.findParameter(name))
        isUsable &= entries[indexOf(name)] == value;
    if (choice.entries != entries) {
      choice.options.numWarps = config.numWarps;
      choice.options.numStages = config.numStages;
      choice.options.maxRegisters = config.maxRegisters;
    }
    if (isUsable && !llvm::is_contained(choice.entries, std::nullopt))
      choices.push_back(std::move(choice));
  }
  std::ranges::stable_sort(choices, {},
                           [&](const Choice &each) { return distanceBetween(each, own); });
  return choices;
}

Result<std::vector<Choice>> RecordedChoices::applyHeuristics(Choice configuration,
                                                             const Sizes &sizes) const {
  if (heuristics.empty())
    return std::vector{std::move(configuration)};
  OpenSignature concrete = traceable(configuration.entries, heuristics);
  for (const auto &[name, value] : sizes)
    concrete[indexOf(name)] = SignatureEntry::ofInt(value);
  auto values = kernel.unit.source->evaluateHeuristics(kernel.function.name,
                                                       launchValuesOf(kernel, concrete), &target);
  if (!values)
    return values.error();
  for (const auto &[name, value] : *values)
    if (llvm::is_contained(heuristics, name))
      configuration.entries[indexOf(name)] = value;

  std::vector<size_t> flippable;
  for (const std::string &name : heuristics)
    if (configuration.entries[indexOf(name)].value_or(SignatureEntry()).kind == Kind::Bool &&
        flippable.size() < kMaxFlipped &&
        trace(configuration.entries, name, &target) != Condition())
      flippable.push_back(indexOf(name));

  std::vector<Choice> choices;
  for (unsigned flips = 0; flips < 1U << flippable.size(); ++flips) {
    Choice choice = configuration;
    for (auto [bit, parameter] : llvm::enumerate(flippable))
      if ((flips >> bit & 1) != 0)
        choice.entries[parameter] =
            SignatureEntry::ofBool(choice.entries[parameter] == SignatureEntry::ofBool(false));
    bool occurs = llvm::all_of(heuristics, [&](const std::string &name) {
      std::optional<Condition> condition = trace(choice.entries, name, &target);
      if (condition)
        choice.condition = both(std::move(choice.condition), *condition);
      return condition.has_value();
    });
    if (flips == 0 && !(occurs && holdsAt(choice.condition, sizes)))
      return kernel.unit.errorAt(kernel.function.location,
                                 "cannot tell for which sizes the heuristics give their values");
    if (occurs && choice.condition.size() <= kMaxPlanSteps)
      choices.push_back(std::move(choice));
  }
  return choices;
}

} // namespace nereid::jit
