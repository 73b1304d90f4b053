// Chooses among the configurations of `triton.autotune`.
#pragma once

#include "compiler/jit/Dispatcher.h"
#include "compiler/jit/Snapshot.h"
#include "compiler/jit/TuningFile.h"

namespace nereid::jit {

class Autotuner {
public:
  struct Config {
    Assignments assignments;
    NamedText values; ///< The same, as text.
    Options options;
    bool hasPreHook = false;

    /// What the caller gave wins.
    void applyTo(Frame &frame) const;
    std::string describe() const;
    bool isRecordedIn(const TuningChoice &choice) const;
  };

  static Result<std::unique_ptr<Autotuner>> create(Dispatcher &kernel, const Target *target);

  /// Puts the best configuration's values into `frame`. The first launch with each key looks for a
  /// saved choice, or else times every configuration. Where nothing can be timed (in the simulator,
  /// under graph capture, in a frozen module) it takes the latest choice, or the first usable one.
  Status configure(const Stream &stream, GridFunction grid, const Call &call, Frame &frame);
  /// Prepares the saved choice, or else every configuration that fits.
  Status prepare(Device device, const Call &call, const Frame &frame);

  using Candidates = std::vector<const Config *>;
  /// Those that agree with what the caller gave, and that the source does not prune.
  Result<Candidates> candidatesFor(const Call &call, const Frame &frame) const;

  std::span<const Config> configs() const { return all; }
  bool hasFile() const { return !file.empty(); }
  bool sets(size_t parameter) const { return isTuned[parameter]; }
  /// This kernel's choices on all devices, from the tuning file or the disk cache.
  Result<std::vector<TuningChoice>> savedChoices() const;

private:
  using Table = llvm::StringMap<const Config *>;
  struct Trial;
  struct Decision {
    const Config *config;
    Table *table; ///< Null for a stopgap, which a later launch may improve on.
  };

  explicit Autotuner(Dispatcher &kernel);

  /// `frame`, with the heuristics applied if the key names one.
  Result<Frame> keyFrame(const Call &call, const Frame &frame);
  TuningChoice question(Device device, const Frame &frame, const Frame &keyed) const;
  Result<const Config *> recall(const TuningChoice &asked, const Candidates &candidates) const;
  Status save(const TuningChoice &choice) const;
  std::string cacheEntry() const;

  Result<Decision> decide(const Stream &stream, GridFunction grid, const Call &call,
                          const Frame &frame, TuningChoice asked);
  /// Compiles in parallel, and drops what does not compile. Fails if nothing is left.
  Result<std::vector<Trial>> compileAll(Device device, const Call &call, const Frame &frame,
                                        const Candidates &candidates, CompileEvent::Cause cause);
  /// Saves what the trials may write. If a buffer that they update cannot be saved, it gives the
  /// reason, and otherwise nothing. It fails if the source names that buffer.
  Result<std::string> saveBuffers(Snapshot &snapshot, const Call &call,
                                  std::span<const Trial> trials) const;
  /// Leaves the fastest trial first, and the caller's memory as it was.
  Status race(const Stream &stream, GridFunction grid, const Call &call, const Snapshot &snapshot,
              std::vector<Trial> &trials);
  void report(TuningEvent::Kind kind, const Config &config, size_t index, size_t count,
              double milliseconds, std::string reason = "") const;

  Dispatcher &kernel;
  std::string file;
  std::vector<Config> all;
  std::vector<bool> isKey, isTuned, isRestored; ///< For each parameter.
  bool keyNeedsHeuristics = false;

  Turn tuningTurn;
  const Config *latest = nullptr; ///< The last real choice: the best guess for an untimed key.
  SharedMutex tableMutex;
  Table chosen, guessed; ///< Timed or recalled; and neither.
};

} // namespace nereid::jit
