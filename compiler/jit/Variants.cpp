#include "compiler/jit/Variants.h"

#include "compiler/analysis/Memory.h"
#include "compiler/jit/Parallel.h"
#include "compiler/jit/Requirements.h"
#include "runtime/Arguments.h"
#include "runtime/bundle/Selection.h"

#include <llvm/ADT/StringExtras.h>

namespace nereid::jit {
namespace {

using Cause = CompileEvent::Cause;

Result<std::unique_ptr<Executable>> compileAndLoad(Unit &unit, Device device,
                                                   const Request &request, const Motive &motive,
                                                   FailedAssertion onFailure) {
  Result<std::shared_ptr<const Code>> code = unit.compile(request, motive);
  if (!code)
    return code.error();
  return Executable::load(unit, device, std::move(*code), onFailure);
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
  text += options.dependent ? ", launch_pdl=True" : "";
  text += options.pinned ? ", pin_schedule=True" : "";
  text += options.merge ? "" : ", merge_programs=False";
  return text;
}

std::optional<BundleVariant> requirementsOf(const Code &code) {
  BundleVariant variant{.image = code.image};
  uint32_t passed = 0;
  for (const SignatureEntry &entry : code.request.signature.entries) {
    Result<BundleRequirement> requirement = toRequirement(entry, Caller::Jit, passed);
    if (!requirement)
      return std::nullopt;
    variant.requirements.push_back(std::move(*requirement));
  }
  return passed == code.image->arguments.size() ? std::optional(std::move(variant)) : std::nullopt;
}

/// A parameter is left to its default by both, or by neither.
bool suits(const Variant &variant, size_t parameter, const Argument &value) {
  if (parameter >= variant.signature().entries.size())
    return isUnspecified(value);
  return !isUnspecified(value) && variant.requirements &&
         fits(*variant.requirements, parameter, value);
}

bool suits(const Variant &variant, std::span<const Argument> values) {
  return llvm::all_of(llvm::enumerate(values),
                      [&](const auto &each) { return suits(variant, each.index(), each.value()); });
}

/// Zero is a multiple of 16 by chance, so it says nothing of the values that follow it.
void forgetZeros(std::span<SignatureEntry> entries, std::span<const Argument> values) {
  for (auto [entry, value] : llvm::zip(entries, values)) {
    if (entry.kind == SignatureEntry::Kind::Scalar && value.bits() == 0)
      entry.divisor = 1;
    else if (value.kind() == Argument::Kind::Tuple)
      forgetZeros(entry.elements,
                  value.elements().last(std::min(entry.elements.size(), value.elements().size())));
  }
}

void forgetFacts(std::span<SignatureEntry> entries) {
  for (SignatureEntry &entry : entries) {
    if (entry.kind == SignatureEntry::Kind::One)
      entry = SignatureEntry::scalar(entry.type);
    entry.divisor = 1;
    forgetFacts(entry.elements);
  }
}

} // namespace

void appendOptions(Key &key, const Options &options) {
  appendBytes(key, std::array{options.numWarps, options.numStages, options.maxRegisters});
  appendBytes(key,
              std::array{options.reassociate, options.fuse, options.optimize, options.cooperative,
                         options.dependent, options.pinned, options.merge});
}

Variant::Variant(Unit &unit, Device device, Options options, std::unique_ptr<Executable> executable)
    : device(device), options(options), requirements(requirementsOf(*executable->code)), unit(unit),
      speculative(std::move(executable)) {}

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
  return launchPassed(stream, grid, passedOf(values), allocations);
}

Status Variant::takeFailure() const {
  const Executable *other = readyPlain;
  Status status = speculative->takeFailure();
  return status && other ? other->takeFailure() : status;
}

