// The specialisations of one kernel that are loaded on devices.
#pragma once

#include "compiler/jit/Executable.h"
#include "compiler/jit/Unit.h"
#include "compiler/jit/Values.h"
#include "runtime/LaunchPlan.h"
#include "runtime/bundle/BundleFormat.h"

#include <llvm/ADT/StringMap.h>

namespace nereid::jit {

void appendOptions(Key &key, const Options &options);

/// One signature with one set of options on one device.
class Variant {
public:
  Variant(Unit &unit, Device device, Options options, std::unique_ptr<Executable> executable);

  const Signature &signature() const { return speculative->code->request.signature; }

  /// `values` has a value for each entry of the signature. If a guard fails, the launch goes to the
  /// fallback, which is compiled without speculation on first need.
  Status launch(const Stream &stream, Grid grid, std::span<const Argument> values,
                AllocationSource allocations);
  /// The same, with only the values that the code is passed.
  Status launchPassed(const Stream &stream, Grid grid, std::span<const Argument> passed,
                      AllocationSource allocations);
  Status prepareFallback();
  /// As `LoadedKernel::takeFailure`.
  Status takeFailure() const;

  /// What a launch may do to the memory behind one pointer.
  enum class Use : uint8_t { Reads, Overwrites, Updates };
  /// `values` is as for `launch`, and `address` may be passed for several parameters.
  Use useOf(const void *address, std::span<const Argument> values) const;

  const Device device;
  const Options options;
  /// As a bundle would hold it. There is none if no launch can pass one of its constants.
  const std::optional<BundleVariant> requirements;

private:
  using Passed = llvm::SmallVector<Argument, kMaxKernelArguments>;
  Passed passedOf(std::span<const Argument> values) const;
  Result<const Executable *> fallback(CompileEvent::Cause cause, const PlanGuard *failed);

  Unit &unit;
  std::unique_ptr<Executable> speculative;
  Turn turn;
  std::unique_ptr<Executable> plain;
  std::atomic<const Executable *> readyPlain = nullptr;
};

/// Variants live as long as the table, and stay where they are.
class VariantTable {
public:
  VariantTable(Unit &unit, const frontend::FunctionInfo &function)
      : unit(unit), function(function) {}

  /// The variant for these values, one for each parameter. Trailing parameters that are left to
  /// their defaults may be unspecified. `options` has its defaults filled in.
  Result<Variant *> find(Device device, std::span<const Argument> values, const Options &options,
                         CompileEvent::Cause cause);
  /// The variant with exactly this signature, compiled and loaded if it is new.
  Result<Variant *> obtain(Device device, Signature signature, const Options &options,
                           const Motive &motive);
  /// Compiles what a frozen module falls back on: for each variant the code without guards, and
  /// for each launch so far the code that assumes nothing of its integers and addresses.
  Status prepareFallbacks();

private:
  struct Slot {
    Turn turn;
    std::unique_ptr<Variant> variant;
  };
  struct Match {
    Variant *variant;
    /// If not, a frozen module settled for it, and other values with the same key may not suit it.
    bool isExact;
  };
  /// A signature that assumes less than a launch happened to allow.
  struct Spare {
    Device device;
    Signature signature;
    Options options;
  };

  Result<Signature> specializeAll(std::span<const Argument> values) const;
  /// Adds the types of the arguments to an error in the source, of which a wrong one may be the
  /// cause.
  Error withTypes(const Error &error, std::span<const Argument> values) const;
  void addSpares(const Variant &variant, std::span<const Argument> values);
  Status prepareSpares();
  /// The loaded variant that a bundle would choose, or null.
  Variant *select(Device device, std::span<const Argument> values, const Options &options);
  /// The first thing that keeps the nearest variant from suiting a launch, if there is any.
  std::string explainMiss(Device device, std::span<const Argument> values, const Options &options);

  Unit &unit;
  const frontend::FunctionInfo &function;
  SharedMutex mutex;
  llvm::StringMap<Match> byLaunch;
  std::map<std::pair<const Driver *, std::string>, Slot> bySignature;
  std::vector<Variant *> loaded;
  std::vector<Spare> spares; ///< Not compiled yet.
};

} // namespace nereid::jit
