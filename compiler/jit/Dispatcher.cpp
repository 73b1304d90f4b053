#include "compiler/jit/Dispatcher.h"

#include "compiler/jit/Autotuner.h"
#include "compiler/jit/Signatures.h"
#include "runtime/HostDevice.h"

#include <llvm/ADT/STLExtras.h>

namespace nereid::jit {
namespace {

using Cause = CompileEvent::Cause;

/// Heuristics are remembered by the exact values that they saw, of which a server has endless ones.
constexpr size_t kMaxRememberedHeuristics = 4096;

frontend::FunctionInfo renamed(frontend::FunctionInfo info, std::string name) {
  info.name = std::move(name);
  return info;
}

} // namespace

const Target *targetNamed(std::string_view name) {
  for (const Target &target : allTargets())
    if (target.name == name)
      return &target;
  return nullptr;
}

bool setFlag(Options &options, std::string_view name, const SignatureEntry &value) {
  for (auto [known, flag] : kFlags) {
    if (name != known)
      continue;
    if (value.kind != SignatureEntry::Kind::None)
      options.*flag = value.integer != 0;
    return true;
  }
  return false;
}

void appendShape(Key &key, const Call &call, size_t parameter, const Argument &value) {
  if (!value.isPointer())
    return;
  if (std::optional<TensorInfo> tensor = call.describe(parameter, value.address())) {
    key.push_back('[');
    appendBytes(key, tensor->shape.size());
    for (int64_t size : llvm::concat<int64_t>(tensor->shape, tensor->strides))
      appendBytes(key, size);
  }
}

struct Dispatcher::TunerSlot {
  std::once_flag once;
  Result<std::unique_ptr<Autotuner>> tuner{nullptr};
};

void Frame::fill(const Assignments &assignments) {
  for (const auto &[parameter, constant] : assignments)
    if (isUnspecified(values[parameter]))
      values[parameter] = constant.get();
}

void Frame::fill(const Options &more) {
  for (auto [name, count] : kCounts)
    if (options.*count == 0)
      options.*count = more.*count;
  for (auto [name, flag] : kFlags)
    if (options.*flag == Options().*flag)
      options.*flag = more.*flag;
}

std::span<std::byte> extentOf(const Argument &pointer, const TensorInfo &tensor) {
  auto *origin = static_cast<std::byte *>(pointer.address());
  int64_t lowest = 0, highest = 0, size = sizeOf(pointer.type());
  for (auto [count, stride] : llvm::zip(tensor.shape, tensor.strides)) {
    if (count <= 0)
      return {origin, 0};
    (stride < 0 ? lowest : highest) += (count - 1) * stride;
  }
  return {origin + lowest * size, static_cast<size_t>((highest - lowest + 1) * size)};
}

Dispatcher::Dispatcher(Unit &unit, std::string name, frontend::FunctionInfo info)
    : unit(unit), function(renamed(std::move(info), std::move(name))),
      qualifiedName(qualifyFunction(function.name, unit.source)), variants(unit, function),
      tuners(allTargets().size() + 1) {
  for (const auto &[index, parameter] : llvm::enumerate(function.parameters)) {
    names.push_back(parameter.name);
    if (llvm::is_contained(function.heuristics, parameter.name))
      heuristicParameters.push_back(index);
    else if (parameter.defaultValue)
      if (Result<Constant> value = Constant::of(*parameter.defaultValue))
        defaults.emplace_back(index, std::move(*value));
  }
  for (auto [option, count] : kCounts)
    if (llvm::is_contained(function.heuristics, option))
      heuristicCounts.push_back(count);
  for (auto [option, flag] : kFlags)
    derivesFlag |= llvm::is_contained(function.heuristics, option);
}

Dispatcher::~Dispatcher() = default;

std::optional<size_t> Dispatcher::findParameter(std::string_view name, size_t guess) const {
  for (size_t i = guess; i < names.size(); ++i)
    if (names[i] == name)
      return i;
  for (size_t i = 0; i < std::min(guess, names.size()); ++i)
    if (names[i] == name)
      return i;
  return std::nullopt;
}

Status Dispatcher::bind(Device device, const Call &call, Frame &frame) const {
  if (call.positional.size() > names.size())
    return unit.errorAt(function.location, "'" + function.name + "' takes " +
                                               std::to_string(names.size()) + " arguments, but " +
                                               std::to_string(call.positional.size()) +
                                               " were given");
  frame.options = call.options;
  frame.target = device.properties().target;
  frame.values.assign(call.positional.begin(), call.positional.end());
  frame.values.resize(names.size(), Argument::unspecified());
  size_t next = call.positional.size();
  for (const auto &[name, value] : call.named) {
    std::optional<size_t> index = findParameter(name, next);
    if (!index)
      return unit.errorAt(function.location,
                          "'" + function.name + "' has no parameter '" + std::string(name) + "'");
    if (!isUnspecified(frame.values[*index]))
      return unit.errorAt(function.parameters[*index].location, "argument '" + names[*index] +
                                                                    "' of '" + function.name +
                                                                    "' was given twice");
    frame.values[*index] = value;
    next = *index + 1;
  }
  return {};
}

std::vector<frontend::LaunchValue> Dispatcher::launchValues(const Call &call, const Frame &frame,
                                                            bool withShapes) const {
  std::vector<frontend::LaunchValue> known;
  for (const auto &[index, value] : llvm::enumerate(frame.values)) {
    Result<SignatureEntry> entry = toConstant(value);
    if (!entry)
      continue;
    TensorInfo tensor = withShapes && value.isPointer()
                            ? call.describe(index, value.address()).value_or(TensorInfo())
                            : TensorInfo();
    known.push_back({names[index], *entry, tensor.shape, tensor.strides});
  }
  return known;
}

bool Dispatcher::derivesOption(const Options &options) const {
  return derivesFlag ||
         llvm::any_of(heuristicCounts, [&](auto count) { return options.*count == 0; });
}

Result<Derived> Dispatcher::evaluateHeuristics(std::vector<frontend::LaunchValue> known,
                                               const Options &options, const Target *target) const {
  for (auto [name, count] : kCounts)
    if (options.*count != 0 && !findParameter(name))
      known.push_back({name, SignatureEntry::ofInt(options.*count)});
  auto computed = unit.source->evaluateHeuristics(function.name, known, target);
  if (!computed)
    return computed.error();
  Derived result;
  for (const auto &[name, entry] : *computed) {
    auto refuse = [&, &name = name](const std::string &why) {
      return unit.errorAt(function.location, "the heuristic for '" + name + "': " + why);
    };
    Result<Constant> value = Constant::of(entry);
    if (!value)
      return refuse(value.error().message());
    if (std::optional<size_t> index = findParameter(name))
      result.assignments.emplace_back(*index, std::move(*value));
    setFlag(result.options, name, entry);
    for (auto [option, count] : kCounts) {
      if (name != option || entry.kind == SignatureEntry::Kind::None)
        continue;
      if (entry.kind != SignatureEntry::Kind::Int || entry.integer < 0 ||
          entry.integer > UINT16_MAX)
        return refuse("it must give a count, not " + entry.str());
      result.options.*count = static_cast<unsigned>(entry.integer);
    }
  }
  return result;
}

Result<std::shared_ptr<const Derived>> Dispatcher::derive(const Call &call, const Frame &frame,
                                                          bool withShapes) {
  Key key;
  key.append(frame.target.begin(), frame.target.end());
  key.push_back(':');
  appendOptions(key, frame.options);
  for (const auto &[index, value] : llvm::enumerate(frame.values)) {
    appendConstant(key, value);
    if (withShapes)
      appendShape(key, call, index, value);
  }
  {
    std::shared_lock lock(derivedMutex);
    if (auto found = derived.find(key); found != derived.end())
      return found->second;
  }

  Result<Derived> computed = evaluateHeuristics(launchValues(call, frame, withShapes),
                                                frame.options, targetNamed(frame.target));
  if (!computed)
    return computed.error();
  std::unique_lock lock(derivedMutex);
  if (derived.size() >= kMaxRememberedHeuristics)
    derived.clear();
  return derived[key] = std::make_shared<Derived>(std::move(*computed));
}

Status Dispatcher::complete(const Call &call, Frame &frame) {
  frame.fill(defaults);
  auto isOpen = [&](size_t parameter) { return isUnspecified(frame.values[parameter]); };
  auto findMissing = [&](bool heuristicsHaveRun) -> Status {
    for (size_t i = 0; i < names.size(); ++i)
      if (isOpen(i) && !function.parameters[i].hasDefault &&
          (heuristicsHaveRun || !llvm::is_contained(heuristicParameters, i)))
        return unit.errorAt(function.parameters[i].location,
                            "argument '" + names[i] + "' of '" + function.name + "' is missing");
    return {};
  };
  if (Status status = findMissing(false);
      !status || (llvm::none_of(heuristicParameters, isOpen) && !derivesOption(frame.options)))
    return status;

  // Few heuristics read a shape, and asking the caller for shapes is slow.
  bool withShapes = call.describe && heuristicsReadShapes.load(std::memory_order_relaxed);
  auto values = derive(call, frame, withShapes);
  if (!values && call.describe && !withShapes) {
    values = derive(call, frame, true);
    heuristicsReadShapes.store(static_cast<bool>(values), std::memory_order_relaxed);
  }
  if (!values)
    return values.error();
  frame.derived.push_back(std::move(*values));
  frame.fill(frame.derived.back()->assignments);
  frame.fill(frame.derived.back()->options);
  return findMissing(true);
}

Result<Variant *> Dispatcher::resolve(Device device, const Call &call, Frame &frame, Cause cause) {
  if (Status status = complete(call, frame); !status)
    return status.error();
  frame.options = withDefaults(frame.options);
  return variants.find(device, frame.values, frame.options, cause);
}

Status Dispatcher::run(Variant &variant, const Stream &stream, GridFunction grid, const Call &call,
                       const Frame &frame) const {
  Result<Grid> size = grid(Bindings{names, frame.values, frame.options});
  if (!size)
    return size.error();
  auto isReadOnly = [&](const void *address) { return llvm::is_contained(call.readOnly, address); };
  std::string threat;
  for (size_t i = 0; !call.readOnly.empty() && i < names.size(); ++i)
    forEachPointer(frame.values[i], [&](const Argument &pointer) {
      if (isReadOnly(pointer.address()) &&
          variant.useOf(pointer.address(), frame.values) != Variant::Use::Reads)
        threat = "argument '" + names[i] + "' of '" + function.name +
                 "' is read-only, but the kernel may store to it";
    });
  // The simulator stops the store itself, if it comes to one.
  if (!threat.empty() && !stream.device().isSimulated())
    return unit.errorAt(function.location, threat);
  auto allocations = [&] {
    std::vector<simulator::Allocation> all;
    for (size_t i = 0; i < names.size(); ++i)
      forEachPointer(frame.values[i], [&](const Argument &pointer) {
        std::optional<TensorInfo> tensor =
            call.describe ? call.describe(i, pointer.address()) : std::nullopt;
        std::span<std::byte> memory = tensor && !tensor->storage.empty()
                                          ? tensor->storage
                                          : findHostAllocation(pointer.address());
        if (!memory.data() && tensor)
          memory = extentOf(pointer, *tensor);
        if (memory.data())
          all.push_back({memory.data(), memory.size(), names[i], isReadOnly(pointer.address())});
      });
    for (std::span<std::byte> memory : call.reachable)
      all.push_back({memory.data(), memory.size(), "", isReadOnly(memory.data())});
    return all;
  };
  Status status = variant.launch(stream, *size, frame.values, allocations);
  if (status || threat.empty())
    return status;
  return Error(status.error().message() + "\nnote: " + threat, status.error().kind());
}

const Result<std::unique_ptr<Autotuner>> &Dispatcher::autotuner(std::string_view name) {
  const Target *target = targetNamed(name);
  TunerSlot &slot = target ? tuners[target - allTargets().data()] : tuners.back();
  std::call_once(slot.once, [&] { slot.tuner = Autotuner::create(*this, target); });
  return slot.tuner;
}

std::optional<size_t> Dispatcher::findOpenParameter(FunctionRef<bool(size_t)> isGiven) const {
  for (size_t i = 0; i < names.size(); ++i)
    if (!isGiven(i) && !llvm::is_contained(heuristicParameters, i))
      return i;
  return std::nullopt;
}

Error Dispatcher::unreadTuning(const Error &cause, size_t parameter) const {
  return Error(cause.message() + "\nnote: the configurations of '" + function.name + "' may set '" +
                   names[parameter] + "', so give its value yourself",
               cause.kind());
}

Result<Autotuner *> Dispatcher::tunerFor(const Call &call, const Frame &frame) {
  if (!function.hasAutotune)
    return nullptr;
  const Result<std::unique_ptr<Autotuner>> &made = autotuner(frame.target);
  if (made)
    return made->get();
  if (call.tuningHost)
    return made.error();
  // Configurations that cannot be read are no obstacle to a caller who gives every value.
  if (auto open = findOpenParameter([&](size_t i) { return !isUnspecified(frame.values[i]); }))
    return unreadTuning(made.error(), *open);
  return nullptr;
}

Status Dispatcher::launch(const Stream &stream, GridFunction grid, const Call &call) {
  Frame frame;
  if (Status status = bind(stream.device(), call, frame); !status)
    return status;
  Result<Autotuner *> tuning = tunerFor(call, frame);
  if (!tuning)
    return tuning.error();
  Result<Call> configured = *tuning ? (*tuning)->configure(stream, grid, call, frame) : call;
  if (!configured)
    return configured.error();
  Result<Variant *> variant = resolve(stream.device(), *configured, frame, Cause::Launch);
  if (!variant)
    return variant.error();
  return run(**variant, stream, grid, *configured, frame);
}

Result<std::vector<Configuration>> Dispatcher::configurations(Device device, const Call &call) {
  Frame frame;
  Status status = bind(device, call, frame);
  Result<Autotuner *> tuning = status ? tunerFor(call, frame) : status.error();
  if (!tuning)
    return tuning.error();
  Result<Autotuner::Candidates> candidates =
      *tuning ? (*tuning)->candidatesFor(call, frame) : Autotuner::Candidates();
  if (!candidates)
    return candidates.error();
  std::vector<Configuration> all;
  for (auto [config, place] : *candidates) {
    Frame applied = frame;
    config->applyTo(applied);
    all.push_back({config->describe(), {}, applied.options});
    for (const auto &[parameter, value] : config->assignments)
      if (isUnspecified(frame.values[parameter]))
        all.back().values.push_back({names[parameter], value.get()});
  }
  return all;
}

Status Dispatcher::prepare(Device device, const Call &call) {
  Frame frame;
  if (Status status = bind(device, call, frame); !status)
    return status;
  Result<Autotuner *> tuning = tunerFor(call, frame);
  if (!tuning)
    return tuning.error();
  if (*tuning)
    return (*tuning)->prepare(device, call, frame);
  Result<Variant *> variant = resolve(device, call, frame, Cause::Prepare);
  return variant ? (*variant)->prepareFallback() : variant.error();
}

Status Dispatcher::prepare(Device device, std::string_view signature, const Options &options) {
  Result<Completions> completions =
      completeSignature(*this, signature, device.properties().target, options, Pruning::AtLaunch);
  if (!completions)
    return completions.error();
  auto attempt = [&](const Completion &completion) -> Status {
    Result<Variant *> variant =
        variants.obtain(device, completion.request.signature, toOptions(completion.request.options),
                        {Cause::Prepare, "it was prepared"});
    return variant ? (*variant)->prepareFallback() : variant.error();
  };
  for (const Completion &choice : std::span(completions->all).first(completions->numChoices))
    if (Status status = attempt(choice); !status)
      return status;
  return serveRemainingCases(*completions, attempt);
}

} // namespace nereid::jit
