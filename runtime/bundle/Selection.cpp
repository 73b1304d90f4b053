#include "runtime/bundle/Selection.h"

#include "runtime/Arguments.h"
#include "runtime/Compatibility.h"
#include "runtime/LaunchPlan.h"
#include "runtime/Text.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace nereid {
namespace {

using Kind = Argument::Kind;
using enum BundleRequirement::Kind;

Argument argumentAt(std::span<const Argument> arguments, size_t index) {
  return index < arguments.size() ? arguments[index] : Argument::unspecified();
}

bool isWhole(Kind kind) { return kind == Kind::Integer || kind == Kind::Bool; }

bool equals(const BundleConstant &constant, const Argument &value) {
  if (constant.kind == Kind::Float) {
    auto real = std::bit_cast<double>(constant.bits);
    if (value.kind() == Kind::Integer)
      return real == static_cast<double>(value.integer());
    // A C++ caller may well write 1e-6f for 1e-06.
    Argument narrowed = static_cast<float>(real);
    return value.kind() == Kind::Float &&
           (value.bits() == constant.bits || value.bits() == narrowed.bits());
  }
  if (constant.kind == Kind::Function && value.kind() == Kind::Text)
    return value.text() == constant.text;
  if (constant.kind != value.kind() && !(isWhole(constant.kind) && isWhole(value.kind())))
    return false;
  if (value.kind() == Kind::Text || value.kind() == Kind::Function)
    return value.text() == constant.text;
  return constant.bits ==
         (value.kind() == Kind::Type ? static_cast<uint64_t>(value.type()) : value.bits());
}

/// Whether a number may stand for one of another kind, as an integer for a float: nowhere, where
/// it is passed at run time, or for a constant too.
enum class Numbers : uint8_t { Exact, Passed, Converted };

Kind numberKindOf(ScalarType type) {
  return type == ScalarType::Bool ? Kind::Bool : isFloat(type) ? Kind::Float : Kind::Integer;
}

bool fits(const KernelImage &image, const BundleRequirement &requirement, const Argument &value,
          Numbers numbers, std::span<uint64_t> words) {
  auto isOfKind = [&](Kind kind) {
    return numbers == Numbers::Converted || value.kind() == kind ||
           (value.kind() == Kind::LargeInteger && kind == Kind::Integer);
  };
  if (requirement.kind == Constant && numbers == Numbers::Passed && value.kind() == Kind::Float &&
      value.bits() != requirement.constant.bits)
    return false;
  if (requirement.kind == Constant)
    return value.kind() == Kind::Unspecified ||
           (isOfKind(requirement.constant.kind) && equals(requirement.constant, value));
  if (requirement.kind == Tuple) {
    if (value.kind() != Kind::Tuple || value.elements().size() != requirement.elements.size())
      return false;
    for (size_t i = 0; i < requirement.elements.size(); ++i)
      if (!fits(image, requirement.elements[i], value.elements()[i], numbers, words))
        return false;
    return true;
  }
  if (requirement.kind == One &&
      (!isWhole(value.kind()) || !isOfKind(numberKindOf(requirement.type)) || value.bits() != 1))
    return false;
  if (requirement.argument == BundleRequirement::kNotPassed)
    return true;
  const KernelArgument &argument = image.arguments[requirement.argument];
  std::optional<uint64_t> word = encodeArgument(argument, value);
  words[requirement.argument] = word.value_or(0);
  return word && (argument.isPointer || numbers == Numbers::Passed ||
                  isOfKind(numberKindOf(argument.type)));
}

/// The first parameter whose argument does not fit.
std::optional<size_t> findMisfit(const BundleVariant &variant, std::span<const Argument> arguments,
                                 Numbers numbers, std::span<uint64_t> words) {
  for (size_t i = 0; i < variant.requirements.size(); ++i)
    if (!fits(*variant.image, variant.requirements[i], argumentAt(arguments, i), numbers, words))
      return i;
  return std::nullopt;
}

/// The product over the keys of the ratio between the size given and the size tuned for.
double tuningDistance(const BundleVariant &variant, std::span<const Argument> arguments) {
  double distance = variant.tunedFor.empty() ? HUGE_VAL : 1;
  for (const BundleTuningKey &key : variant.tunedFor) {
    Argument given = argumentAt(arguments, key.parameter);
    if (!isWhole(given.kind()))
      continue;
    double ratio = (std::fabs(static_cast<double>(given.integer())) + 1) /
                   (std::fabs(static_cast<double>(key.value)) + 1);
    distance *= std::max(ratio, 1 / ratio);
  }
  return distance;
}

/// Grows with each way in which the requirements accept less.
int specialisation(const KernelImage &image, const std::vector<BundleRequirement> &requirements) {
  constexpr int kKnownValue = 256;
  int total = 0;
  for (const BundleRequirement &requirement : requirements) {
    if (requirement.kind == Tuple) {
      total += specialisation(image, requirement.elements);
    } else if (requirement.kind != Passed) {
      total += kKnownValue;
    } else {
      const KernelArgument &argument = image.arguments[requirement.argument];
      bool isInteger = !argument.isPointer && !isFloat(argument.type);
      total += 4 * std::countr_zero(argument.divisor) + isInteger +
               (isInteger && sizeOf(argument.type) < 8);
    }
  }
  return total;
}

std::optional<size_t> select(std::span<const Candidate> candidates,
                             std::span<const Argument> arguments, Numbers numbers,
                             std::span<uint64_t> words) {
  std::optional<size_t> best;
  double nearest = 0;
  bool wordsAreStale = false;
  for (size_t i = 0; i < candidates.size(); ++i) {
    if (best && (candidates[i].targetDistance != candidates[*best].targetDistance ||
                 candidates[i].specialisation != candidates[*best].specialisation))
      break;
    const BundleVariant &variant = *candidates[i].variant;
    double distance = tuningDistance(variant, arguments);
    if ((best && distance >= nearest) || !holds(variant.condition, arguments))
      continue;
    wordsAreStale = findMisfit(variant, arguments, numbers, words).has_value();
    if (!wordsAreStale) {
      best = i;
      nearest = distance;
    }
  }
  if (best && wordsAreStale)
    findMisfit(*candidates[*best].variant, arguments, numbers, words);
  return best;
}

std::string describe(const KernelImage &image, const BundleRequirement &requirement) {
  switch (requirement.kind) {
  case Passed:
    return nereid::describe(image.arguments[requirement.argument]);
  case One:
    return "1";
  case Constant:
    return requirement.constant.get().describe();
  default:
    auto element = [&](const BundleRequirement &each) { return describe(image, each); };
    return "(" + commaSeparated(requirement.elements, element) + ")";
  }
}

/// Notes the pointee of each pointer in `requirement` by its place, and gives whether one of them
/// differs from what was noted before.
bool notePointees(const KernelImage &image, const BundleRequirement &requirement,
                  const std::string &place, std::map<std::string, ScalarType> &pointees) {
  bool differs = false;
  if (requirement.kind == Passed && image.arguments[requirement.argument].isPointer) {
    ScalarType type = image.arguments[requirement.argument].type;
    differs = pointees.emplace(place, type).first->second != type;
  }
  for (size_t i = 0; i < requirement.elements.size(); ++i)
    differs |=
        notePointees(image, requirement.elements[i], place + "." + std::to_string(i), pointees);
  return differs;
}

bool contains(const Argument &value, Kind kind) {
  return value.kind() == kind ||
         (value.kind() == Kind::Tuple &&
          std::ranges::any_of(value.elements(), [&](auto &each) { return contains(each, kind); }));
}

std::string headline(const BundleKernel &kernel) {
  return kernel.name + "(" + commaSeparated(kernel.parameters, std::identity()) + ")";
}

} // namespace