Status Variant::launchPassed(const Stream &stream, Grid grid, std::span<const Argument> passed,
                             AllocationSource allocations) {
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
  auto executable = compileAndLoad(unit, device, request, {cause, reason}, speculative->onFailure);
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

Variant *VariantTable::select(Device device, std::span<const Argument> values,
                              const Options &options) {
  std::shared_lock lock(mutex);
  std::vector<Candidate> candidates;
  for (const Variant *variant : loaded)
    if (variant->device == device && variant->options == options && variant->requirements &&
        suits(*variant, values))
      candidates.emplace_back(*variant->requirements, 0);
  rank(candidates);
  uint64_t words[kMaxKernelArguments];
  std::optional<size_t> best = nereid::select(candidates, values, words);
  if (!best)
    return nullptr;
  return *llvm::find_if(loaded, [&](const Variant *variant) {
    return variant->requirements && &*variant->requirements == candidates[*best].variant;
  });
}

std::string VariantTable::explainMiss(Device device, std::span<const Argument> values,
                                      const Options &options) {
  std::shared_lock lock(mutex);
  std::string first = "it has no variant on this device";
  size_t fewest = SIZE_MAX;
  for (Variant *variant : loaded) {
    if (variant->device != device)
      continue;
    const std::vector<SignatureEntry> &entries = variant->signature().entries;
    std::vector<std::string> obstacles;
    for (size_t i = 0; i < values.size(); ++i)
      if (!suits(*variant, i, values[i]))
        obstacles.push_back("'" + function.parameters[i].name + "' is " + values[i].describe() +
                            ", but the nearest variant takes " +
                            (i < entries.size() ? entries[i].str() : "the default"));
    if (variant->options != options)
      obstacles.push_back("the launch has " + describe(options) + ", but the nearest variant has " +
                          describe(variant->options));
    if (obstacles.size() < fewest) {
      fewest = obstacles.size();
      first = obstacles.empty() ? "the arguments allow a more specific variant" : obstacles.front();
    }
  }
  return first;
}

Result<Variant *> VariantTable::find(Device device, std::span<const Argument> values,
                                     const Options &options, Cause cause) {
  Key key;
  appendBytes(key, &device.driver());
  appendOptions(key, options);
  for (size_t i = 0; i < values.size(); ++i)
    appendSpecialization(key, function.parameters[i], values[i]);
  {
    std::shared_lock lock(mutex);
    if (auto found = byLaunch.find(key); found != byLaunch.end()) {
      auto [variant, isExact] = found->second;
      if (isExact || (cause != Cause::Prepare && suits(*variant, values)))
        return variant;
    }
  }

  Result<Signature> signature = specializeAll(values);
  if (!signature)
    return signature.error();
  Variant *variant = nullptr;
  if (unit.isFrozen() && cause != Cause::Prepare) {
    if (variant = select(device, values, options); !variant)
      return unit.errorAt(function.location,
                          "the module is frozen, and no prepared variant of '" + function.name +
                              "' suits: " + explainMiss(device, values, options));
  } else {
    Result<Variant *> made =
        obtain(device, *signature, options, {cause, explainMiss(device, values, options)});
    if (!made)
      return withTypes(made.error(), values);
    variant = *made;
    // Only a trial that wins is launched, and it comes this way again.
    if (cause == Cause::Tuning)
      return variant;
    addSpares(*variant, values);
    if (Status status = unit.isFrozen() ? prepareSpares() : Status(); !status)
      return status.error();
  }
  std::unique_lock lock(mutex);
  byLaunch[key] = {variant, variant->signature() == *signature};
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
    auto executable = compileAndLoad(unit, device, request, motive, FailedAssertion::Stops);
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

void VariantTable::addSpares(const Variant &variant, std::span<const Argument> values) {
  Signature withoutZeros = variant.signature(), general = variant.signature();
  forgetZeros(withoutZeros.entries, values);
  forgetFacts(general.entries);
  std::unique_lock lock(mutex);
  for (Signature *signature : {&withoutZeros, &general})
    if (*signature != variant.signature())
      spares.push_back({variant.device, std::move(*signature), variant.options});
}

Status VariantTable::prepareSpares() {
  std::unique_lock lock(mutex);
  std::vector<Spare> wanted = std::exchange(spares, {});
  lock.unlock();
  std::vector<Status> outcomes(wanted.size());
  parallelFor(wanted.size(), [&](size_t i) {
    const auto &[device, signature, options] = wanted[i];
    Result<Variant *> made = obtain(device, signature, options,
                                    {Cause::Prepare, "it serves values unlike those seen so far"});
    // A kernel may need a fact to compile or to fit. A launch without it is then refused by name.
    if (made)
      outcomes[i] = (*made)->prepareFallback();
    else if (made.error().kind() > Error::Kind::Resources)
      outcomes[i] = made.error();
  });
  outcomes.push_back(Interruption::check());
  auto failed = llvm::find_if(outcomes, [](const Status &status) { return !status; });
  if (failed == outcomes.end())
    return {};
  lock.lock();
  llvm::append_range(spares, wanted);
  return *failed;
}

Status VariantTable::prepareFallbacks() {
  if (Status status = prepareSpares(); !status)
    return status;
  std::shared_lock lock(mutex);
  std::vector<Variant *> variants = loaded;
  lock.unlock();
  for (Variant *variant : variants)
    if (Status status = variant->prepareFallback(); !status)
      return status;
  return {};
}

} // namespace nereid::jit
