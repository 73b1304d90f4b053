// An autotuned kernel's configurations, and which of them a launch may run.
#pragma once

#include "compiler/jit/Dispatcher.h"
#include "compiler/jit/TuningFile.h"

#include <set>

namespace nereid::jit {

struct Config {
  Assignments assignments;
  NamedText values; ///< The same as text, and the options that are no counts.
  Options options;
  std::string hook; ///< As in `frontend::TuningConfig`.

  /// What the caller gave wins.
  void applyTo(Frame &frame) const;
  std::string describe() const;
  bool isRecordedIn(const TuningChoice &choice) const;
};

/// Configurations, and the lists that are given out by address, live as long as this.
class Configurations {
public:
  using List = std::vector<const Config *>;

  static Result<std::unique_ptr<Configurations>> read(Dispatcher &kernel, const Target *target);

  /// The one `Config` that says what `source` does.
  Result<const Config *> intern(frontend::TuningConfig source);
  Result<const Config *> intern(const Configuration &given);

  const List &declared() const { return inSource; }
  bool hasPruner() const { return isPruned; }
  /// Those that the pruner keeps for a launch. Equal lists have one address.
  Result<const List *> keptFor(const Call &call, const Frame &frame);
  /// The places in `kept` of those that agree best with what the caller gave, without repeats.
  /// Unless `canRunHooks`, one with a hook counts only if the caller has given its values.
  Result<std::vector<size_t>> narrow(const List &kept, const Frame &frame, bool canRunHooks) const;

  /// Whether the caller has taken over the choice, so that a pruner has no say.
  bool isSpeltOut(const Frame &frame) const;
  bool agrees(const Config &config, const Frame &frame) const;
  /// Says what to do about a pruner that could not be evaluated.
  Error pruningFailed(const Error &cause) const;
  Error refuseHook(const Config &config) const;

  /// What the source says of one parameter.
  struct Role {
    bool isKey = false, isTuned = false, isRestored = false;
  };
  const Role &roleOf(size_t parameter) const { return roles[parameter]; }

private:
  /// How much of a launch the pruner is shown. Its answer is remembered by just that much.
  enum class Detail : uint8_t { Key, Values, Shapes };

  explicit Configurations(Dispatcher &kernel) : kernel(kernel) {}
  bool isHidden(size_t parameter, const Argument &value, Detail detail) const;
  /// Null if the pruner needs more than `detail`, and there is more.
  Result<const List *> prune(const Call &call, const Frame &frame, Detail detail);

  Dispatcher &kernel;
  List inSource;
  std::vector<Role> roles;
  bool isPruned = false;

  SharedMutex mutex;
  llvm::StringMap<Config> all;
  std::set<List> lists;
  llvm::StringMap<const List *> pruned;
};

} // namespace nereid::jit