std::vector<ParameterUse> findParameterUses(const BundleKernel &kernel) {
  std::vector<ParameterUse> uses(kernel.parameters.size());
  for (size_t i = 0; i < uses.size(); ++i) {
    std::map<std::string, ScalarType> pointees;
    std::map<std::string_view, const BundleConstant *> constants;
    for (const BundleVariant &variant : kernel.variants) {
      const BundleRequirement &requirement = variant.requirements[i];
      uses[i].needsPointee |= notePointees(*variant.image, requirement, "", pointees);
      if (requirement.kind != Constant || requirement.isRequired) {
        uses[i].isOptional = false;
      } else if (!requirement.isTuned) {
        auto first = constants.emplace(variant.image->target, &requirement.constant).first;
        uses[i].isOptional &= *first->second == requirement.constant;
      }
    }
  }
  return uses;
}

Status checkArguments(const BundleKernel &kernel, std::span<const ParameterUse> uses,
                      std::span<const Argument> arguments) {
  if (arguments.size() > uses.size())
    return Error(headline(kernel) + " takes " + std::to_string(uses.size()) +
                 " arguments, and was given " + std::to_string(arguments.size()));
  for (size_t i = 0; i < uses.size(); ++i) {
    Argument value = argumentAt(arguments, i);
    if (!uses[i].isOptional && contains(value, Kind::Unspecified))
      return Error(headline(kernel) + " needs a value for '" + kernel.parameters[i] + "'");
    if (uses[i].needsPointee && contains(value, Kind::UntypedPointer))
      return Error(headline(kernel) + " needs a typed pointer for '" + kernel.parameters[i] +
                   "': it has variants for several types");
  }
  return {};
}

bool fits(const BundleVariant &variant, size_t parameter, const Argument &value) {
  uint64_t words[kMaxKernelArguments];
  return fits(*variant.image, variant.requirements[parameter], value, Numbers::Passed, words);
}

Candidate::Candidate(const BundleVariant &variant, unsigned targetDistance)
    : variant(&variant), targetDistance(targetDistance),
      specialisation(nereid::specialisation(*variant.image, variant.requirements)) {}

