// `nereid run` and `nereid bench`.
#include "compiler/tools/nereid/Commands.h"
#include "compiler/tools/nereid/Text.h"
#include "compiler/tools/nereid/Workload.h"

namespace nereid::cli {
namespace {

constexpr size_t kShownElements = 8;
constexpr double kBenchMilliseconds = 200;

void showChanges(std::span<const NamedArray> before, std::span<const NamedArray> after) {
  for (size_t i = 0; i < after.size(); ++i) {
    const auto &[name, array] = after[i];
    if (array.bytes == before[i].array.bytes)
      continue;
    std::vector<std::string> shown;
    for (size_t index = 0; index < std::min(array.size(), kShownElements); ++index)
      shown.push_back(array.format(index));
    if (array.size() > kShownElements)
      shown.push_back("..., " + array.format(array.size() - 1));
    print(concat(name, ": ", array.formatType(), " = ", join(shown), "\n"));
  }
}

void showProgress(const TuningEvent &event) {
  std::string time = formatReal(event.milliseconds, 4) + " ms";
  std::string step = concat("[", event.index + 1, "/", event.count, "] ", event.configuration);
  switch (event.kind) {
  case TuningEvent::Kind::Timed:
    return say(step + ": " + time);
  case TuningEvent::Kind::Dropped:
    return say(step + ": dropped: " + event.reason.substr(0, event.reason.find('\n')));
  case TuningEvent::Kind::Chosen:
    return say("chose " + event.configuration + ": " +
               (event.reason.empty() ? time : event.reason));
  case TuningEvent::Kind::Recalled:
    return say("took the saved choice " + event.configuration);
  }
}

Result<std::vector<NamedArray>> runOnce(const CommandLine &line, const Workload &workload,
                                        const Workload::Instance &instance) {
  if (!line.module.tuningFile.empty() && workload.isAutotuned())
    if (auto configurations = instance.configurations(); configurations && configurations->empty())
      return Error("--tuning cannot be honoured: only running Python could give the "
                   "configurations of '" +
                   line.selections.front().kernel + "'");
  if (Status status = instance.launch(); !status)
    return status.error();
  if (!instance.variant().empty())
    say("took " + instance.variant());
  return instance.read();
}

} // namespace

Status run(const CommandLine &line) {
  ModuleOptions options = terminalOptions(line);
  options.onTuning = showProgress;
  Result<Workload> workload = Workload::create(line, options);
  if (!workload)
    return workload.error();
  Result<Device> device = line.targets.empty() ? defaultDevice() : simulatedDevice(line.targets[0]);
  if (std::vector<std::string> held = workload->bundledTargets();
      line.targets.empty() && device->isSimulated() && !held.empty())
    device = simulatedDevice(held.front());
  if (!device)
    return device.error();
  if (line.targets.empty() && device->isSimulated())
    say("nereid: no usable GPU was found, so this runs in the simulator, as " +
        device->properties().target);
  Result<Workload::Instance> instance = Workload::Instance::create(*workload, *device);
  if (!instance)
    return instance.error();
  Result<std::vector<NamedArray>> results = runOnce(line, *workload, *instance);
  if (Status status = results ? workload->save(*results) : results.error(); !status)
    return status;
  showChanges(workload->inputs(), *results);
  return {};
}

Status bench(const CommandLine &line) {
  std::string configuration, trouble;
  ModuleOptions options = terminalOptions(line);
  options.onTuning = [&](const TuningEvent &event) {
    showProgress(event);
    configuration = event.configuration;
    trouble = event.reason;
  };
  Result<Workload> workload = Workload::create(line, options);
  if (!workload)
    return workload.error();
  Result<Device> device = Device::current();
  if (!device)
    return Error("'bench' needs a GPU, since the simulator says nothing about speed, and " +
                 device.error().message());
  Result<Workload::Instance> instance = Workload::Instance::create(*workload, *device);
  if (!instance)
    return instance.error();
  Result<std::vector<NamedArray>> results = runOnce(line, *workload, *instance);
  if (!results)
    return results.error();
  if (!trouble.empty())
    return Error(trouble);
  Result<double> time = measure(*device, [&] { return instance->launch(); }, kBenchMilliseconds);
  if (Status status = time ? workload->save(*results) : time.error(); !status)
    return status;

  const std::string &kernel = line.selections.front().kernel, &gpu = device->properties().name;
  if (line.json)
    print(jsonObject({{"kernel", quoteJson(kernel)},
                      {"device", quoteJson(gpu)},
                      {"configuration", quoteJson(configuration)},
                      {"milliseconds", formatReal(*time)}}));
  else
    print(concat(kernel, " on ", gpu, ": ", formatReal(*time, 4), " ms",
                 configuration.empty() ? "" : " with ", configuration));
  print("\n");
  return {};
}

} // namespace nereid::cli
