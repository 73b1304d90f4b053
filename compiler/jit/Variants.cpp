#include "compiler/jit/Variants.h"

#include "compiler/analysis/Memory.h"
#include "runtime/Arguments.h"

#include <llvm/ADT/StringExtras.h>

namespace nereid::jit {
namespace {

using Cause = CompileEvent::Cause;

Result<std::unique_ptr<Executable>> compileAndLoad(Unit &unit, Device device,
                                                   const Request &request, const Motive &motive) {
  Result<std::shared_ptr<const Code>> code = unit.compile(request, motive);
  if (!code)
    return code.error();
  return Executable::load(unit, device, std::move(*code));
}

std::string describe(const Options &options) {
  std::string text = "num_warps=" + std::to_string(options.numWarps);
  if (options.numStages)
    text += ", num_stages=" + std::to_string(options.numStages);
  if (options.maxRegisters)
    text += ", maxnreg=" + std::to_string(options.maxRegisters);
  text += options.reassociate ? "" : ", reassociate=False";
  text += options.fuse ? "" : ", enable_fp_fusion=False";
  text += options.optimize ? "" : ", optimize=False";
  text += options.cooperative ? ", launch_cooperative_grid=True" : "";
  return text;
}

} // namespace

Variant::Passed Variant::passedOf(std::span<const Argument> values) const {
  Passed passed;
  const std::vector<SignatureEntry> &entries = signature().entries;
  for (size_t i = 0; i < entries.size(); ++i)
    collectPassed(entries[i], values[i], passed);
  return passed;
}

Variant::Use Variant::useOf(const void *address, std::span<const Argument> values) const {
  Roots roots = 0;
  for (auto [number, value] : llvm::enumerate(passedOf(values)))
    if (value.isPointer() && value.address() == address)
      roots |= rootOfArgument(number);
  const Effects &effects = speculative->code->effects;
  if ((effects.writes & roots) != 0)
    return (effects.reads & roots) != 0 ? Use::Updates : Use::Overwrites;
  // A pointer that was made from an integer may point anywhere.
  return (effects.writes >> kComputedRoot) != 0 ? Use::Overwrites : Use::Reads;
}

Status Variant::launch(const Stream &stream, Grid grid, std::span<const Argument> values,
                       AllocationSource allocations) {
  Passed passed = passedOf(values);
  const KernelImage &image = *speculative->code->image;
  if (passed.size() != image.arguments.size())
    return Error("the code of '" + image.name + "' does not match its signature",
                 Error::Kind::Internal);
  llvm::SmallVector<uint64_t, kMaxKernelArguments> words;
  for (size_t i = 0; i < passed.size(); ++i) {
    const KernelArgument &parameter = image.arguments[i];
    std::optional<uint64_t> word = encodeArgument(parameter, passed[i]);
    if (!word)
      return Error("argument '" + parameter.name + "' of '" + image.name + "' must be " +
                   nereid::describe(parameter) + ", but is " + passed[i].describe());
    words.push_back(*word);
  }

  Result<LaunchOutcome> outcome = speculative->launch(stream, grid, words, allocations);
  if (outcome && outcome->failedGuard) {
    Result<const Executable *> other = fallback(Cause::Guard, outcome->failedGuard);
    if (!other)
      return other.error();
    outcome = (*other)->launch(stream, grid, words, allocations);
    if (outcome && outcome->failedGuard)
      return Error("'" + image.name + "' can only run if " + outcome->failedGuard->requirement);
  }
  return outcome ? Status() : outcome.error();
}

Result<const Executable *> Variant::fallback(Cause cause, const PlanGuard *failed) {
  if (const Executable *ready = readyPlain)
    return ready;
  Turn::Taken taken(turn);
  if (!taken.status())
    return taken.status().error();
  if (plain)
    return plain.get();
  Request request = speculative->code->request;
  request.options.speculate = false;
  std::string reason = failed ? "the fast variant requires that " + failed->requirement
                              : "it serves the launches that fail a guard";
  if (failed && unit.isFrozen())
    return Error("the module is frozen, and '" + request.kernel + "' has no fallback: " + reason);
  auto executable = compileAndLoad(unit, device, request, {cause, reason});
  if (!executable)
    return executable.error();
  plain = std::move(*executable);
  return readyPlain = plain.get();
}

Status Variant::prepareFallback() {
  if (!speculative->code->image->plan.needsFallback())
    return {};
  Result<const Executable *> executable = fallback(Cause::Prepare, nullptr);
  return executable ? Status() : executable.error();
}

Result<Signature> VariantTable::specializeAll(std::span<const Argument> values) const {
  while (!values.empty() && isUnspecified(values.back()))
    values = values.first(values.size() - 1);
  Signature signature;
  for (size_t i = 0; i < values.size(); ++i) {
    const frontend::ParameterInfo &parameter = function.parameters[i];
    Result<SignatureEntry> entry = specialize(parameter, values[i]);
    if (!entry)
      return unit.errorAt(parameter.location, "argument '" + parameter.name + "' of '" +
                                                  function.name + "' " + entry.error().message());
    signature.entries.push_back(std::move(*entry));
  }
  return signature;
}

Error VariantTable::withTypes(const Error &error, std::span<const Argument> values) const {
  std::vector<std::string> types;
  for (auto [parameter, value] : llvm::zip(function.parameters, values))
    if (Result<SignatureEntry> entry = specialize(parameter, value);
        entry && !isUnspecified(value) && !entry->isConstant())
      types.push_back("'" + parameter.name + "' is " + entry->str());
  if (error.kind() != Error::Kind::Input || types.empty())
    return error;
  return Error(error.message() + "\nnote: in this launch " + llvm::join(types, ", "));
}

VariantTable::Nearest VariantTable::findNearest(Device device, std::span<const Argument> values,
                                                const Options &options) {
  std::shared_lock lock(mutex);
  Nearest nearest{nullptr, "it has no variant on this device"};
  std::pair<size_t, int> best(SIZE_MAX, 0);
  for (Variant *variant : loaded) {
    if (variant->device != device)
      continue;
    const std::vector<SignatureEntry> &entries = variant->signature().entries;
    std::vector<std::string> obstacles;
    int assumed = 0;
    for (size_t i = 0; i < values.size(); ++i) {
      bool listed = i < entries.size();
      if (listed ? !accepts(entries[i], values[i]) : !isUnspecified(values[i]))
        obstacles.push_back("'" + function.parameters[i].name + "' is " + values[i].describe() +
                            ", but the nearest variant takes " +
                            (listed ? entries[i].str() : "the default"));
      assumed += listed ? static_cast<int>(specificity(entries[i])) : 0;
    }
    if (variant->options != options)
      obstacles.push_back("the launch has " + describe(options) + ", but the nearest variant has " +
                          describe(variant->options));
    if (std::pair rank(obstacles.size(), -assumed); rank < best) {
      best = rank;
      nearest = {variant, obstacles.empty() ? "" : obstacles.front()};
    }
  }
  return nearest;
}

Result<Variant *> VariantTable::find(Device device, std::span<const Argument> values,
                                     const Options &options, Cause cause) {
  Key key;
  appendBytes(key, &device.driver());
  appendBytes(key, std::array{options.numWarps, options.numStages, options.maxRegisters});
  appendBytes(key,
              std::array{options.reassociate, options.fuse, options.optimize, options.cooperative});
  for (size_t i = 0; i < values.size(); ++i)
    appendSpecialization(key, function.parameters[i], values[i]);
  {
    std::shared_lock lock(mutex);
    if (auto found = byLaunch.find(key); found != byLaunch.end()) {
      auto [variant, isExact] = found->second;
      if (isExact ||
          (cause != Cause::Prepare &&
           std::ranges::equal(variant->signature().entries,
                              values.first(variant->signature().entries.size()), accepts)))
        return variant;
    }
  }

  Result<Signature> signature = specializeAll(values);
  if (!signature)
    return signature.error();
  Nearest nearest = findNearest(device, values, options);
  Variant *variant = nearest.variant;
  bool mayCompile = !unit.isFrozen() || cause == Cause::Prepare;
  bool isExact = mayCompile || (variant && variant->signature() == *signature);
  if (!mayCompile) {
    if (!nearest.obstacle.empty())
      return unit.errorAt(function.location, "the module is frozen, and no prepared variant of '" +
                                                 function.name + "' suits: " + nearest.obstacle);
  } else {
    if (nearest.obstacle.empty())
      nearest.obstacle = "the arguments allow a more specific variant";
    Result<Variant *> made =
        obtain(device, std::move(*signature), options, {cause, std::move(nearest.obstacle)});
    if (!made)
      return withTypes(made.error(), values);
    variant = *made;
  }
  std::unique_lock lock(mutex);
  byLaunch[key] = {variant, isExact};
  return variant;
}

Result<Variant *> VariantTable::obtain(Device device, Signature signature, const Options &options,
                                       const Motive &motive) {
  const DeviceProperties &properties = device.properties();
  if (properties.target.empty())
    return Error("Nereid has no target for " + properties.name + " (" + properties.architecture +
                     ")",
                 Error::Kind::Device);
  Result<const Target *> target = findTarget(properties.target);
  if (!target)
    return target.error();
  Request request{function.name, std::move(signature), toCompileOptions(options, **target)};
  request.options.keepBitcode = device.isSimulated();

  std::unique_lock tableLock(mutex);
  Slot &slot = bySignature[{&device.driver(), localKey(request)}];
  tableLock.unlock();

  Turn::Taken turn(slot.turn);
  if (!turn.status())
    return turn.status().error();
  if (!slot.variant) {
    auto executable = compileAndLoad(unit, device, request, motive);
    if (!executable)
      return executable.error();
    tableLock.lock();
    slot.variant = std::make_unique<Variant>(unit, device, options, std::move(*executable));
    loaded.push_back(slot.variant.get());
    // A launch that settled for a general variant may now have a better one.
    if (unit.isFrozen())
      byLaunch.clear();
  }
  return slot.variant.get();
}

Status VariantTable::prepareFallbacks() {
  std::shared_lock lock(mutex);
  std::vector<Variant *> variants = loaded;
  lock.unlock();
  for (Variant *variant : variants)
    if (Status status = variant->prepareFallback(); !status)
      return status;
  return {};
}

} // namespace nereid::jit
