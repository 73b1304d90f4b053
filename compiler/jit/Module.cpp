// The public handles, which forward to `Unit` and `Dispatcher`.
#include "compiler/jit/Autotuner.h"
#include "compiler/jit/Background.h"
#include "compiler/jit/Inspection.h"
#include "compiler/jit/Signatures.h"
#include "compiler/jit/Version.h"
#include "runtime/HostDevice.h"
#include "runtime/tuning/Timer.h"

#include <llvm/ADT/STLExtras.h>

namespace nereid {
namespace {

Result<frontend::SourceOptions> sourceOptions(const ModuleOptions &options) {
  Result<frontend::TritonVersion> version = frontend::TritonVersion::parse(options.tritonVersion);
  if (!version)
    return version.error();
  frontend::SourceOptions source{options.includeDirs, options.defines, {}, std::move(*version)};
  for (const auto &[module, file, text] : options.imports)
    source.texts.push_back({module, file, text});
  return source;
}

/// Runs `use` on the kernel as it is in the present environment.
template <class F>
std::invoke_result_t<F, jit::Dispatcher &> withCurrent(jit::Dispatcher &kernel, const F &use) {
  Result<jit::Dispatcher *> current = kernel.unit.follow(kernel);
  if (!current)
    return current.error();
  return use(**current);
}

} // namespace

std::string_view version() { return NEREID_VERSION; }

std::vector<std::string> targetNames() {
  std::vector<std::string> names;
  for (const Target &target : allTargets())
    names.emplace_back(target.name);
  return names;
}

Result<Device> simulatedDevice(std::string_view target) {
  Result<const Target *> chip = findTarget(target);
  if (!chip)
    return chip.error();
  return hostDevice(**chip, jit::simulateBundled);
}

Device defaultDevice() {
  if (Result<Device> device = Device::current(); device && !device->properties().target.empty())
    return *device;
  return hostDevice(allTargets().front(), jit::simulateBundled);
}

Result<double> measure(const Stream &stream, FunctionRef<Status()> work,
                       double budgetMilliseconds) {
  Result<Timer> timer = Timer::create(stream);
  if (!timer)
    return timer.error();
  return timer->median({}, work, budgetMilliseconds);
}

Result<Module> Module::load(const std::string &path, ModuleOptions options) {
  Result<frontend::SourceOptions> settings = sourceOptions(options);
  if (!settings)
    return settings.error();
  auto source = frontend::SourceModule::loadFile(path, std::move(*settings));
  if (!source)
    return source.error();
  return Module(std::make_shared<jit::Unit>(std::move(*source), std::move(options)));
}

Result<Module> Module::parse(std::string source, std::string name, ModuleOptions options) {
  Result<frontend::SourceOptions> settings = sourceOptions(options);
  if (!settings)
    return settings.error();
  auto parsed =
      frontend::SourceModule::loadString(std::move(source), std::move(name), std::move(*settings));
  if (!parsed)
    return parsed.error();
  return Module(std::make_shared<jit::Unit>(std::move(*parsed), std::move(options)));
}

Result<Kernel> Module::kernel(std::string_view name) const {
  Result<jit::Dispatcher *> dispatcher = state->kernel(name);
  if (!dispatcher)
    return dispatcher.error();
  return Kernel(std::shared_ptr<jit::Dispatcher>(state, *dispatcher));
}

std::vector<std::string> Module::functionNames() const {
  std::vector<std::string> names;
  for (const frontend::FunctionInfo &function : state->source->functions())
    names.push_back(function.name);
  return names;
}

std::vector<std::string> Module::files() const { return state->source->files(); }

std::vector<std::pair<std::string, std::string>> Module::variables() const {
  return state->source->variablesRead();
}

Status Module::freeze() const { return state->freeze(); }

const std::string &Kernel::name() const { return state->function.name; }
bool Kernel::isLaunchable() const { return state->function.isKernel; }
bool Kernel::isAutotuned() const { return state->function.hasAutotune; }
Kernel::operator Argument() const { return Argument::function(state->qualifiedName); }

std::vector<Parameter> Kernel::parameters() const {
  // Configurations may differ between targets, but they set the same parameters.
  std::string_view target = allTargets().front().name;
  const jit::Autotuner *tuner =
      isAutotuned() && state->autotuner(target) ? state->autotuner(target)->get() : nullptr;
  std::vector<Parameter> result;
  for (const auto &[index, info] : llvm::enumerate(state->function.parameters)) {
    Parameter &parameter = result.emplace_back(Parameter{info.name, info.isConstexpr});
    parameter.isComputed =
        llvm::is_contained(state->function.heuristics, info.name) || (tuner && tuner->sets(index));
    if (info.annotatedType)
      parameter.annotation = nameOf(*info.annotatedType);
    if (info.hasDefault)
      parameter.defaultValue = info.defaultValue ? info.defaultValue->str() : "...";
  }
  return result;
}

Result<std::vector<Configuration>> Kernel::configurations(Device device, const Call &call) const {
  return withCurrent(*state,
                     [&](jit::Dispatcher &kernel) { return kernel.configurations(device, call); });
}

Status Kernel::dispatch(const Stream &stream, GridFunction grid, const Call &call) const {
  return withCurrent(*state,
                     [&](jit::Dispatcher &kernel) { return kernel.launch(stream, grid, call); });
}

Status Kernel::prepare(Device device, std::string_view signature, const Options &options) const {
  return withCurrent(
      *state, [&](jit::Dispatcher &kernel) { return kernel.prepare(device, signature, options); });
}

Status Kernel::prepare(Device device, const Call &call) const {
  return withCurrent(*state, [&](jit::Dispatcher &kernel) { return kernel.prepare(device, call); });
}

std::future<Status> Kernel::prepareInBackground(Device device, std::string signature,
                                                const Options &options) const {
  return jit::runInBackground([kernel = *this, device, signature = std::move(signature), options] {
    return kernel.prepare(device, signature, options);
  });
}

Result<CompiledKernel> Kernel::compile(std::string_view signature, std::string_view target,
                                       const Options &options) const {
  Result<jit::Dispatcher *> current = state->unit.follow(*state);
  if (!current)
    return current.error();
  if (*current != state.get())
    return Kernel({state, *current}).compile(signature, target, options);
  Result<jit::Completions> ways = jit::completeSignature(*state, signature, target, options);
  if (!ways)
    return ways.error();
  auto code = jit::firstThatWorks(*ways, [&](const jit::Completion &way) {
    return state->unit.compile(way.request, {CompileEvent::Cause::Request, "it was asked for"});
  });
  if (!code)
    return code.error();
  return CompiledKernel(std::make_shared<jit::Inspection>(state, std::move(*code)));
}

Result<CompiledKernel> Kernel::inspect(std::string_view signature, std::string_view target,
                                       const Options &options) const {
  Result<jit::Dispatcher *> current = state->unit.follow(*state);
  if (!current)
    return current.error();
  if (*current != state.get())
    return Kernel({state, *current}).inspect(signature, target, options);
  Result<jit::Completions> ways = jit::completeSignature(*state, signature, target, options);
  if (!ways)
    return ways.error();
  return jit::firstThatWorks(*ways, [&](const jit::Completion &way) -> Result<CompiledKernel> {
    Result<Compilation> made = jit::compileWithText(state->unit, way.request);
    if (!made)
      return made.error();
    auto code = std::make_shared<jit::Code>(jit::Code{
        way.request, std::make_shared<KernelImage>(std::move(made->image)), made->remarks});
    auto inspection = std::make_shared<jit::Inspection>(state, std::move(code));
    inspection->texts = std::move(*made);
    return CompiledKernel(std::move(inspection));
  });
}

} // namespace nereid
