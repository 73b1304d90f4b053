#include <nereid/bundle.h>

#include "runtime/LaunchPlan.h"
#include "runtime/LoadedKernel.h"
#include "runtime/Locks.h"
#include "runtime/ReadFile.h"
#include "runtime/Text.h"
#include "runtime/bundle/Selection.h"
#include "runtime/driver/Driver.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <deque>
#include <system_error>

namespace nereid {
namespace {

/// Loads an image when it is first needed. After that, a launch takes no lock.
class LazyKernel {
public:
  Status load(Device device, const std::shared_ptr<const KernelImage> &image, std::string_view ir) {
    if (isReady.load(std::memory_order_acquire))
      return {};
    std::lock_guard lock(mutex);
    if (real || simulated)
      return {};
    if (Simulator simulator = device.driver().simulator()) {
      if (ir.empty())
        return Error("the bundle has no IR for '" + image->name + "' on " + image->target +
                     ", so the simulator cannot run it; build it with --with-ir or WITH_IR");
      Result<std::unique_ptr<SimulatedKernel>> loaded = simulator(image, ir);
      if (!loaded)
        return loaded.error();
      simulated = std::move(*loaded);
    } else {
      Result<std::unique_ptr<LoadedKernel>> loaded = LoadedKernel::load(device, image);
      if (!loaded)
        return loaded.error();
      real = std::move(*loaded);
    }
    isReady.store(true, std::memory_order_release);
    return {};
  }

  /// `load` must have succeeded.
  Result<LaunchOutcome> launch(const Stream &stream, Grid grid, std::span<const uint64_t> arguments,
                               const PrintHandler &onPrint) const {
    return real ? real->launch(stream, grid, arguments, onPrint)
                : simulated->launch(stream, grid, arguments, onPrint);
  }

private:
  Mutex mutex;
  std::unique_ptr<LoadedKernel> real;
  std::unique_ptr<SimulatedKernel> simulated;
  std::atomic<bool> isReady = false;
};

/// One kernel's variants on one device.
struct Placement {
  Placement(const BundleKernel &kernel, Device where, std::unique_ptr<Placement> older)
      : device(where), candidates(findCandidates(kernel, device.properties())),
        images(candidates.size()), plains(candidates.size()), next(std::move(older)) {}

  Device device;
  std::vector<Candidate> candidates;
  std::vector<LazyKernel> images;
  std::vector<LazyKernel> plains;
  std::unique_ptr<Placement> next;
};

} // namespace

struct Bundle::KernelState {
  KernelState(const BundleKernel &kernel, const PrintHandler &handler)
      : contents(kernel), uses(findParameterUses(kernel)), print(handler) {}

  Placement &on(Device device) {
    if (Placement *known = find(device))
      return *known;
    std::lock_guard lock(mutex);
    if (Placement *known = find(device))
      return *known;
    placements = std::make_unique<Placement>(contents, device, std::move(placements));
    newest.store(placements.get(), std::memory_order_release);
    return *placements;
  }

  const BundleKernel &contents;
  std::vector<ParameterUse> uses;
  const PrintHandler &print;

private:
  Placement *find(Device device) const {
    Placement *placement = newest.load(std::memory_order_acquire);
    while (placement && placement->device != device)
      placement = placement->next.get();
    return placement;
  }

  Mutex mutex;
  /// A list that only grows at its head, so that a launch reads it without the lock.
  std::unique_ptr<Placement> placements;
  std::atomic<Placement *> newest = nullptr;
};

struct Bundle::State {
  explicit State(BundleContents bundle) : contents(std::move(bundle)) {
    for (const BundleKernel &kernel : contents.kernels)
      kernels.emplace_back(kernel, print);
  }

  BundleContents contents;
  std::deque<KernelState> kernels;