void rank(std::vector<Candidate> &candidates) {
  std::ranges::stable_sort(candidates, {}, [](const Candidate &each) {
    return std::pair(each.targetDistance, -each.specialisation);
  });
}

std::vector<Candidate> findCandidates(const BundleKernel &kernel, const DeviceProperties &device) {
  std::vector<Candidate> candidates;
  for (const BundleVariant &variant : kernel.variants) {
    std::optional<unsigned> distance = targetDistance(variant.image->target, device.architecture);
    if (distance && variant.image->sharedBytes <= device.sharedBytes &&
        (!variant.plain || variant.plain->sharedBytes <= device.sharedBytes))
      candidates.emplace_back(variant, *distance);
  }
  rank(candidates);
  return candidates;
}

std::optional<size_t> select(std::span<const Candidate> candidates,
                             std::span<const Argument> arguments, std::span<uint64_t> words) {
  std::optional<size_t> exact = select(candidates, arguments, Numbers::Exact, words);
  return exact ? exact : select(candidates, arguments, Numbers::Converted, words);
}

bool holds(std::span<const PlanStep> condition, std::span<const Argument> arguments) {
  std::array<int64_t, kMaxPlanSteps> values;
  size_t count = 0;
  for (const auto &[op, lhs, rhs] : condition)
    values[count++] = op == PlanStep::Op::Constant   ? lhs
                      : op == PlanStep::Op::Argument ? argumentAt(arguments, lhs).integer()
                                                     : combine(op, values[lhs], values[rhs]);
  return count == 0 || values[count - 1] != 0;
}

bool isShadowed(const Candidate &candidate, std::span<const Candidate> better) {
  return std::ranges::any_of(better, [&](const Candidate &other) {
    return other.targetDistance < candidate.targetDistance &&
           other.variant->signature == candidate.variant->signature &&
           other.variant->condition == candidate.variant->condition;
  });
}

Error explainMiss(const BundleKernel &kernel, const DeviceProperties &device,
                  std::span<const Argument> arguments) {
  std::string text = "no variant of kernel '" + kernel.name + "' fits these arguments on " +
                     device.name + " (" + device.architecture + ")";
  bool hasCode = false;
  for (const BundleVariant &variant : kernel.variants) {
    const KernelImage &image = *variant.image;
    if (!targetDistance(image.target, device.architecture))
      continue;
    hasCode = true;
    text += "\n  \"" + variant.signature + "\" for " + image.target + ": ";
    uint64_t words[kMaxKernelArguments];
    if (std::optional<size_t> i = findMisfit(variant, arguments, Numbers::Converted, words))
      text += "'" + kernel.parameters[*i] + "' must be " +
              describe(image, variant.requirements[*i]) + ", and is " +
              argumentAt(arguments, *i).describe();
    else if (!holds(variant.condition, arguments))
      text += "its constants are for other sizes, or the kernel's pruner rejects them for these";
    else
      text += "it needs more than the device's " + std::to_string(device.sharedBytes) +
              " bytes of shared memory";
  }
  if (!hasCode)
    text = "kernel '" + kernel.name + "' has no code for " + device.name + " (" +
           device.architecture + ")";
  return Error(text + "\nthe bundle has " + nereid::describe(kernel));
}

std::string describe(const BundleKernel &kernel) {
  std::vector<std::pair<std::string, std::string>> lines;
  for (const BundleVariant &variant : kernel.variants) {
    std::string key = "\"" + variant.signature + "\" with " + std::to_string(variant.numWarps) +
                      " warps, " + (variant.condition.empty() ? "for" : "at some sizes, for");
    auto line = std::ranges::find(lines, key, [](const auto &each) { return each.first; });
    if (line == lines.end())
      line = lines.insert(line, {key, ""});
    if (!line->second.ends_with(" " + variant.image->target))
      line->second += " " + variant.image->target;
  }
  std::string text = headline(kernel);
  for (const auto &[key, targets] : lines)
    text += "\n  " + key + targets;
  return text;
}

std::string describeCode(const BundleContents &contents) {
  struct Count {
    size_t variants = 0, cubins = 0, withIr = 0;
  };
  std::map<std::string, Count> counts;
  for (const BundleKernel &kernel : contents.kernels) {
    for (const BundleVariant &variant : kernel.variants) {
      Count &count = counts[variant.image->target];
      ++count.variants;
      count.cubins += !variant.image->cubin.empty();
      count.withIr += !variant.imageIr.empty();
    }
  }
  std::string text;
  for (const auto &[target, count] : counts) {
    auto share = [all = count.variants](size_t some) {
      return some == all
                 ? ""
                 : " in " + std::to_string(some) + " of " + std::to_string(all) + " variants";
    };
    text += (text.empty() ? "" : "\n") + target + ": ";
    text += !target.starts_with("sm_") ? "code objects"
            : count.cubins == 0        ? "PTX, no cubins"
                                       : "PTX and cubins" + share(count.cubins);
    if (count.withIr != 0)
      text += "; IR for the simulator" + share(count.withIr);
  }
  return text;
}

} // namespace nereid
