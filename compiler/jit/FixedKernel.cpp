#include "compiler/analysis/Memory.h"
#include "compiler/jit/Inspection.h"
#include "compiler/jit/Signatures.h"
#include "runtime/Compatibility.h"

#include <nereid/fixed_kernel.h>

namespace nereid {

struct FixedKernel::State {
  std::shared_ptr<jit::Inspection> inspection;
  std::unique_ptr<jit::Variant> variant;

  const jit::Code &code() const { return *inspection->code; }
};

Result<FixedKernel> FixedKernel::compile(const Kernel &kernel, std::string_view signature,
                                         std::string_view architecture, Purpose purpose,
                                         const Options &options) {
  std::string_view target = nearestTarget(architecture);
  if (target.empty())
    return Error("Nereid has no target for " + std::string(architecture), Error::Kind::Device);
  Result<jit::Dispatcher *> current = kernel.dispatcher()->unit.follow(*kernel.dispatcher());
  if (!current)
    return current.error();
  Result<jit::Completions> ways = jit::completeSignature(**current, signature, target, options);
  if (!ways)
    return ways.error();
  jit::Request &request = ways->all.front().request;
  request.options.keepBitcode = purpose == Purpose::Simulating;
  using enum CompileEvent::Cause;
  auto code = (*current)->unit.compile(
      request, {purpose == Purpose::LoadingNow ? Request : Prepare, "it was asked for"});
  if (!code)
    return code.error();
  std::shared_ptr<jit::Dispatcher> owner(kernel.dispatcher(), *current);
  return FixedKernel(
      std::make_shared<State>(std::make_shared<jit::Inspection>(owner, std::move(*code))));
}

CompiledKernel FixedKernel::compiled() const { return CompiledKernel(state->inspection); }
unsigned FixedKernel::threads() const { return state->code().image->threads; }
unsigned FixedKernel::sharedBytes() const { return state->code().image->sharedBytes; }

std::vector<std::optional<ScalarType>> FixedKernel::passedTypes() const {
  std::vector<std::optional<ScalarType>> types;
  for (const KernelArgument &argument : state->code().image->arguments)
    types.push_back(argument.isPointer ? std::nullopt : std::optional(argument.type));
  return types;
}

bool FixedKernel::computesAddresses() const {
  const Effects &effects = state->code().effects;
  return ((effects.reads | effects.writes) >> kComputedRoot) != 0;
}

bool FixedKernel::isOutdated() const {
  return !state->inspection->kernel->unit.source->findChangedVariable().empty();
}

Result<FixedKernel::Usage> FixedKernel::load(Device device) {
  const CompileOptions &options = state->code().request.options;
  if (state->variant || device.isSimulated() != options.keepBitcode)
    return Error("'" + state->code().image->name + "' is loaded already, or is for another device");
  jit::Unit &unit = state->inspection->kernel->unit;
  auto executable =
      jit::Executable::load(unit, device, state->inspection->code, FailedAssertion::Traps);
  if (!executable)
    return executable.error();
  LoadedKernel::Resources used = (*executable)->resources();
  state->variant =
      std::make_unique<jit::Variant>(unit, device, jit::toOptions(options), std::move(*executable));
  return Usage{used.registers, used.spillBytes};
}

Status FixedKernel::launch(void *stream, Grid grid, std::span<const Argument> passed,
                           std::span<const Memory> memory) const {
  if (!state->variant)
    return Error("'" + state->code().image->name + "' has not been loaded");
  auto allocations = [&] {
    std::vector<simulator::Allocation> all;
    for (const auto &[bytes, name] : memory)
      all.push_back({bytes.data(), bytes.size(), name});
    return all;
  };
  return state->variant->launchPassed(Stream::borrow(state->variant->device, stream), grid, passed,
                                      allocations);
}

Status FixedKernel::takeFailure() const {
  return state->variant ? state->variant->takeFailure() : Status();
}

} // namespace nereid
