// The embedded compiler: load a Triton-language file, take a kernel, launch it.
//
// Modules and kernels are handles. They are cheap to copy and safe to use from many threads, and
// the last one to go releases the code. docs/embedding.md is the guide.
#pragma once

#include <nereid/call.h>
#include <nereid/compiled_kernel.h>
#include <nereid/device.h>

#include <functional>
#include <future>

namespace nereid {
namespace jit {
class Dispatcher;
class Unit;
} // namespace jit

/// Such as "0.1.0".
NEREID_API std::string_view version();
/// The canonical name of every target.
NEREID_API std::vector<std::string> targetNames();
/// The device that simulates `target`. Its memory is the host's.
NEREID_API Result<Device> simulatedDevice(std::string_view target);
/// `Device::current()`, or a simulated device where there is no GPU that Nereid can compile for.
NEREID_API Device defaultDevice();

/// The median time in milliseconds of what `work` queues on `stream`, from a cold L2 cache, over
/// about `budgetMilliseconds` of runs.
NEREID_API Result<double> measure(const Stream &stream, FunctionRef<Status()> work,
                                  double budgetMilliseconds = 100);

struct CompileEvent {
  enum class Cause : uint8_t {
    Launch,  ///< No variant suited a launch.
    Guard,   ///< A launch failed a guard, and needs the variant without speculation.
    Tuning,  ///< The autotuner tries a configuration.
    Prepare, ///< `prepare` or `freeze`.
    Request, ///< `compile`, or a bundle.
  };

  Cause cause = Cause::Launch;
  std::string reason; ///< For people: "'n' is 1000, but the nearest variant takes i32:16".
  std::string kernel;
  std::string signature;
  std::string target;
  Options options;
  bool fromCache = false; ///< The disk cache had the code.
  double milliseconds = 0;
  std::vector<SourceRemark> remarks;
};

struct TuningEvent {
  enum class Kind : uint8_t { Timed, Dropped, Chosen, Recalled };

  Kind kind = Kind::Timed;
  std::string kernel;
  std::string configuration; ///< Such as "BM=128, BN=64, num_warps=8".
  size_t index = 0;
  size_t count = 0;
  double milliseconds = 0;
  std::string
      reason; ///< Why the configuration was dropped; or why a choice was not timed or saved.
};

/// A module that can be imported though it is in no file. `file` stands for it in messages.
struct ModuleText {
  std::string name;
  std::string file;
  std::string text;
};

/// The callbacks may run on any thread, several at once, and must not use the kernel that they
/// report on. An exception from `onCompile` fails that compile, and one from `onTuning` is dropped.
struct ModuleOptions {
  std::vector<std::string> includeDirs;                     ///< As `-I`.
  std::vector<std::pair<std::string, std::string>> defines; ///< As `-D`.
  /// By default `$NEREID_CACHE_DIR`, or else `nereid` in the user's cache folder. Empty for none.
  std::optional<std::string> cacheDir;
  /// Where the autotuner keeps its choices. By default `$NEREID_TUNING_FILE`, or else the cache.
  std::string tuningFile;
  std::function<void(const CompileEvent &)> onCompile;
  std::function<void(const TuningEvent &)> onTuning;
  PrintHandler onPrint;
  std::vector<ModuleText> imports;
  /// The release of Triton whose language the source is in, such as `3.9`. By default 3.6.
  std::string tritonVersion;
};

struct Parameter {
  std::string name;
  bool isConstexpr = false;
  bool isComputed = false;  ///< A heuristic or a tuning configuration gives its value.
  std::string annotation;   ///< Such as `i64`; empty if the type follows the value.
  std::string defaultValue; ///< As in a signature, or `...` if none can spell it; empty if absent.
};

/// One of an autotuned kernel's configurations. The kernel must outlive the values.
struct Configuration {
  std::string description; ///< As in a `TuningEvent`.
  std::vector<Named> values;
  Options options;
};

/// For a host that can run the Python of `triton.autotune`. It is called on the launch's thread,
/// and an error from it ends the launch.
class NEREID_API TuningHost {
public:
  enum class Purpose : uint8_t { Compile, Trial, Launch };

