// `nereid check`.
#include "compiler/tools/nereid/Commands.h"
#include "compiler/tools/nereid/Findings.h"
#include "compiler/tools/nereid/Workload.h"

#include <cmath>

namespace nereid::cli {
namespace {

struct Outcome {
  std::string target;
  std::vector<NamedArray> arrays;
};

/// Targets sum in different orders and approximate differently: a few units in the last place of a
/// narrow type, and more of a wide one.
double defaultTolerance(ScalarType type) {
  switch (type) {
  case ScalarType::F64:
    return 1e-10;
  case ScalarType::F32:
    return 1e-4;
  case ScalarType::F16:
    return 4e-3;
  case ScalarType::BF16:
    return 2e-2;
  default:
    return 0.25;
  }
}

/// The root mean square, without the huge values that masks leave.
double typicalSize(const Array &array) {
  constexpr double kOutlier = 1e4;
  std::vector<double> sizes;
  for (size_t i = 0; i < array.size(); ++i)
    if (double value = array.get(i); value != 0 && std::isfinite(value * value))
      sizes.push_back(std::abs(value));
  if (sizes.empty())
    return 0;
  auto quartile = sizes.begin() + std::ssize(sizes) / 4;
  std::ranges::nth_element(sizes, quartile);
  double sum = 0;
  for (double size : sizes)
    sum += size <= kOutlier * *quartile ? size * size / static_cast<double>(array.size()) : 0;
  return std::sqrt(sum);
}

/// Describes the first element that differs, if one does.
std::optional<std::string> findDifference(const CommandLine &line, const NamedArray &result,
                                          const Array &expected, const std::string &reference) {
  const Array &array = result.array;
  double relative = line.relativeTolerance.value_or(defaultTolerance(array.type));
  double absolute = line.absoluteTolerance.value_or(relative * typicalSize(expected));
  size_t first = 0, count = 0;
  for (size_t i = 0; i < array.size(); ++i) {
    double got = array.get(i), want = expected.get(i);
    bool isClose = std::isfinite(want)
                       ? std::abs(got - want) <= absolute + relative * std::abs(want)
                       : std::isnan(got) && std::isnan(want);
    if (array.bits(i) != expected.bits(i) && !(isFloat(array.type) && isClose) && count++ == 0)
      first = i;
  }
  if (count == 0)
    return std::nullopt;
  return concat(result.name, array.formatPosition(first), " is ", array.format(first), ", but ",
                expected.format(first), " on ", reference, " (", count, " of ", array.size(),
                " elements differ)");
}

/// A word for the table, and whether the results agree.
std::pair<std::string, bool> compare(const CommandLine &line, const Outcome &outcome,
                                     const Outcome &reference) {
  bool isIdentical = true;
  for (size_t i = 0; i < outcome.arrays.size(); ++i) {
    const Array &expected = reference.arrays[i].array;
    if (outcome.arrays[i].array.bytes == expected.bytes)
      continue;
    isIdentical = false;
    if (auto difference = findDifference(line, outcome.arrays[i], expected, reference.target))
      return {"DIFFERS: " + *difference, false};
  }
  return {isIdentical ? "identical" : "agrees within tolerance", true};
}

/// One target, with one of the kernel's configurations if it has any.
struct Trial {
  Device device;
  std::optional<Configuration> configuration;
  std::string variant; ///< The one that a bundle chose.

  std::string name() const {
    return device.properties().target +
           (configuration ? " with " + configuration->description : "");
  }
};

std::vector<Trial> trialsOf(const Workload &workload, std::span<const Device> devices) {
  std::vector<Trial> trials;
  for (Device device : devices) {
    Result<Workload::Instance> instance = Workload::Instance::create(workload, device);
    auto configurations = instance ? instance->configurations() : instance.error();
    // The launch will report the error.
    if (!configurations || configurations->empty())
      trials.push_back({device});
    else
      for (Configuration &configuration : *configurations)
        trials.push_back({device, std::move(configuration)});
  }
  return trials;
}

Result<std::vector<NamedArray>> simulate(const Workload &workload, Trial &trial) {
  Result<Workload::Instance> instance = Workload::Instance::create(workload, trial.device);
  if (!instance)
    return instance.error();
  if (Status status = instance->launch(trial.configuration ? &*trial.configuration : nullptr);
      !status)
    return status.error();
  trial.variant = instance->variant();
  return instance->read();
}

std::string asWarning(std::string message) {
  constexpr std::string_view kError = ": error: ";
  size_t place = message.find(kError);
  return place < message.find('\n') ? message.replace(place, kError.size(), ": warning: ")
                                    : "nereid: warning: " + message;
}

Result<std::vector<Device>> findDevices(const CommandLine &line, const Workload &workload) {
  std::vector<Device> devices;
  std::vector<std::string> targets =
      line.targets.empty() ? workload.bundledTargets() : line.targets;
  for (const std::string &target : targets.empty() ? targetNames() : targets) {
    Result<Device> device = simulatedDevice(target);
    if (!device)
      return device.error();
    devices.push_back(*device);
  }
  return devices;
}

} // namespace

Status check(const CommandLine &line) {
  Findings warnings, faults;
  ModuleOptions options = line.module;
  options.onCompile = [&](const CompileEvent &event) {
    for (const SourceRemark &remark : event.remarks)
      if (remark.kind == SourceRemark::Kind::Warning)
        warnings.add(remark.rendered, event.target);
  };
  Result<Workload> workload = Workload::create(line, options);
  Result<std::vector<Device>> devices = workload ? findDevices(line, *workload) : workload.error();
  if (!devices)
    return devices.error();

  std::optional<Outcome> reference;
  std::optional<Error> firstRefusal;
  std::vector<std::vector<std::string>> rows;
  size_t failed = 0, refused = 0;
  for (Trial &trial : trialsOf(*workload, *devices)) {
    const std::string &target = trial.device.properties().target;
    Result<std::vector<NamedArray>> arrays = simulate(*workload, trial);
    std::string verdict = "reference";
    if (!arrays && arrays.error().kind() >= Error::Kind::Device) {
      faults.add(arrays.error().message(), target);
      verdict = "FAULTS";
      ++failed;
    } else if (!arrays && !workload->bundledTargets().empty()) {
      faults.add(arrays.error().message(), target);
      verdict = "IS REFUSED";
      ++failed;
    } else if (!arrays) {
      warnings.add(asWarning(arrays.error().message()), target);
      verdict =
          arrays.error().kind() == Error::Kind::Resources ? "does not fit" : "does not compile";
      firstRefusal = firstRefusal.value_or(arrays.error());
      ++refused;
    } else if (reference) {
      auto [word, agrees] = compare(line, {target, std::move(*arrays)}, *reference);
      verdict = word;
      failed += !agrees;
    } else {
      reference = Outcome{trial.name(), std::move(*arrays)};
    }
    rows.push_back({trial.name(), concat("wave", trial.device.properties().waveSize), verdict});
    if (!trial.variant.empty())
      rows.back().push_back(trial.variant);
  }
  if (firstRefusal && refused == rows.size())
    return *firstRefusal;

  for (const Findings *findings : {&faults, &warnings})
    if (!findings->empty())
      say(trim(findings->format(devices->size())));
  print(formatTable(rows));
  if (failed != 0)
    return Error(concat("the kernel faults or differs in ", failed, " of ", rows.size(), " runs"));
  if (line.strict && !warnings.empty())
    return Error("there were warnings, and --strict was given");
  return reference ? workload->save(reference->arrays) : Status();
}

} // namespace nereid::cli
