// Chooses among the configurations of `triton.autotune`.
#pragma once

#include "compiler/jit/Configurations.h"
#include "compiler/jit/Snapshot.h"

namespace nereid::jit {

class Autotuner {
public:
  static Result<std::unique_ptr<Autotuner>> create(Dispatcher &kernel, const Target *target);

  /// Puts the best configuration's values into `frame`, and gives the call that goes with them. The
  /// first launch with each key looks for a saved choice, or else times every candidate. Where
  /// nothing can be timed (in the simulator, under graph capture, in a frozen module) it takes the
  /// latest choice if that is a candidate, or the first usable one.
  Result<Call> configure(const Stream &stream, GridFunction grid, const Call &call, Frame &frame);
  /// Prepares the saved choice, or else every candidate that fits.
  Status prepare(Device device, const Call &call, const Frame &frame);

  struct Candidate {
    const Config *config = nullptr;
    size_t place = 0; ///< Among those that the pruner keeps.
  };
  using Candidates = std::vector<Candidate>;
  /// Those that the pruner keeps, and that agree with what the caller gave. Never empty.
  Result<Candidates> candidatesFor(const Call &call, const Frame &frame) const;

  bool sets(size_t parameter) const { return configurations->roleOf(parameter).isTuned; }

  const std::unique_ptr<Configurations> configurations;

private:
  using Table = llvm::StringMap<Candidate>;
  using Purpose = TuningHost::Purpose;
  /// A candidate with a launch's values.
  struct Trial {
    Candidate candidate;
    Frame frame;
    Call call;
    Result<Variant *> variant = nullptr;
  };
  struct Decision {
    Trial trial;
    Table *table; ///< Null for a stopgap, which a later launch may improve on.
  };

  Autotuner(Dispatcher &kernel, std::unique_ptr<Configurations> configurations);

  /// `frame`, with the heuristics applied if the key names one.
  Result<Frame> keyFrame(const Call &call, const Frame &frame);
  /// What the key holds of a parameter, or unspecified.
  Argument keyValue(size_t parameter, const Frame &frame, const Frame &keyed) const;
  TuningChoice question(Device device, const Frame &frame, const Frame &keyed) const;
  /// Its config is null if there is no saved choice among the candidates.
  Result<Candidate> recall(const TuningChoice &asked, const Candidates &candidates) const;
  Status save(const TuningChoice &choice) const;
  std::string cacheEntry() const;
  /// This kernel's choices on all devices, from the tuning file or the disk cache.
  Result<std::vector<TuningChoice>> savedChoices() const;

  /// Turns `frame` into the candidate's, through the call's host if it has one.
  Result<Call> apply(Device device, Candidate candidate, Purpose purpose, const Call &call,
                     Frame &frame) const;
  Result<Decision> decide(const Stream &stream, GridFunction grid, const Call &call,
                          const Frame &frame, TuningChoice asked);
  /// The first of `order` that compiles, ready to launch.
  Result<Trial> firstUsable(Device device, const Call &call, const Frame &frame,
                            const Candidates &order);
  /// Compiles in parallel, and drops what does not compile. Fails if nothing is left.
  Result<std::vector<Trial>> compileAll(Device device, const Call &call, const Frame &frame,
                                        const Candidates &candidates, CompileEvent::Cause cause);
  /// Saves what the trials may write. If a buffer that they update cannot be saved, it gives the
  /// reason, and otherwise nothing. It fails if the source names that buffer.
  Result<std::string> saveBuffers(Snapshot &snapshot, std::span<const Trial> trials) const;
  /// Gives the fastest trial and its time, and leaves the caller's memory as it was.
  Result<std::pair<Candidate, double>> race(const Stream &stream, GridFunction grid,
                                            const Call &call, const Snapshot &snapshot,
                                            std::vector<Trial> &trials);
  void report(TuningEvent::Kind kind, const Config &config, size_t index, size_t count,
              double milliseconds, std::string reason = "") const;

  Dispatcher &kernel;
  const std::string file;
  bool keyNeedsHeuristics = false;

  Turn tuningTurn;
  const Config *latest = nullptr; ///< The last real choice: the best guess for an untimed key.
  SharedMutex tableMutex;
  Table chosen, guessed; ///< Timed or recalled; and neither.
};

/// The one that the module's options or the environment name, or nothing.
std::string tuningFileOf(const Unit &unit);

} // namespace nereid::jit