  Mutex handlerMutex;
  PrintHandler handler;
  const PrintHandler print = [this](std::string_view text) {
    std::unique_lock lock(handlerMutex);
    PrintHandler current = handler;
    lock.unlock();
    if (current)
      current(text);
  };
};

int64_t Bundle::Variant::constant(std::string_view parameter) const {
  const BundleKernel &contents = kernel->contents;
  for (size_t i = 0; i < contents.parameters.size(); ++i) {
    if (contents.parameters[i] != parameter)
      continue;
    const BundleRequirement &requirement = contents.variants[index].requirements[i];
    Argument value = requirement.constant.get();
    if (requirement.kind == BundleRequirement::Kind::One)
      return 1;
    if (value.kind() == Argument::Kind::Integer || value.kind() == Argument::Kind::Bool)
      return value.integer();
  }
  return 0;
}

std::string_view Bundle::Variant::signature() const {
  return kernel->contents.variants[index].signature;
}

std::string_view Bundle::Variant::target() const {
  return kernel->contents.variants[index].image->target;
}

std::span<const std::string> Bundle::Kernel::parameters() const {
  return state->contents.parameters;
}

std::vector<std::string> Bundle::Kernel::targets() const {
  std::vector<std::string> names;
  for (const BundleVariant &variant : state->contents.variants)
    if (std::ranges::count(names, variant.image->target) == 0)
      names.push_back(variant.image->target);
  return names;
}

Status Bundle::Kernel::launch(const Stream &stream, const GridChoice &grid,
                              std::span<const Argument> arguments) const {
  const BundleKernel &kernel = state->contents;
  if (Status status = checkArguments(kernel, state->uses, arguments); !status)
    return status;
  Device device = stream.device();
  Placement &placement = state->on(device);
  uint64_t words[kMaxKernelArguments];
  std::optional<size_t> chosen = select(placement.candidates, arguments, words);
  if (!chosen)
    return explainMiss(kernel, device.properties(), arguments);

  const BundleVariant &variant = *placement.candidates[*chosen].variant;
  Grid sides = grid(Variant(*state, &variant - kernel.variants.data()));
  auto run = [&](LazyKernel &code, const auto &image,
                 std::string_view ir) -> Result<LaunchOutcome> {
    if (Status status = code.load(device, image, ir); !status)
      return status.error();
    return code.launch(stream, sides, {words, image->arguments.size()}, state->print);
  };
  Result<LaunchOutcome> outcome = run(placement.images[*chosen], variant.image, variant.imageIr);
  if (outcome && outcome->failedGuard && variant.plain)
    outcome = run(placement.plains[*chosen], variant.plain, variant.plainIr);
  if (outcome && outcome->failedGuard)
    return Error("'" + kernel.name + "' can only run if " + outcome->failedGuard->requirement);
  return outcome ? Status() : outcome.error();
}

Result<Bundle> Bundle::load(const std::string &path) {
  Result<std::string> bytes = readFile(path);
  if (!bytes)
    return bytes.error();
  Result<Bundle> bundle = parse(*bytes);
  if (!bundle)
    return Error(path + ": " + bundle.error().message());
  return bundle;
}

Result<Bundle> Bundle::parse(std::string_view bytes) {
  Result<BundleContents> contents = readBundle(bytes);
  if (!contents)
    return contents.error();
  return Bundle(std::make_shared<State>(std::move(*contents)));
}

Result<Bundle::Kernel> Bundle::kernel(std::string_view name) const {
  for (KernelState &kernel : state->kernels)
    if (kernel.contents.name == name)
      return Kernel({state, &kernel});
  auto nameOf = [](const BundleKernel &kernel) { return kernel.name; };
  return Error("the bundle has no kernel '" + std::string(name) + "'; it has " +
               (state->kernels.empty() ? "none" : commaSeparated(state->contents.kernels, nameOf)));
}

Status Bundle::preload(Device device) const {
  bool hasCode = false;
  for (KernelState &kernel : state->kernels) {
    Placement &placement = kernel.on(device);
    for (size_t i = 0; i < placement.candidates.size(); ++i) {
      const Candidate &candidate = placement.candidates[i];
      if (isShadowed(candidate, std::span(placement.candidates).first(i)))
        continue;
      hasCode = true;
      const BundleVariant &variant = *candidate.variant;
      Status loaded = placement.images[i].load(device, variant.image, variant.imageIr);
      if (loaded && variant.plain)
        loaded = placement.plains[i].load(device, variant.plain, variant.plainIr);
      if (!loaded)
        return loaded;
    }
  }
  if (!hasCode)
    return Error("the bundle has no code for " + device.properties().name + " (" +
                 device.properties().architecture + "); it has\n" + describe());
  return {};
}

void Bundle::onPrint(PrintHandler handler) const {
  std::lock_guard lock(state->handlerMutex);
  state->handler = std::move(handler);
}

std::string Bundle::describe() const {
  std::string text;
  for (const BundleKernel &kernel : state->contents.kernels)
    text += nereid::describe(kernel) + "\n";
  return text + describeCode(state->contents);
}

} // namespace nereid
