// A parsed Python file. No Python runs it: the front end evaluates what it can.
#pragma once

#include "compiler/frontend/Signature.h"
#include "compiler/frontend/TritonVersion.h"
#include "runtime/KernelImage.h"

#include <optional>
#include <span>
#include <utility>

namespace nereid {
struct Target;
} // namespace nereid

namespace nereid::frontend {

class Program;

/// A module that is not read from a file. `file` stands for it in messages.
struct SourceText {
  std::string module;
  std::string file;
  std::string text;
};

struct SourceOptions {
  /// Searched for imports after the file's own package root and folder.
  std::vector<std::string> includeDirs;
  /// `-D NAME=VALUE`: replaces the global NAME of any module, `module.NAME` of one module, or the
  /// environment variable NAME as `os.environ` sees it. VALUE is a Python expression, or else text.
  std::vector<std::pair<std::string, std::string>> defines;
  std::vector<SourceText> texts; ///< Imported in preference to files.
  TritonVersion tritonVersion;
  /// If there is one, the source sees these variables, and none of the process's.
  std::optional<std::vector<std::pair<std::string, std::string>>> environment;
};

/// Lines and columns count from 1, and columns count characters.
struct SourceLocation {
  std::string file;
  unsigned line = 0;
  unsigned column = 0;
};

struct ParameterInfo {
  std::string name;
  bool isConstexpr = false;
  std::optional<ScalarType> annotatedType; ///< `n: tl.int64`
  bool hasDefault = false;
  /// Absent although `hasDefault` if no entry can spell it. Lowering still applies the default
  /// when the signature ends before this parameter.
  std::optional<SignatureEntry> defaultValue;
  bool doNotSpecialize = false;
  bool doNotSpecializeOnAlignment = false;
  SourceLocation location;
};

struct FunctionInfo {
  std::string name; ///< The module-level name.
  std::vector<ParameterInfo> parameters;
  bool isKernel = false; ///< It returns no value, so it can be launched.
  bool hasAutotune = false;
  /// The parameters that `triton.heuristics` decorators compute, outermost decorator first.
  std::vector<std::string> heuristics;
  SourceLocation location;
};

struct NamedConstant {
  std::string name;
  SignatureEntry value;

  bool operator==(const NamedConstant &) const = default;
};

/// One `triton.Config`. A count of 0 was not given.
struct TuningConfig {
  std::vector<NamedConstant> values;
  unsigned numWarps = 0;
  unsigned numStages = 0;
  unsigned maxRegisters = 0;
  /// What only Python can run or read for it, such as `pre_hook`; empty if there is nothing.
  std::string hook;

  bool operator==(const TuningConfig &) const = default;
};

/// The arguments of `triton.autotune`.
struct Tuning {
  std::vector<TuningConfig> configs;
  std::vector<std::string> key;
  std::vector<std::string> resetToZero;
  std::vector<std::string> restoreValue;
  bool hasPruner = false; ///< As in Triton, a sole config is not pruned.
};

/// A config that the pruner keeps for some values of a signature's run-time integers.
struct KeptConfig {
  TuningConfig config;
  /// The values fall into cases, for each of which the pruner keeps the same configs.
  std::vector<bool> cases;
  /// The last step is non-zero where the config is kept; empty if it always is. `Argument` steps
  /// count the parameters.
  std::vector<PlanStep> condition;
};

/// An argument of a launch as a heuristic sees it: a number as the constant of its value, a tensor
/// as a pointer entry with its shape and element strides where the caller knows them.
struct LaunchValue {
  std::string name;
  SignatureEntry value;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
};

enum class Severity : uint8_t { Error, Warning, Remark, Note };

/// All const members may be called from many threads at once.
///
/// Host code that asks about the GPU, such as `torch.cuda.get_device_capability()`, is answered
/// from a `target`. Where none is given, only running Python could give what depends on it.
class SourceModule {
public:
  /// Reads and parses the file; a syntax error anywhere in it is reported here.
  static Result<std::shared_ptr<SourceModule>> loadFile(const std::string &path,
                                                        SourceOptions options = {});
  /// `name` stands for the file in messages.
  static Result<std::shared_ptr<SourceModule>>
  loadString(std::string text, std::string name = "<string>", SourceOptions options = {});

  explicit SourceModule(std::unique_ptr<Program> program);
  ~SourceModule();

  const std::string &name() const;

  /// The jit functions that this file defines, in source order.
  std::vector<FunctionInfo> functions() const;
  /// One jit function, defined or imported here. The error suggests a similar name.
  Result<FunctionInfo> function(std::string_view name) const;

  /// Has no configs if the kernel is not autotuned.
  Result<Tuning> tuning(std::string_view kernel, const Target *target = nullptr) const;
  /// Evaluates the kernel's heuristics in order, each seeing `arguments` (a tuning config's values
  /// among them) and the earlier results. Names that `arguments` already has are left out.
  Result<std::vector<NamedConstant>> evaluateHeuristics(std::string_view kernel,
                                                        std::span<const LaunchValue> arguments,
                                                        const Target *target = nullptr) const;

  /// The configs that `prune_configs_by` gives for these arguments, which may be new ones or none.
  /// It fails if it reads a number that is given only by its type.
  Result<std::vector<TuningConfig>> prune(std::string_view kernel,
                                          std::span<const LaunchValue> arguments,
                                          const Target *target = nullptr) const;
  /// The same for all values of the run-time integers among the leading `parameters`.
  Result<std::vector<KeptConfig>> pruneAhead(std::string_view kernel,
                                             std::span<const LaunchValue> parameters,
                                             const Target *target = nullptr) const;

  /// For which values of the run-time integers among `parameters` the heuristic of `wanted` gives
  /// that value, as a `KeptConfig::condition`. Values on which it fails are not among them, and
  /// there is no condition if no value is.
  Result<std::optional<std::vector<PlanStep>>>
  whereHeuristicGives(std::string_view kernel, const NamedConstant &wanted,
                      std::span<const LaunchValue> parameters, const Target *target) const;

  /// The paths of the files read so far, this one first unless it came from a string.
  std::vector<std::string> files() const;
  /// A hex digest of the version, the defines and the files that the jit function `name` is seen to
  /// reach, the same whatever has been compiled before. It tells when a kernel is worth tuning
  /// again, and is too weak to identify code: `describeLowering` does that.
  Result<std::string> fingerprint(std::string_view name, const Target *target = nullptr) const;

  /// The environment variables that kernels and heuristics have found set, with those values.
  std::vector<std::pair<std::string, std::string>> variablesRead() const;
  /// An environment variable that a kernel or a heuristic has read, and that has changed since.
  /// Empty if there is none. This module goes on seeing the old value.
  std::string_view findChangedVariable() const;
  /// The same source and globals, for kernels that see the environment as it is now.
  std::shared_ptr<SourceModule> restart() const;

  /// `file:line:col: error: message`, then the source line and a caret if `file` is one that this
  /// module has read. It does not end in a newline.
  std::string render(std::string_view file, unsigned line, unsigned column, Severity severity,
                     std::string_view message) const;

  /// For the front end itself.
  Program &program() const { return *state; }

private:
  std::unique_ptr<Program> state;
};

} // namespace nereid::frontend
