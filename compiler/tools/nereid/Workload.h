// A kernel with the values that the command line gives it.
#pragma once

#include "compiler/tools/nereid/Array.h"
#include "compiler/tools/nereid/Outputs.h"

#include <nereid/bundle.h>

#include <deque>
#include <variant>

namespace nereid::cli {

struct NamedArray {
  std::string name; ///< `extra.0` for an element of a tuple.
  Array array;
};

class Workload {
public:
  /// `line` must outlive the workload.
  static Result<Workload> create(const CommandLine &line, const ModuleOptions &options);

  bool isAutotuned() const { return kernel && kernel->isAutotuned(); }
  /// Those that a bundle's kernel has code for; none if the kernel is in a source file.
  std::vector<std::string> bundledTargets() const;
  /// The arrays as they were given.
  const std::vector<NamedArray> &inputs() const { return arrays; }
  /// The sources and the arrays that have been read so far.
  std::vector<std::string> files() const;
  /// Writes the arrays that `--save` names.
  Status save(std::span<const NamedArray> results) const;

  /// A copy of the arrays on one device. The workload must outlive it.
  class Instance {
  public:
    static Result<Instance> create(const Workload &workload, Device device);
    /// The autotuner chooses unless a configuration is given.
    Status launch(const Configuration *configuration = nullptr) const;
    /// The one that a bundle chose for the last launch; otherwise empty.
    const std::string &variant() const { return chosen; }
    Result<std::vector<Configuration>> configurations() const;
    /// One for each of the line's values.
    std::span<const Named> arguments() const { return named; }
    /// Waits for the launches.
    Result<std::vector<NamedArray>> read() const;

  private:
    Instance(const Workload &workload, Device device) : workload(&workload), device(device) {}

    std::optional<TensorInfo> describe(const void *address) const;

    const Workload *workload;
    Device device;
    std::vector<Memory> memory;
    std::deque<std::vector<Argument>> tuples;
    std::vector<Named> named;
    mutable std::string chosen;
  };

private:
  struct ArrayIndex {
    size_t index;
  };
  /// A number, None or dtype; text; a jit function; an array; a tuple.
  struct Value : std::variant<Argument, std::string, Kernel, ArrayIndex, std::vector<Value>> {
    using variant::variant;
  };

  explicit Workload(const CommandLine &line) : line(&line) {}
  Status open(const ModuleOptions &options);
  Result<Value> parse(const std::string &name, std::string_view text);

  const CommandLine *line;
  std::optional<Bundle::Kernel> bundled; ///< In place of the next two.
  std::optional<Module> module;
  std::optional<Kernel> kernel; ///< Absent if the line names none, and only gives values.
  std::vector<Value> values;    ///< One for each of `line->values`.
  std::vector<NamedArray> arrays;
  std::vector<std::string> arrayFiles;
};

} // namespace nereid::cli
