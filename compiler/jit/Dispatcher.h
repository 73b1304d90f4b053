// One kernel's way from a call to a launch: bind, tune, apply heuristics, pick a variant, run.
#pragma once

#include "compiler/jit/Variants.h"

namespace nereid::jit {

class Autotuner;

/// Values for some of a kernel's parameters, by number.
using Assignments = std::vector<std::pair<size_t, Constant>>;

/// One launch while its values are being settled. The inline room keeps it off the heap.
struct Frame {
  llvm::SmallVector<Argument, 128> values; ///< One for each parameter; unspecified until known.
  Options options;
  std::string_view target; ///< Of the device, which host code in the source may ask about.
  std::shared_ptr<const Assignments> derived; ///< Owns what the heuristics put in `values`.

  /// Leaves the values that are already known.
  void fill(const Assignments &assignments);
};

class Dispatcher {
public:
  Dispatcher(Unit &unit, std::string name, frontend::FunctionInfo info);
  ~Dispatcher();

  Status launch(const Stream &stream, GridFunction grid, const Call &call);
  Status prepare(Device device, const Call &call);
  Result<std::vector<Configuration>> configurations(Device device, const Call &call);
  Status prepare(Device device, std::string_view signature, const Options &options);

  std::optional<size_t> findParameter(std::string_view name, size_t guess = 0) const;
  /// Fails if the source's configurations cannot be read. The kernel must be autotuned.
  const Result<std::unique_ptr<Autotuner>> &autotuner(std::string_view target);

  /// As `SourceModule::prune`, for the values that the caller gave.
  std::vector<bool> prune(const Call &call, const Frame &frame) const;
  /// Fills `frame` from the defaults and the heuristics.
  Status complete(const Call &call, Frame &frame);
  /// Completes `frame` and finds its variant.
  Result<Variant *> resolve(Device device, const Call &call, Frame &frame,
                            CompileEvent::Cause cause);
  /// `frame` is the one that `variant` was resolved from.
  Status run(Variant &variant, const Stream &stream, GridFunction grid, const Call &call,
             const Frame &frame) const;

  Unit &unit;
  const frontend::FunctionInfo function;
  const std::string qualifiedName; ///< As `qualifyFunction` gives it.
  VariantTable variants;

private:
  Status bind(Device device, const Call &call, Frame &frame) const;
  std::vector<frontend::LaunchValue> launchValues(const Call &call, const Frame &frame,
                                                  bool withShapes) const;
  /// Null if the launch is not to be tuned.
  Result<Autotuner *> tunerFor(const Frame &frame);
  Result<std::shared_ptr<const Assignments>> derive(const Call &call, const Frame &frame,
                                                    bool withShapes);

  std::vector<std::string> names;
  Assignments defaults; ///< Of the parameters that no heuristic computes.
  std::vector<size_t> heuristicParameters;

  struct TunerSlot;
  std::vector<TunerSlot> tuners; ///< One for each target, then one for none.

  SharedMutex derivedMutex;
  llvm::StringMap<std::shared_ptr<const Assignments>> derived;
  std::atomic<bool> heuristicsReadShapes = false;
};

/// The bytes from a tensor's lowest element to its highest.
std::span<std::byte> extentOf(const Argument &pointer, const TensorInfo &tensor);

} // namespace nereid::jit
