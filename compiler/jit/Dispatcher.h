// One kernel's way from a call to a launch: bind, tune, apply heuristics, pick a variant, run.
#pragma once

#include "compiler/jit/Variants.h"

namespace nereid::jit {

class Autotuner;

/// Values for some of a kernel's parameters, by number.
using Assignments = std::vector<std::pair<size_t, Constant>>;

/// The launch options that a configuration or a heuristic may set, by Triton's names.
inline constexpr std::pair<const char *, unsigned Options::*> kCounts[] = {
    {"num_warps", &Options::numWarps},
    {"num_stages", &Options::numStages},
    {"maxnreg", &Options::maxRegisters}};
inline constexpr std::pair<const char *, bool Options::*> kFlags[] = {
    {"enable_fp_fusion", &Options::fuse},
    {"launch_cooperative_grid", &Options::cooperative},
    {"launch_pdl", &Options::dependent},
    {"pin_schedule", &Options::pinned},
    {"merge_programs", &Options::merge}};

/// False if `name` is none of `kFlags`.
bool setFlag(Options &options, std::string_view name, const SignatureEntry &value);

/// What the heuristics give.
struct Derived {
  Assignments assignments;
  Options options;
};

/// One launch while its values are being settled. The inline room keeps it off the heap.
struct Frame {
  llvm::SmallVector<Argument, 128> values; ///< One for each parameter; unspecified until known.
  Options options;
  std::string_view target; ///< Of the device, which host code in the source may ask about.
  /// Owns what the heuristics put in `values`.
  llvm::SmallVector<std::shared_ptr<const Derived>, 2> derived;

  /// Leaves the values that are already known.
  void fill(const Assignments &assignments);
  void fill(const Options &more);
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

  Status bind(Device device, const Call &call, Frame &frame) const;
  /// The values that are known, as host code in the source sees them.
  std::vector<frontend::LaunchValue> launchValues(const Call &call, const Frame &frame,
                                                  bool withShapes) const;
  /// Whether a heuristic gives a launch option that `options` leaves open.
  bool derivesOption(const Options &options) const;
  /// `known` gains the options that are set, so that their heuristics do not run.
  Result<Derived> evaluateHeuristics(std::vector<frontend::LaunchValue> known,
                                     const Options &options, const Target *target) const;
  /// The first parameter that neither the caller nor a heuristic gives.
  std::optional<size_t> findOpenParameter(FunctionRef<bool(size_t)> isGiven) const;
  /// Why a launch that leaves `parameter` open needs configurations that could not be read.
  Error unreadTuning(const Error &cause, size_t parameter) const;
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
  /// Null if the launch is not to be tuned.
  Result<Autotuner *> tunerFor(const Call &call, const Frame &frame);
  Result<std::shared_ptr<const Derived>> derive(const Call &call, const Frame &frame,
                                                bool withShapes);

  std::vector<std::string> names;
  Assignments defaults; ///< Of the parameters that no heuristic computes.
  std::vector<size_t> heuristicParameters;
  std::vector<unsigned Options::*> heuristicCounts;
  bool derivesFlag = false;

  struct TunerSlot;
  std::vector<TunerSlot> tuners; ///< One for each target, then one for none.

  SharedMutex derivedMutex;
  llvm::StringMap<std::shared_ptr<const Derived>> derived;
  std::atomic<bool> heuristicsReadShapes = false;
};

/// Null unless `name` is a target's own.
const Target *targetNamed(std::string_view name);

/// Appends the shape and strides of `value`, if it is a pointer and the caller knows them.
void appendShape(Key &key, const Call &call, size_t parameter, const Argument &value);

/// The bytes from a tensor's lowest element to its highest.
std::span<std::byte> extentOf(const Argument &pointer, const TensorInfo &tensor);

} // namespace nereid::jit
