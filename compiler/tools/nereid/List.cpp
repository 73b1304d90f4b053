// `nereid list` and `nereid devices`.
#include "compiler/tools/nereid/Commands.h"
#include "compiler/tools/nereid/Text.h"

namespace nereid::cli {
namespace {

std::string describe(const Parameter &parameter) {
  std::string text = parameter.name;
  if (parameter.isConstexpr || !parameter.annotation.empty())
    text += ": " + (parameter.isConstexpr ? "constexpr" : parameter.annotation);
  if (parameter.isComputed)
    return text + " = <computed>";
  return parameter.defaultValue.empty() ? text : text + " = " + parameter.defaultValue;
}

} // namespace

Status list(const CommandLine &line) {
  Result<Module> module = Module::load(line.files.front(), line.module);
  if (!module)
    return module.error();
  size_t count = 0;
  for (const std::string &name : module->functionNames()) {
    Result<Kernel> kernel = module->kernel(name);
    if (!kernel)
      return kernel.error();
    if (!kernel->isLaunchable())
      continue;
    std::vector<std::string> parameters;
    for (const Parameter &parameter : kernel->parameters())
      parameters.push_back(describe(parameter));
    print(concat(name, "(", join(parameters), ")", kernel->isAutotuned() ? "  # autotuned" : "",
                 "\n"));
    ++count;
  }
  if (count == 0)
    say("nereid: '" + line.files.front() + "' defines no kernels");
  return {};
}

Status devices(const CommandLine &) {
  std::vector<std::vector<std::string>> rows = {{"device", "name", "target", "wave size",
                                                 "compute units", "memory", "shared memory",
                                                 "driver"}};
  for (Device device : Device::all()) {
    const DeviceProperties &gpu = device.properties();
    rows.push_back({concat(gpu.platform == Platform::Cuda ? "cuda:" : "hip:", gpu.ordinal),
                    gpu.name, gpu.target.empty() ? "none for " + gpu.architecture : gpu.target,
                    concat(gpu.waveSize), concat(gpu.computeUnits), formatBytes(gpu.memoryBytes),
                    formatBytes(gpu.sharedBytes), gpu.driverVersion});
  }
  print(rows.size() > 1 ? formatTable(rows) : "No GPU was found.\n");
  for (auto [platform, name] : {std::pair(Platform::Cuda, "CUDA"), {Platform::Hip, "HIP"}})
    if (std::string reason = Device::whyUnavailable(platform); !reason.empty())
      print(concat(name, ": ", reason, "\n"));
  print("Simulated: " + join(targetNames(), " ") + "\n");
  return {};
}

} // namespace nereid::cli