  /// Launches that give the same number have the same `configurations`.
  virtual uint64_t identity() const = 0;
  /// Those that may run.
  virtual Result<std::vector<Configuration>> configurations() = 0;
  /// Runs what comes before the kernel, and gives the call with all of a configuration's values.
  /// That lasts until the next `begin` of the same configuration.
  virtual Result<Call> begin(size_t configuration, Purpose purpose) = 0;
  virtual Status endTrial(size_t configuration, const Status &outcome) = 0;

protected:
  ~TuningHost() = default;
};

class NEREID_API Kernel {
public:
  explicit Kernel(std::shared_ptr<jit::Dispatcher> state) : state(std::move(state)) {}

  const std::string &name() const;
  std::vector<Parameter> parameters() const;
  /// False for a jit function that returns a value, which only other jit functions can call.
  bool isLaunchable() const;
  bool isAutotuned() const;
  /// Those that the autotuner would try for this call; none if the kernel is not autotuned.
  Result<std::vector<Configuration>> configurations(Device device, const Call &call) const;
  /// This function as an argument to a kernel of any module. This handle must outlive it.
  operator Argument() const;

  /// Queues the kernel, compiling it first if no variant suits the values. Each value is an
  /// `Argument`, a `Named` or the `Options`. A warm launch on a GPU allocates nothing.
  template <class... Values>
  Status launch(const Stream &stream, Grid grid, const Values &...values) const {
    return launch(stream, [grid](const Bindings &) { return grid; }, values...);
  }
  template <class... Values>
  Status launch(const Stream &stream, GridFunction grid, const Values &...values) const {
    return dispatch(stream, grid, detail::CallBuilder<sizeof...(Values)>(values...).call());
  }
  /// `launch` for callers that learn their arguments at run time.
  Status dispatch(const Stream &stream, GridFunction grid, const Call &call) const;

  /// Compiles and loads a variant, with its fallback, and launches nothing.
  Status prepare(Device device, std::string_view signature, const Options &options = {}) const;
  /// Prepares what a launch with these values would need: for an autotuned kernel with no saved
  /// choice, every configuration that fits. Pointers are not read.
  Status prepare(Device device, const Call &call) const;
  /// `prepare` on a thread of its own. Destroying the future waits for it, and so does returning
  /// from `main` if that thread has called this.
  [[nodiscard]] std::future<Status> prepareInBackground(Device device, std::string signature,
                                                        const Options &options = {}) const;

  /// Needs no GPU.
  Result<CompiledKernel> compile(std::string_view signature, std::string_view target,
                                 const Options &options = {}) const;
  /// As `compile`, but keeps the text of every stage from the start, and skips the disk cache.
  Result<CompiledKernel> inspect(std::string_view signature, std::string_view target,
                                 const Options &options = {}) const;

  /// For Nereid itself.
  const std::shared_ptr<jit::Dispatcher> &dispatcher() const { return state; }

private:
  std::shared_ptr<jit::Dispatcher> state;
};

/// A Python file. It is parsed and never executed.
class NEREID_API Module {
public:
  static Result<Module> load(const std::string &path, ModuleOptions options = {});
  /// `name` stands for the file in messages.
  static Result<Module> parse(std::string source, std::string name = "<string>",
                              ModuleOptions options = {});

  /// A jit function that the file defines or imports.
  Result<Kernel> kernel(std::string_view name) const;
  /// The jit functions that the file defines, in source order.
  std::vector<std::string> functionNames() const;
  /// The files read so far: this one, and the imports that its kernels needed.
  std::vector<std::string> files() const;
  /// The environment variables that its kernels have found set so far, with those values.
  std::vector<std::pair<std::string, std::string>> variables() const;

  /// From now on no launch compiles or tunes. It takes the most specific prepared variant that
  /// suits its values, or fails and names the argument that none suits. The variants of earlier
  /// launches count as prepared. Their fallbacks are compiled here, and so are variants that assume
  /// nothing of those launches' integers and addresses. `prepare` still works.
  Status freeze() const;

private:
  explicit Module(std::shared_ptr<jit::Unit> state) : state(std::move(state)) {}
  std::shared_ptr<jit::Unit> state;
};

} // namespace nereid
